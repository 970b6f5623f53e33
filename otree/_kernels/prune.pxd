cimport cython

from otree._kernels.common cimport float64_t


@cython.final
cdef class ErrorBound:
    cdef float64_t log_confidence, z

    cpdef float64_t errors(self, float64_t observed, float64_t n) noexcept nogil
