cimport cython
from libc.stdint cimport int32_t, int64_t

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.sample cimport Node, Sample
from otree._kernels.split cimport Split
from otree._kernels.subset cimport SubsetSearch
from otree._kernels.table cimport Table
from otree._kernels.workspace cimport Workspace


@cython.final
cdef class UnivariateSearch:
    cdef Workspace work
    cdef Node node
    cdef Table table
    cdef SubsetSearch subsets
    cdef float64_t[::1] values
    # A sparse node, turned to be read by feature. Allocated on first use.
    cdef bint has_transpose
    cdef Sample stored
    cdef int64_t[::1] feature_end  # by feature; zero between searches
    cdef int32_t[::1] present, entry_item
    cdef float64_t[::1] entry_value
    cdef float64_t[:, ::1] class_size  # weight and count

    cdef int try_feature(
        self, intp_t feature, Sample sample, const float64_t* values, bint exact, Split best
    ) except -1 nogil
    cdef int try_promising_subsets(self, Split best) except -1 nogil
    cdef int try_everything(self, bint drawn_only, bint exact, Split best) except -1 nogil
    cdef int _try_dense(self, bint drawn_only, bint exact, Split best) except -1 nogil
    cdef int _try_sparse(self, bint drawn_only, bint exact, Split best) except -1 nogil
    cdef int _allocate_transpose(self) except -1
    cdef void _lump_zeros(self, intp_t start, intp_t end) noexcept nogil
