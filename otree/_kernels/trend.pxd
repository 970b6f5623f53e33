cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport float64_t
from otree._kernels.partition cimport Projector
from otree._kernels.sample cimport Node
from otree._kernels.workspace cimport Workspace


@cython.final
cdef class Trend:
    cdef Workspace work
    cdef Node node
    cdef Projector projector
    cdef int32_t[::1] feature
    cdef float64_t[::1] weight, fitted

    cdef int subtract(self) except -1 nogil
