cimport cython

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.directions.direct cimport DirectSearch


cdef class HillClimb(DirectSearch):
    cdef float64_t gain  # of `plane`, whose high side is where `values` are positive
    cdef float64_t[::1] heading, rate  # a change of the plane, and what it does to the values
    cdef float64_t[::1] high, low, terms

    cdef int start_from_best_axis(self) except -1 nogil
    cdef int settle(self) except -1 nogil
    cdef void head_along(self, intp_t place, float64_t constant) noexcept nogil
    cdef float64_t best_step(self, float64_t* step) except? -1 nogil
    cdef int move(self, float64_t step, float64_t gain) except -1 nogil
    cdef int try_heading(self) except -1 nogil

    @cython.final
    cdef float64_t _purity(self, float64_t total, float64_t weight) noexcept nogil
