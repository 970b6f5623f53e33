from libc.stdint cimport uint64_t

from otree._kernels.common cimport float64_t
from otree._kernels.data cimport Node
from otree._kernels.moments cimport Options


cdef class DirectSearch(Direction):
    cdef Support support
    cdef Scanner scanner
    cdef Options options
    cdef uint64_t random_state
    cdef float64_t[::1] plane, values  # a hyperplane on all the candidates, and its row sums
    cdef float64_t[::1] covariance
    cdef float64_t best_gain

    cdef int search(self, Node node) except -1 nogil
    cdef float64_t gain_of_values(self, Node node, float64_t floor) except? -1 nogil
    cdef void keep(self, Node node, float64_t gain) noexcept nogil
    cdef int _thin(self, Node node) except -1 nogil
    cdef int _offer_thinned(self, Node node) except -1 nogil
