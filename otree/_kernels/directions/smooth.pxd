from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.data cimport Node


cdef class SmoothFit(Discriminant):
    cdef Support support
    cdef float64_t regularization
    cdef intp_t max_iter
    cdef float64_t[::1] plane, gradient, step, trial
    cdef float64_t[::1] margin  # of each row, under the plane that was last evaluated
    cdef float64_t[::1] pull  # the derivative of the loss by each row's margin

    cdef float64_t loss(self, Node node) noexcept nogil
    cdef int minimise(self, Node node) except -1 nogil
    cdef float64_t evaluate(self, Node node, const float64_t[::1] plane) except? -1 nogil
    cdef void differentiate(self) noexcept nogil
    cdef float64_t descend(self, Node node, float64_t value) except? -1 nogil
