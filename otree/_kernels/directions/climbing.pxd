from otree._kernels.common cimport Sorter, float64_t, intp_t
from otree._kernels.criteria cimport Criterion
from otree._kernels.data cimport Node, Sample


cdef class HillClimb(DirectSearch):
    cdef Criterion criterion
    cdef Sorter sorter
    cdef float64_t gain  # of `plane`, whose high side is where `values` are positive
    cdef float64_t[::1] heading, rate  # a change of the plane, and what it does to the values
    cdef Sample crossings  # the rows, with negative weights if they leave the high side
    cdef float64_t[::1] high, scores

    cdef int start_from_best_axis(self, Node node) except -1 nogil
    cdef int settle(self, Node node) except -1 nogil
    cdef void head_along(self, intp_t place, float64_t constant) noexcept nogil
    cdef float64_t best_step(self, Node node, float64_t* step) except? -1 nogil
    cdef int move(self, float64_t step, float64_t gain) except -1 nogil
    cdef int try_heading(self, Node node) except -1 nogil
