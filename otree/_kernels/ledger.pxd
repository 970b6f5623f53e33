cimport cython

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.moments cimport Moments
from otree._kernels.sample cimport Node
from otree._kernels.survey cimport Survey


@cython.final
cdef class Ledger:
    # A page holds one node's weighted sums over all the features, measured from an origin. Its
    # rows are named in ledger.pyx. The builder keeps a page for each place of its stack.
    cdef Moments moments
    cdef Survey survey
    cdef Node node
    cdef intp_t size, first_class_row
    cdef float64_t[:, :, ::1] pages
    cdef intp_t page  # of the loaded node, or -1 if it has none
    cdef float64_t[::1] offset  # of the node's mean from the origin

    cdef int open(self, intp_t page, bint is_inherited) except -1 nogil
    cdef void fill_moments(self) noexcept nogil
    cdef int divide(self) except -1 nogil
    cdef int _add_up(self, intp_t page) except -1 nogil
    cdef bint _fill_survey(self) noexcept nogil
    cdef float64_t* _class_sums(self, intp_t page, intp_t k) noexcept nogil
