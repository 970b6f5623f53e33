cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.partition cimport Projector
from otree._kernels.sample cimport Node
from otree._kernels.workspace cimport Workspace


cdef struct Sums:  # for a line through points (x, y)
    float64_t weight, count, x, xx, y, xy


@cython.final
cdef class Trend:
    cdef Workspace work
    cdef Node node
    cdef Projector projector
    cdef int32_t[::1] feature
    cdef float64_t[::1] weight, fitted

    cdef int subtract(self) except -1 nogil
    cdef int move_to_bend(
        self, const float64_t* projection, float64_t min_gap, float64_t* threshold
    ) except -1 nogil
    cdef void _add(self, Sums* sums, intp_t i, float64_t x) noexcept nogil
