cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.pace cimport BlockJob, Pace
from otree._kernels.sample cimport Node
from otree._kernels.survey cimport Survey
from otree._kernels.table cimport Table


@cython.final
cdef class Moments(BlockJob):
    # Everything here is about z, the candidate features standardised within the node. Rows of
    # the matrices are padded with zeros to `width`, a whole number of vectors.
    cdef Table table
    cdef Node node
    cdef Survey survey
    cdef Pace pace
    cdef intp_t capacity, size, width
    cdef intp_t n_numeric  # the first candidates, as they ascend
    cdef int32_t[::1] feature
    cdef float64_t[::1] mean, inverse_spread
    cdef float64_t[:, ::1] correlation
    cdef float64_t[:, ::1] class_sums  # sum of mass * z over the total weight, by class

    cdef int32_t[::1] slot_of  # by feature; `capacity` for all but the candidates
    cdef float64_t[:, ::1] grams, tiles, pieces  # by block, and by class + block
    cdef int32_t[:, ::1] levels_on  # by block, the candidates that one row turns on

    cdef void choose(self, const int32_t* features, intp_t size) noexcept nogil
    cdef void choose_all(self, const float64_t* origin) noexcept nogil
    cdef int add_products(self) except -1 nogil
    cdef int accumulate(self) except -1 nogil
    cdef int standardise(self, float64_t* z) except -1 nogil
    cdef void _fill_tile(self, intp_t start, intp_t n, float64_t* tile) noexcept nogil
    cdef void _add_levels(
        self, intp_t block, intp_t start, intp_t n, const float64_t* tile
    ) noexcept nogil
    cdef intp_t _list_lines(self, intp_t start, intp_t n, const float64_t** lines) noexcept nogil
