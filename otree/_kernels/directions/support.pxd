cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport Monitor, float64_t, intp_t
from otree._kernels.data cimport Node
from otree._kernels.moments cimport Moments


@cython.final
cdef class Support:
    cdef Moments moments
    cdef Monitor monitor
    cdef intp_t size, n_rows
    cdef int32_t[::1] candidate  # of each place in the support
    cdef float64_t[::1] z, ones

    cdef int load(self, Node node) except -1 nogil
    cdef void restrict(self, const float64_t[::1] weights, float64_t[::1] plane) noexcept nogil
    cdef void expand(self, const float64_t[::1] plane, float64_t[::1] weights) noexcept nogil
    cdef const float64_t* column(self, intp_t place) noexcept nogil
    cdef int project(self, const float64_t[::1] plane, float64_t[::1] out) except -1 nogil
