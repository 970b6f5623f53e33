cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport Monitor, Sorter, float64_t
from otree._kernels.data cimport Node
from otree._kernels.moments cimport Moments, Stepwise
from otree._kernels.predict cimport Projector


@cython.final
cdef class LinearResiduals:
    cdef Moments moments
    cdef Stepwise stepwise
    cdef Projector projector
    cdef Scanner scanner
    cdef Sorter sorter
    cdef Monitor monitor
    cdef int32_t[::1] feature
    cdef float64_t[::1] weight, fitted

    cdef int subtract_fit(self, Node node) except -1 nogil
    cdef float64_t find_bend(
        self, Node node, const float64_t[::1] projection, float64_t min_gap, float64_t threshold
    ) except? -1 nogil
