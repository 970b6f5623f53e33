cimport cython
from libc.stdint cimport int32_t, int64_t

from otree._kernels.common cimport float64_t, intp_t


@cython.final
cdef class Planes:
    cdef const int64_t[::1] start
    cdef const int32_t[::1] feature
    cdef const float64_t[::1] weight, threshold

    cdef Plane of(self, intp_t node) noexcept nogil
