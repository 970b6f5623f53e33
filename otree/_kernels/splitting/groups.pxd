cimport cython
from libc.stdint cimport int8_t

from otree._kernels.common cimport Monitor, float64_t, intp_t
from otree._kernels.data cimport Node, Table
from otree._kernels.moments cimport Shortlist


@cython.final
cdef class IndicatorGroups:
    cdef Table table
    cdef Shortlist shortlist
    cdef Monitor monitor
    cdef const int8_t[::1] sign
    cdef float64_t term_nats
    cdef intp_t n_to_beat
    cdef float64_t[:, ::1] sums  # by feature: the weight and the residuals of its rows
    cdef SplitRecord split
    cdef float64_t[::1] projection  # for the caller

    cdef int find(self, Node node) except -1 nogil
