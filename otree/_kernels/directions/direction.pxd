from otree._kernels.common cimport Monitor, float64_t, intp_t
from otree._kernels.data cimport Node
from otree._kernels.moments cimport Moments, Stepwise


cdef class Direction:
    cdef Moments moments
    cdef Stepwise stepwise
    cdef Monitor monitor
    cdef float64_t[::1] weights  # of the standardised candidates
    cdef float64_t threshold  # the method's own, on weights . z; NaN if it has none

    cdef int propose(self, Node node, intp_t attempt) except -1 nogil
