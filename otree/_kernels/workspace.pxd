cimport cython

from otree._kernels.common cimport Rules, float64_t, intp_t
from otree._kernels.ledger cimport Ledger
from otree._kernels.moments cimport Moments
from otree._kernels.pace cimport Pace
from otree._kernels.sample cimport Node
from otree._kernels.shortlist cimport Shortlist
from otree._kernels.sorting cimport Sorter
from otree._kernels.stepwise cimport Stepwise
from otree._kernels.survey cimport Survey
from otree._kernels.table cimport Features
from otree._kernels.threshold cimport Scanner


cdef struct Term:
    float64_t weight, mean, spread
    intp_t feature


@cython.final
cdef class Workspace:
    cdef Features features
    cdef Rules rules
    cdef Pace pace
    cdef intp_t capacity  # most rows in a node
    cdef readonly intp_t max_candidates
    cdef Node node
    cdef Sorter sorter
    cdef Scanner scanner
    cdef Survey survey
    cdef Shortlist shortlist
    cdef Moments moments
    cdef Stepwise stepwise
    cdef Ledger ledger  # set by a builder that can use one

    cdef int screen(self) except -1 nogil
    cdef int accumulate(self) except -1 nogil
    cdef Term term(self, intp_t feature, float64_t weight) noexcept nogil
