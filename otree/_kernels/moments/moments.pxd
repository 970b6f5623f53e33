@cython.final
cdef class Moments(BlockJob):
    cdef Table table
    cdef Monitor monitor
    cdef const int32_t[::1] column_of  # by feature
    cdef intp_t capacity, size, width
    cdef intp_t n_numeric  # the first candidates, as they ascend
    cdef float64_t evidence  # of the node
    cdef int32_t[::1] feature, column
    cdef float64_t[::1] mean, inverse_spread
    cdef float64_t[:, ::1] correlation
    cdef float64_t[:, ::1] class_sums  # sum of mass * z over the total weight, by class
    cdef bint has_pairs
    # By candidate, where two are close and their difference predicts the target:
    cdef int32_t[::1] partner  # the earlier of the two, for the later; otherwise -1
    cdef float64_t[::1] own_variance  # what the other leaves of each; otherwise 1. It scales ridges

    cdef int32_t[::1] slot_of  # by feature; `capacity` for all but the candidates
    cdef float64_t[:, ::1] grams, tiles, pieces  # by block, and by class + block
    cdef float64_t[:, ::1] weight_sums  # by block; of weight * z, if `adds_weights`
    cdef bint adds_weights
    cdef intp_t n_categorical
    cdef int32_t[::1] categorical  # the columns that have a candidate
    cdef int32_t[:, ::1] on_level, on_row  # by block: each candidate that a tile's rows turn on
    cdef uint64_t[:, ::1] masks  # by block and level: a bit for each row that is not yet counted

    cdef void choose(
        self, Node node, FeatureStatistics statistics, const int32_t[::1] features, intp_t size
    ) noexcept nogil
    cdef void choose_all(self, const float64_t[::1] origin, bint adds_weights) noexcept nogil
    cdef void link(self, intp_t i, intp_t j, float64_t own) noexcept nogil
    cdef int add_products(self, Node node) except -1 nogil
    cdef int accumulate(self, Node node) except -1 nogil
    cdef int standardise(self, Node node, float64_t[::1] z) except -1 nogil
    cdef void _fill_tile(self, const int32_t* rows, intp_t n, float64_t* tile) noexcept nogil
    cdef void _add_levels(
        self, Node node, intp_t block, intp_t start, intp_t n, const float64_t* tile
    ) noexcept nogil
    cdef void _add_pairs(
        self, Node node, intp_t block, intp_t start, intp_t n, intp_t n_on
    ) noexcept nogil
    cdef void _list_categorical(self) noexcept nogil
    cdef intp_t _list_lines(
        self, Node node, intp_t start, intp_t n, const float64_t** lines
    ) noexcept nogil
