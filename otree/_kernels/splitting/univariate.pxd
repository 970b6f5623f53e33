cimport cython
from libc.stdint cimport int8_t, int32_t, int64_t

from otree._kernels.common cimport Monitor, Sorter, float64_t, intp_t
from otree._kernels.criteria cimport Criterion
from otree._kernels.data cimport Node, Sample, Table
from otree._kernels.moments cimport FeatureStatistics, Shortlist


@cython.final
cdef class UnivariateSearch:
    cdef Table table
    cdef Criterion criterion
    cdef Monitor monitor
    cdef FeatureStatistics statistics
    cdef Shortlist shortlist
    cdef Scanner scanner
    cdef SubsetSearch subsets
    cdef const int8_t[::1] sign
    cdef intp_t max_rows
    cdef float64_t[::1] values
    # A sparse node, turned to be read by feature. Allocated on first use.
    cdef bint has_transpose
    cdef Sorter sorter
    cdef Sample stored
    cdef int64_t[::1] feature_end  # by feature; zero between searches
    cdef int32_t[::1] present, entry_item
    cdef float64_t[::1] entry_value
    cdef float64_t[:, ::1] class_size  # weight and count

    cdef int try_feature(
        self, Sample sample, intp_t feature, const float64_t[::1] values, bint exact,
        SplitRecord best,
    ) except -1 nogil
    cdef int try_promising_subset(self, Node node, SplitRecord best) except -1 nogil
    cdef int try_everything(
        self, Node node, bint drawn_only, bint exact, SplitRecord best
    ) except -1 nogil
    cdef int try_numbers(
        self, Node node, bint drawn_only, bint exact, SplitRecord best
    ) except -1 nogil
    cdef int _try_dense(
        self, Node node, bint drawn_only, bint exact, SplitRecord best
    ) except -1 nogil
    cdef int _try_sparse(
        self, Node node, bint drawn_only, bint exact, SplitRecord best
    ) except -1 nogil
    cdef int _allocate_transpose(self) except -1
    cdef void _lump_zeros(self, Node node, intp_t start, intp_t end) noexcept nogil
