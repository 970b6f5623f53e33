cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.sample cimport Node
from otree._kernels.workspace cimport Workspace


@cython.final
cdef class Support:
    # A hyperplane on the support is `size` + 1 numbers: the weights, and then a constant. A row
    # is on its high side where the weighted sum plus the constant is positive.
    cdef Workspace work
    cdef Node node
    cdef intp_t size
    cdef int32_t[::1] candidate  # of each place in the support
    cdef float64_t[::1] z, ones

    cdef int load(self) except -1 nogil
    cdef void restrict(self, const float64_t* weights, float64_t* plane) noexcept nogil
    cdef void expand(self, const float64_t* plane, float64_t* weights) noexcept nogil
    cdef const float64_t* column(self, intp_t place) noexcept nogil
    cdef int project(self, const float64_t* plane, float64_t* out) except -1 nogil
