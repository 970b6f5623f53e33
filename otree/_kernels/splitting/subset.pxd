cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport Sorter, float64_t, intp_t
from otree._kernels.data cimport Node, Sample, Table


@cython.final
cdef class SubsetSearch:
    cdef Table table
    cdef Scanner scanner
    cdef Sorter sorter
    cdef Sample cells  # one item for each pair of a level and a class that the node holds
    cdef int32_t[::1] cell_level
    cdef float64_t[::1] cell_rank
    cdef intp_t n_levels
    cdef int32_t[::1] levels  # the features present
    cdef int32_t[::1] last_cell  # by feature; -1 between searches
    cdef float64_t[::1] level_weight, level_score  # by feature
    cdef float64_t[::1] class_score

    cdef int search(self, Node node, intp_t column, SplitRecord best) except -1 nogil
    cdef void _tabulate(self, Node node, intp_t column) noexcept nogil
    cdef void _score_levels(self, Node node) noexcept nogil
