@cython.final
cdef class MomentCache:
    cdef Table table
    cdef FeatureStatistics statistics
    cdef Moments moments
    cdef Moments whole  # with room for all the features
    cdef intp_t size, first_class_row
    cdef float64_t[:, :, ::1] entries
    cdef intp_t slot  # of the open node, or -1 if it has none
    cdef float64_t[::1] offset  # of the node's mean from the origin

    cdef int open(self, Node node, intp_t slot, bint is_inherited) except -1 nogil
    cdef void fill_moments(self, Node node) noexcept nogil
    cdef int divide(self, Node node, intp_t parent, intp_t slot) except -1 nogil
    cdef void _centre(self, Node node, intp_t slot, float64_t centre) noexcept nogil
    cdef int _add_up(self, Node node, intp_t slot) except -1 nogil
    cdef bint _fill_statistics(self, Node node) noexcept nogil
    cdef float64_t* _class_sums(self, Node node, intp_t slot, intp_t k) noexcept nogil
