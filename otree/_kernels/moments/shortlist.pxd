@cython.final
cdef class Shortlist:
    cdef Table table, cleaned
    cdef const int32_t[::1] column_of
    cdef const int8_t[::1] sign
    cdef bint avoids_constrained
    cdef intp_t max_features
    cdef Sorter sorter
    cdef float64_t n_varying  # features, as far as the drawn ones tell
    cdef intp_t n_ranked
    cdef int32_t[::1] ranked  # the most promising features, best first
    cdef bint is_cut  # whether there was no room for some
    cdef uint64_t seed
    cdef float64_t last_key  # columns whose random key is above this were not drawn
    cdef int32_t[::1] seen  # by column; zero between calls

    cdef int narrow(self, Node node, FeatureStatistics statistics) except -1 nogil
    cdef int rank(self, Node node, FeatureStatistics statistics, intp_t size) except -1 nogil
    cdef bint has(self, intp_t feature) noexcept nogil
    cdef void make_room_for(self, const int32_t* features, intp_t n) noexcept nogil
    cdef bint is_allowed(self, intp_t feature, bint drawn_only) noexcept nogil
    cdef bint is_drawn(self, intp_t feature) noexcept nogil
    cdef int _draw_columns(self, FeatureStatistics statistics) except -1 nogil
    cdef float64_t _merit(
        self, FeatureStatistics statistics, intp_t feature, float64_t evidence
    ) noexcept nogil


cdef inline float64_t falling_key(float64_t merit, intp_t index) noexcept nogil:
    """A key that sorts by falling merit, and merits equal up to rounding by rising index."""
    cdef float64_t coarse = <float>(max(merit, 0) + COARSE)
    return -coarse * (1 - index * 4 * DBL_EPSILON)
