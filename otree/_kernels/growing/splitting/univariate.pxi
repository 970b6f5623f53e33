"""Splits on one input column."""

cdef intp_t RUN = 8  # dense features that are gathered at once: a cache line of them


@cython.final
cdef class UnivariateSearch:
    """Searches the raw table. `statistics` and `shortlist` must be those of the given node."""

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
    cdef uint8_t[::1] is_done  # by feature; False between searches
    # A sparse node, transposed to be read by feature. Allocated on first use.
    cdef Sorter sorter
    cdef Sample stored
    cdef int64_t[::1] feature_end  # by feature; zero between searches
    cdef int32_t[::1] present, entry_item
    cdef float64_t[::1] entry_value
    cdef float64_t[:, ::1] class_size  # weight and count

    def __init__(
        self, Context context, FeatureStatistics statistics, Shortlist shortlist, Scanner scanner
    ):
        self.table, self.criterion = context.features.raw, context.criterion
        self.sign = context.sign
        self.monitor, self.max_rows = context.monitor, context.max_rows
        self.statistics, self.shortlist, self.scanner = statistics, shortlist, scanner
        cdef intp_t n_at_once = 1 if self.table.is_sparse else min(self.table.n_numeric, RUN)
        self.values = np.empty(n_at_once * context.max_rows + context.max_classes)
        self.is_done = np.zeros(self.table.n_features, np.uint8)
        if self.table.n_categorical:
            self.subsets = SubsetSearch(context, scanner)

    cdef int try_feature(
        self, Sample sample, intp_t feature, const float64_t[::1] values, bint exact,
        SplitRecord best,
    ) except -1 nogil:
        """Replace `best` and return 1 if a threshold on this feature has more merit."""
        cdef float64_t gain = self.scanner.scan_monotone(
            sample, values, best.merit, 0, exact, self.sign[feature]
        )
        if gain > -INFINITY:
            best.take_feature(feature, self.scanner.threshold, gain, gain)
        return gain > -INFINITY

    cdef int try_promising_subset(
        self, Node node, float64_t least, SplitRecord best
    ) except -1 nogil:
        """Search the categorical column whose chi-squared most exceeds its expected value.

        No subset explains more than all the levels, so their score must exceed `least`.
        """
        cdef intp_t column, top = -1, n_levels
        cdef intp_t n_free = node.n_classes - 1 if node.mass_is_weight else 1
        cdef float64_t score, top_score = TIE
        for column in range(self.table.n_categorical):
            n_levels = self.statistics.n_levels[column]
            if n_levels > 2 and self.shortlist.is_drawn(self.table.level_start[column]):
                score = self.statistics.column_score[column]
                score -= (n_levels - 1) * n_free / node.evidence
                if exceeds(score, top_score):
                    top, top_score = column, score
        if top < 0 or not exceeds(self.statistics.column_score[top], least):
            return 0
        return self.subsets.search(node, top, best)

    cdef int try_everything(
        self, Node node, bint drawn_only, bint exact, SplitRecord best
    ) except -1 nogil:
        """Search every column. If it is exact and finds nothing, no split keeps to the limits."""
        cdef intp_t column
        self.try_numbers(node, drawn_only, exact, best)
        for column in range(self.table.n_categorical):
            if self.statistics.n_levels[column] > 1 and (
                self.shortlist.is_allowed(self.table.level_start[column], drawn_only)
            ):
                self.subsets.search(node, column, best)
                self.monitor.tick(10 * node.n)
        return 0

    cdef int try_other_numbers(self, Node node, RowReader rivals, SplitRecord best) except -1 nogil:
        """A quick scan of the drawn numeric features, but for the rivals, which have had one."""
        cdef intp_t r
        for r in range(rivals.n_features):
            self.is_done[rivals.feature[r]] = True
        self.try_numbers(node, True, False, best)
        for r in range(rivals.n_features):
            self.is_done[rivals.feature[r]] = False
        return 0

    cdef int try_numbers(
        self, Node node, bint drawn_only, bint exact, SplitRecord best
    ) except -1 nogil:
        if self.table.is_sparse:
            return self._try_sparse(node, drawn_only, exact, best)
        return self._try_dense(node, drawn_only, exact, best)

    cdef int _try_dense(
        self, Node node, bint drawn_only, bint exact, SplitRecord best
    ) except -1 nogil:
        cdef intp_t j, size, first = 0, n = node.n
        while first < self.table.n_numeric:
            size = 0
            while (
                size < min(RUN, self.table.n_numeric - first)
                and self.shortlist.is_allowed(first + size, drawn_only)
                and not self.is_done[first + size]
            ):
                size += 1
            if size:
                self.table.gather_neighbours(first, size, node.rows, self.values)
            for j in range(size):
                self.monitor.tick(10 * n)
                self.try_feature(node, first + j, self.values[j * n:], exact, best)
            first += max(size, 1)
        return 0

    cdef int _allocate_transpose(self) except -1:
        cdef intp_t n_classes = self.criterion.max_classes
        self.sorter = Sorter(self.table.n_numeric, self.monitor)
        self.feature_end = np.zeros(self.table.n_numeric, np.int64)
        self.present = np.empty(self.table.n_numeric + 1, np.int32)
        self.entry_item, self.entry_value = np.empty(0, np.int32), np.empty(0)
        self.class_size = np.empty((n_classes, 2))
        self.stored = self.criterion.new_sample(self.max_rows + n_classes)
        return 0

    cdef int _try_sparse(
        self, Node node, bint drawn_only, bint exact, SplitRecord best
    ) except -1 nogil:
        """Scan each feature's stored values, with its zeros as one item for each class."""
        cdef intp_t i, k, row, entry, feature, size, start = 0, end, n_present = 0, n_entries = 0
        if self.stored is None:
            with gil:
                self._allocate_transpose()
        for k in range(node.n_classes):
            self.class_size[k, 0] = self.class_size[k, 1] = 0
        for i in range(node.n):
            row = node.rows[i]
            self.class_size[node.label[i], 0] += node.weight[i]
            self.class_size[node.label[i], 1] += node.count[i]
            for entry in range(self.table.indptr[row], self.table.indptr[row + 1]):
                feature = self.present[n_present] = self.table.indices[entry]
                n_present += self.feature_end[feature] == 0
                self.feature_end[feature] += 1
            self.monitor.tick(self.table.row_cost)
            n_entries += self.table.indptr[row + 1] - self.table.indptr[row]
        if n_entries > self.entry_item.shape[0]:
            with gil:
                self.entry_item = np.empty(n_entries, np.int32)
                self.entry_value = np.empty(n_entries)
        for i in range(n_present):  # ties go to the first feature, as in a dense table
            self.sorter.keys[i] = self.sorter.index[i] = self.present[i]
        self.sorter.sort(0, n_present)
        for i in range(n_present):
            feature = self.present[i] = self.sorter.index[i]
            size, self.feature_end[feature] = self.feature_end[feature], start
            start += size
        for i in range(node.n):
            row = node.rows[i]
            for entry in range(self.table.indptr[row], self.table.indptr[row + 1]):
                end = self.feature_end[self.table.indices[entry]]
                self.entry_item[end], self.entry_value[end] = i, self.table.data[entry]
                self.feature_end[self.table.indices[entry]] += 1
            self.monitor.tick(self.table.row_cost)
        start = 0
        for i in range(n_present):
            feature = self.present[i]
            end, self.feature_end[feature] = self.feature_end[feature], 0
            if self.shortlist.is_allowed(feature, drawn_only):
                self._lump_zeros(node, start, end)
                self.try_feature(self.stored, feature, self.values, exact, best)
            start = end
        return 0

    cdef void _lump_zeros(self, Node node, intp_t start, intp_t end) noexcept nogil:
        """Fill `stored` and `values` from one feature's entries, which are grouped by class."""
        cdef intp_t k, i, n_rows, entry = start
        cdef float64_t weight, mass, count
        self.stored.start_like(node)
        for k in range(node.n_classes):
            weight, count, mass = self.class_size[k, 0], self.class_size[k, 1], node.totals[k]
            n_rows = node.class_start[k + 1] - node.class_start[k]
            while entry < end and self.entry_item[entry] < node.class_start[k + 1]:
                i = self.entry_item[entry]
                self.values[self.stored.n] = self.entry_value[entry]
                self.stored.append(k, node.weight[i], node.mass[i], node.count[i])
                weight -= node.weight[i]
                mass -= node.mass[i]
                count -= node.count[i]
                n_rows -= 1
                entry += 1
            if n_rows:
                self.values[self.stored.n] = 0
                weight = max(weight, DBL_EPSILON / 2 * self.class_size[k, 0])
                self.stored.append(k, weight, mass, count)
