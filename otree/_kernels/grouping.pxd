cimport cython
from libc.stdint cimport uint8_t

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.moments cimport Moments
from otree._kernels.sample cimport Node
from otree._kernels.stepwise cimport Stepwise

cpdef enum:
    MAX_GROUPINGS = 4


@cython.final
cdef class Grouping:
    cdef Moments moments
    cdef Node node
    cdef Stepwise stepwise
    cdef intp_t n_found
    cdef uint8_t[:, ::1] inside  # for each grouping, whether each class is in its first group
    cdef float64_t score[MAX_GROUPINGS]
    cdef intp_t order[MAX_GROUPINGS]  # best first

    cdef float64_t[:, ::1] white, white_by_feature  # whitened class sums, and their transpose
    cdef float64_t[:, ::1] axes
    cdef float64_t[::1] share, length, along, total

    cdef int find(self, intp_t n_starts) except -1 nogil
    cdef const uint8_t* ranked(self, intp_t rank) noexcept nogil
    cdef float64_t response(self, const uint8_t* inside, float64_t* covariance) noexcept nogil
    cdef void _whiten(self) noexcept nogil
    cdef void _products(self, const float64_t* vector, float64_t* out) noexcept nogil
    cdef void _start_from_axis(self, intp_t start, uint8_t* inside) noexcept nogil
    cdef float64_t _exchange(self, uint8_t* inside) except -1 nogil
