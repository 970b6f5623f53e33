@cython.final
cdef class ClosePairs:
    cdef Table table
    cdef Monitor monitor
    cdef FeatureStatistics statistics
    cdef Shortlist shortlist
    cdef Moments moments
    cdef float64_t[:, ::1] values  # of the two features being tested, by item of the node
    cdef float64_t[:, ::1] sketch  # by index in `sketched`: centred z on a few rows
    cdef float64_t[::1] scatter  # the squares of each sketch
    cdef int32_t[::1] sketched, found

    cdef int link_candidates(self, Node node) except -1 nogil
    cdef int add_to_shortlist(self, Node node) except -1 nogil
    cdef float64_t _explained(self, Node node, intp_t i, intp_t j) noexcept nogil
    cdef intp_t _draw_sketches(self, Node node) noexcept nogil
    cdef float64_t _test(self, Node node, intp_t first, intp_t second) except -1 nogil
    cdef bint _predicts(self, Node node, const float64_t* difference) noexcept nogil
