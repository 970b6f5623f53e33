cimport cython

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.data cimport Node
from otree._kernels.moments cimport Moments, Stepwise


@cython.final
cdef class Response:
    cdef Moments moments
    cdef Stepwise stepwise
    cdef float64_t[::1] loading  # by class
    cdef float64_t[::1] covariance  # by candidate
    cdef float64_t[::1] masses  # by row

    cdef intp_t fit(self, Node node, float64_t[::1] weights) noexcept nogil
    cdef bint _follow(self, Node node, const float64_t[::1] weights) noexcept nogil
    cdef float64_t _variance(self, Node node) noexcept nogil
