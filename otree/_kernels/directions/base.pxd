from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.workspace cimport Workspace


cdef class Direction:
    cdef Workspace work
    cdef float64_t[::1] weights  # of the standardised candidates
    cdef float64_t threshold  # the method's own, on weights . z; NaN if it has none

    cdef int propose(self, intp_t attempt) except -1 nogil
