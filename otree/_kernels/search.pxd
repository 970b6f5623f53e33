cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.directions.base cimport Direction
from otree._kernels.pace cimport BlockJob
from otree._kernels.partition cimport Projector
from otree._kernels.sample cimport Node
from otree._kernels.split cimport Split
from otree._kernels.trend cimport Trend
from otree._kernels.univariate cimport UnivariateSearch
from otree._kernels.workspace cimport Workspace

cdef enum:
    N_BEST_RIVALS = 3
    MAX_RIVALS = 11


@cython.final
cdef class SplitSearch(BlockJob):
    cdef Workspace work
    cdef Node node
    cdef Direction direction  # None for univariate splits only
    cdef bint is_oblique
    cdef UnivariateSearch univariate
    cdef Trend trend
    cdef Projector projector
    cdef Split best, oblique, trial
    cdef float64_t min_gap, oblique_gap  # of the trial's projection, and of the best plane's
    cdef intp_t n_rivals, n_to_gather
    cdef int32_t rivals[MAX_RIVALS]  # the single features that compete with the hyperplane
    cdef float64_t[:, ::1] rival_values
    cdef float64_t* projection  # of the trial; at the end, of the best split
    cdef float64_t* spare_projection
    cdef object projections

    cdef int find(self, bint may_look_further) except -1 nogil
    cdef bint _is_like_chance(self) noexcept nogil
    cdef void _choose_rivals(self) noexcept nogil
    cdef int _try_hyperplanes(self) except -1 nogil
    cdef bint _to_user_units(self) noexcept nogil
    cdef int _project_trial(self) except -1 nogil
    cdef int _project_best(self) except -1 nogil
