cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport Monitor, Sorter, float64_t, intp_t
from otree._kernels.data cimport Features, Node, Table
from otree._kernels.moments cimport FeatureStatistics, Options, Screening, Shortlist
from otree._kernels.predict cimport Projector


@cython.final
cdef class SplitSearch:
    cdef Features features
    cdef Table table
    cdef Scanner scanner
    cdef Lookahead lookahead  # None if the whole tree is grown
    cdef IndicatorGroups groups  # None unless a sparse table is to be pruned automatically
    cdef Options options
    cdef Monitor monitor
    cdef const int32_t[::1] suspects
    cdef Screening screening
    cdef FeatureStatistics statistics
    cdef FeatureStatistics outliers  # of the suspects' flags, or None
    cdef Sorter sorter
    cdef Shortlist shortlist
    cdef RowReader reader
    cdef Projector projector
    cdef ObliqueSearch oblique  # None for univariate splits only
    cdef UnivariateSearch univariate
    cdef LinearResiduals residuals  # None for constant leaves
    cdef bint is_oblique, has_residuals
    cdef SplitRecord hyperplane, best
    cdef bint is_inherited  # whether `best` cuts an ancestor's sum again
    cdef intp_t winner  # the place of the rival whose threshold `best` is, or -1
    cdef float64_t[::1] projection  # of the best split, by row of the node
    cdef float64_t[::1] own_projection

    cdef int find(self, Node node, bint may_look_further) except -1 nogil
    cdef bint is_idle(self, Node node) noexcept nogil
    cdef int open_interaction(self, Node node) except -1 nogil
    cdef bint _is_lopsided(self, Node node) noexcept nogil
    cdef int _try_indicator_group(self, Node node) except -1 nogil
    cdef int _screen_columns(self, Node node) except -1 nogil
    cdef void _choose_rivals(self) noexcept nogil
    cdef int _choose_suspects(self, Node node) except -1 nogil
    cdef int _try_hyperplanes(self, Node node) except -1 nogil
    cdef int _try_rivals(self, Node node) except -1 nogil
    cdef int _try_other_columns(self, Node node, bint may_look_further) except -1 nogil
    cdef bint _could_be_chance(self, Node node) noexcept nogil
    cdef int _settle(self, Node node) except -1 nogil
