cdef struct Explained:
    # Over the classes, with s the sum of mass * feature: s^2 / norm, and s * total mass / norm.
    float64_t squares, products


cdef struct SparseSums:
    # One sparse feature or level. All zero between nodes.
    float64_t origin  # its first stored value
    float64_t weight, mass  # of the rows that have it, in the class being read
    float64_t sum, mass_sum  # the same, times the value less the origin
    float64_t all_weight, all_sum, all_squares
    Explained between, between_if_full
    int32_t n_rows
    bint is_touched  # in the class being read


@cython.final
cdef class FeatureStatistics(BlockJob):
    cdef Table table
    cdef Monitor monitor

    # What `compute` reads of a dense table: numeric features, and categorical columns.
    cdef int32_t[::1] numeric, categorical
    cdef intp_t n_numeric, n_categorical

    # The result: the features that vary in the node, and by feature, valid for those alone:
    cdef intp_t n_varying
    cdef int32_t[::1] varying
    cdef float64_t[::1] mean, variance  # the variance of any other feature is zero
    cdef float64_t[::1] score  # the share of the variance that the target explains
    # By categorical column:
    cdef int32_t[::1] n_levels  # present in the node
    cdef float64_t[::1] column_score  # Pearson's chi-squared over the weight

    # Of a dense block, by class + block: by weight, and by mass if that is something else.
    cdef float64_t[:, ::1] sums, squares, mass_sums, mass_squares
    cdef float64_t[::1] explained, products, origin
    cdef float64_t[:, ::1] tiles  # by block, for rows that are not at hand
    cdef float64_t total_squares  # the sum of total mass^2 / norm over the node's classes
    cdef SparseSums* sparse_sums
    cdef float64_t[:, ::1] level_sums  # the weight and the mass in one class; zero between them
    cdef int32_t[::1] touched, present

    cdef void read_all(self) noexcept nogil
    cdef int compute(self, Node node) except -1 nogil
    cdef void _add_piece(
        self, Node node, intp_t block, intp_t slot, intp_t first, intp_t end
    ) noexcept nogil
    cdef int _add_dense(self, Node node) except -1 nogil
    cdef int _add_sparse(self, Node node) except -1 nogil
    cdef int _add_levels(self, Node node) except -1 nogil
    cdef intp_t _add_class_to_levels(self, Node node, intp_t k) noexcept nogil
    cdef void note_level(
        self, Node node, intp_t feature, float64_t weight, float64_t between
    ) noexcept nogil
    cdef float64_t _explained(self, Explained sums, float64_t mean) noexcept nogil
    cdef void clear(self) noexcept nogil
    cdef void note(
        self, Node node, intp_t feature, float64_t mean, float64_t scatter, float64_t between
    ) noexcept nogil
