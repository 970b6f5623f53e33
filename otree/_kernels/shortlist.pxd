cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport Rules, float64_t, intp_t
from otree._kernels.sample cimport Node
from otree._kernels.sorting cimport Sorter
from otree._kernels.survey cimport Survey
from otree._kernels.table cimport Features


@cython.final
cdef class Shortlist:
    cdef Features features
    cdef Node node
    cdef Survey survey
    cdef Sorter sorter
    cdef Rules rules
    cdef intp_t n_ranked
    cdef int32_t[::1] ranked  # the most promising features, best first
    cdef float64_t last_key  # columns whose random key is above this were not drawn
    cdef int32_t[::1] seen  # by column; zero between calls

    cdef int rank(self, intp_t size) except -1 nogil
    cdef bint is_drawn(self, intp_t feature) noexcept nogil
    cdef int _draw_columns(self) except -1 nogil
    cdef float64_t _merit(self, intp_t feature) noexcept nogil


cdef inline float64_t falling_key(float64_t merit, intp_t index) noexcept nogil:
    """A key that sorts by falling merit, and merits equal up to rounding by rising index."""
    cdef float64_t coarse = <float>(max(merit, 0) + 1e-6)
    return -coarse * (1 - index * 8.881784197001252e-16)
