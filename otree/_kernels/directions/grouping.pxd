cimport cython
from libc.stdint cimport int32_t, uint8_t

from otree._kernels.common cimport Monitor, float64_t, intp_t
from otree._kernels.data cimport Node
from otree._kernels.moments cimport Moments, Stepwise


@cython.final
cdef class Grouping:
    cdef Moments moments
    cdef Stepwise stepwise
    cdef Monitor monitor
    cdef intp_t n_classes, n_found
    cdef uint8_t[:, ::1] inside  # for each grouping, whether each class is in its first group
    cdef float64_t[::1] score
    cdef int32_t[::1] order  # best first

    cdef float64_t[:, ::1] white, white_by_feature  # whitened class sums, and their transpose
    cdef float64_t[:, ::1] axes
    cdef float64_t[::1] share, length, along, total

    cdef int find(self, Node node, intp_t n_starts) except -1 nogil
    cdef const uint8_t* ranked(self, intp_t rank) noexcept nogil
    cdef float64_t response(self, const uint8_t* inside, float64_t[::1] covariance) noexcept nogil
    cdef void _whiten(self) noexcept nogil
    cdef void _products(self, const float64_t* vector, float64_t* out) noexcept nogil
    cdef void _start_from_axis(self, intp_t start, uint8_t* inside) noexcept nogil
    cdef float64_t _exchange(self, uint8_t* inside) except -1 nogil
