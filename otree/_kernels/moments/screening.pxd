cdef struct SplitTerm:
    float64_t weight, mean, spread
    intp_t feature


@cython.final
cdef class Screening:
    cdef Features features
    cdef intp_t max_candidates
    cdef bint selects_features
    cdef bint is_narrowed  # `statistics` has only the columns that a node draws
    cdef FeatureStatistics statistics
    cdef Shortlist shortlist
    cdef Moments moments
    cdef ClosePairs pairs
    cdef MomentCache cache  # set by a builder that can use one

    cdef int choose_candidates(self, Node node) except -1 nogil
    cdef int widen(self, Node node) except -1 nogil
    cdef int add_close_pairs(self, Node node) except -1 nogil
    cdef int find_moments(self, Node node) except -1 nogil
    cdef SplitTerm term(self, intp_t feature, float64_t weight) noexcept nogil
