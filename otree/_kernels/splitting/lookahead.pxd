cimport cython
from libc.stdint cimport int8_t, int32_t, uint16_t

from otree._kernels.common cimport Monitor, float64_t, intp_t
from otree._kernels.data cimport Node, Table
from otree._kernels.moments cimport FeatureStatistics, Shortlist


@cython.final
cdef class Lookahead:
    cdef Table table
    cdef Monitor monitor
    cdef const int8_t[::1] sign
    cdef FeatureStatistics statistics
    cdef Shortlist shortlist
    cdef float64_t root_evidence
    cdef int32_t[::1] feature
    cdef intp_t n_features, n_groups, group_size, n_bits  # the last two of a group and a feature
    cdef float64_t[:, ::1] grids  # by pair of groups
    cdef uint16_t[:, ::1] cells  # by group, and by row of a chunk

    cdef intp_t find_feature(self, Node node) except -2 nogil
    cdef void _lay_out(self, Node node) noexcept nogil
    cdef float64_t _fill_grids(self, Node node) except -1 nogil
    cdef void _find_cells(self, const int32_t* rows, intp_t n) noexcept nogil
