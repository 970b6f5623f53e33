"""The choice of a node's candidates: the features that may enter its oblique split."""

cdef float64_t FREE_LEVELS = constants.FREE_LEVELS


cdef inline bint is_among(intp_t feature, const int32_t* features, intp_t n) noexcept nogil:
    cdef intp_t i
    for i in range(n):
        if features[i] == feature:
            return True
    return False


@cython.final
cdef class Shortlist:
    """The columns that a node draws, and the best of their features.

    A column's random key is a hash of the node's seed, so the draw depends on no order.
    """

    def __init__(self, Context context):
        self.table, self.column_of = context.features.raw, context.features.column_of
        self.cleaned, self.max_features = context.features.cleaned, context.options.max_features
        self.sign, self.avoids_constrained = context.sign, context.options.monotone == AVOIDED
        self.sorter = Sorter(self.table.n_features, context.monitor)
        self.ranked = np.empty(context.max_candidates, np.int32)
        self.seen = np.zeros(context.features.n_columns, np.int32)

    cdef int narrow(self, Node node, FeatureStatistics statistics) except -1 nogil:
        """Have `statistics` read only the columns that `rank` will draw from a dense table."""
        cdef intp_t i, feature, column, n_sorted, n_found = 0, n = 0
        cdef intp_t n_numeric = self.table.n_numeric, n_all = n_numeric + self.table.n_categorical
        cdef intp_t wanted = 2 * self.max_features
        while n_found < self.max_features and n < n_all:
            for i in range(n_all):
                feature = i if i < n_numeric else self.table.level_start[i - n_numeric]
                self.sorter.keys[i] = unit_interval(mix(node.seed, 3 + self.column_of[feature]))
                self.sorter.index[i] = feature
            n_sorted, wanted = min(wanted, n_all), 4 * wanted
            self.sorter.sort_smallest(n_all, n_sorted)
            while n_found < self.max_features and n < n_sorted:
                column = self.column_of[self.sorter.index[n]]
                if not self.seen[column] and self.cleaned.varies(
                    self.sorter.index[n], &node.rows[0], node.n_rows
                ):
                    self.seen[column], n_found = 1, n_found + 1
                n += 1
        statistics.n_numeric = statistics.n_categorical = 0
        for i in range(n_numeric):
            if self.seen[self.column_of[i]]:
                statistics.numeric[statistics.n_numeric] = i
                statistics.n_numeric += 1
        for i in range(self.table.n_categorical):
            if self.seen[self.column_of[self.table.level_start[i]]]:
                statistics.categorical[statistics.n_categorical] = i
                statistics.n_categorical += 1
        self.seen[:] = 0
        return 0

    cdef int rank(self, Node node, FeatureStatistics statistics, intp_t size) except -1 nogil:
        """Draw `max_features` columns, and list up to `size` of their varying features."""
        cdef intp_t i, feature, n = 0
        cdef float64_t merit
        self.seed, self.n_varying = node.seed, 0
        self._draw_columns(statistics)
        for i in range(statistics.n_varying):
            feature = statistics.varying[i]
            if self.is_drawn(feature):
                merit = self._merit(statistics, feature, node.evidence)
                self.sorter.keys[n] = falling_key(merit, feature)
                self.sorter.index[n] = feature
                n, self.n_varying = n + (merit >= 0), self.n_varying + 1
        self.n_varying /= max(self.last_key, COARSE)
        self.n_ranked, self.is_cut = min(n, size), n > size
        self.sorter.sort_smallest(n, self.n_ranked)
        for i in range(self.n_ranked):
            self.ranked[i] = self.sorter.index[i]
        return 0

    cdef bint has(self, intp_t feature) noexcept nogil:
        return is_among(feature, &self.ranked[0], self.n_ranked)

    cdef void make_room_for(self, const int32_t* features, intp_t n) noexcept nogil:
        """List these features, at most `n_ranked` of them, in place of the weakest others."""
        cdef intp_t i, last = self.n_ranked - 1
        for i in range(n):
            if not self.has(features[i]):
                while is_among(self.ranked[last], features, n):
                    last -= 1
                self.ranked[last] = features[i]

    cdef inline bint is_drawn(self, intp_t feature) noexcept nogil:
        return self.is_allowed(feature, True)

    cdef inline bint is_allowed(self, intp_t feature, bint drawn_only) noexcept nogil:
        """Whether constraints, and with `drawn_only` the draw of columns, permit this feature."""
        if self.avoids_constrained and self.sign[feature]:
            return False
        return not drawn_only or self.last_key == 1 or (
            unit_interval(mix(self.seed, 3 + self.column_of[feature])) <= self.last_key
        )

    cdef int _draw_columns(self, FeatureStatistics statistics) except -1 nogil:
        """Set `last_key` so that `max_features` of the varying columns have a key up to it."""
        cdef intp_t i, column, n = 0
        self.last_key = 1
        if self.max_features >= self.seen.shape[0]:
            return 0
        for i in range(statistics.n_varying):
            column = self.column_of[statistics.varying[i]]
            if not self.seen[column]:
                self.seen[column] = 1
                self.sorter.keys[n] = unit_interval(mix(self.seed, 3 + column))
                self.sorter.index[n] = column
                n += 1
        for i in range(n):
            self.seen[self.sorter.index[i]] = 0
        if n >= self.max_features:
            self.sorter.sort_smallest(n, self.max_features)
            self.last_key = self.sorter.keys[self.max_features - 1]
        return 0

    cdef inline float64_t _merit(
        self, FeatureStatistics statistics, intp_t feature, float64_t evidence
    ) noexcept nogil:
        """The feature's R^2, less a penalty if its column has many levels. Negative to omit it."""
        cdef float64_t merit = max(statistics.score[feature], 0), mean
        cdef intp_t column, n_levels
        if feature < self.table.n_numeric:
            return merit
        column = self.table.categorical_column(feature)
        mean = statistics.mean[feature]
        if statistics.n_levels[column] == 2 and mean > 0.5 + TIE:
            return -1  # of two levels, the rarer one gives the same split
        n_levels = self.table.count_levels(column)
        if n_levels > FREE_LEVELS:
            merit -= 2 * log(n_levels / FREE_LEVELS) / evidence
        return merit
