"""A split of one categorical column by a subset of its levels."""

cdef intp_t FREE_LEVELS = constants.FREE_LEVELS


@cython.final
cdef class SubsetSearch:
    """Puts the levels in order and scans that order.

    For two classes or a numeric target the best subset is among those scanned (Breiman and
    others, 1984). For more classes the order is the first axis of a correspondence analysis, and
    for several outputs the first principal component of the levels' means.
    """

    cdef Table table
    cdef Scanner scanner
    cdef Sorter sorter
    cdef Sample cells  # one item for each pair of a level and a class that the node holds
    cdef int32_t[::1] cell_level
    cdef float64_t[::1] cell_rank
    cdef intp_t n_levels
    cdef int32_t[::1] levels  # the features present
    cdef int32_t[::1] last_cell  # by feature; -1 between searches
    cdef float64_t[::1] level_weight, level_score  # by feature
    cdef float64_t[::1] class_score

    def __init__(self, Context context, Scanner scanner):
        self.table, self.scanner = context.features.raw, scanner
        cdef intp_t n_features = self.table.n_features, n_classes = context.max_classes
        cdef intp_t n_cells = min(context.max_rows, n_features * n_classes)
        self.sorter = Sorter(n_features, context.monitor)
        self.cells = context.criterion.new_sample(n_cells)
        self.cell_level = np.empty(n_cells, np.int32)
        self.cell_rank = np.empty(n_cells)
        self.levels, self.last_cell = np.full((2, n_features + 1), -1, np.int32)
        self.level_weight, self.level_score = np.empty((2, n_features + 1))
        self.class_score = np.empty(n_classes)

    cdef int search(self, Node node, intp_t column, SplitRecord best) except -1 nogil:
        """Replace `best` if a subset of this column's levels has more merit."""
        cdef intp_t i, first, size, n_low, level
        cdef float64_t gain, low_weight = 0, penalty = 0
        self._tabulate(node, column)
        self._score_levels(node)
        for i in range(self.n_levels):
            level = self.levels[i]
            self.sorter.keys[i] = falling_key(self.level_score[level], level)
            self.sorter.index[i] = level
        self.sorter.sort(0, self.n_levels)
        for i in range(self.n_levels):
            level = self.levels[i] = self.sorter.index[i]
            self.level_score[level] = i
            self.last_cell[level] = -1
        for i in range(self.cells.n):
            self.cell_rank[i] = self.level_score[self.cell_level[i]]
        gain = self.scanner.scan(self.cells, self.cell_rank, best.merit, 0, True)
        if gain == -INFINITY:
            return 0

        # The penalty is about the log of the number of such subsets, which no column of IDs gains.
        n_low = <intp_t>self.scanner.threshold + 1
        if self.table.count_levels(column) > FREE_LEVELS:
            penalty = xlogx(self.n_levels) - xlogx(n_low) - xlogx(self.n_levels - n_low)
            penalty *= node.nat
        if gain - penalty <= best.merit + self.scanner.tolerance:
            return 0

        # The lighter side is named, so that unseen levels go with the majority.
        for i in range(n_low):
            low_weight += self.level_weight[self.levels[i]]
        first, size = 0, n_low
        if low_weight > (0.5 + TIE) * node.total_weight:
            first, size = n_low, self.n_levels - n_low
        for i in range(size):
            self.sorter.keys[i] = self.sorter.index[i] = self.levels[first + i]
        self.sorter.sort(0, size)
        for i in range(size):
            best.feature[i], best.weight[i] = self.sorter.index[i], 1
        best.plane.n_terms, best.plane.threshold = size, 0.5
        best.gain, best.merit = gain, gain - penalty
        return 0

    cdef void _tabulate(self, Node node, intp_t column) noexcept nogil:
        """Fill `cells` with the node's sums by level and class, and list the levels present."""
        cdef intp_t i, k, level, cell, first_cell, width = self.table.n_categorical
        cdef const int32_t* codes = &self.table.codes[0, column]
        cdef const int32_t* rows = &node.rows[0]
        cdef int32_t* last_cell = &self.last_cell[0]
        cdef float64_t* weight = &self.cells.weight[0]
        cdef float64_t* count = &self.cells.count[0]
        cdef float64_t* mass = &self.cells.mass[0]
        cdef bint has_mass = not node.mass_is_weight
        self.cells.start_like(node)
        self.n_levels = 0
        for k in range(node.n_classes):
            first_cell = self.cells.n
            for i in range(node.class_start[k], node.class_start[k + 1]):
                level = codes[rows[i] * width]
                cell = last_cell[level]
                if cell < first_cell:
                    if cell < 0:
                        self.levels[self.n_levels] = level
                        self.level_weight[level] = 0
                        self.n_levels += 1
                    cell = last_cell[level] = self.cells.n
                    self.cell_level[cell] = level
                    self.cells.append(k, 0, 0, 0)
                weight[cell] += node.weight[i]
                count[cell] += node.count[i]
                if has_mass:
                    mass[cell] += node.mass[i]
        for cell in range(self.cells.n):
            self.level_weight[self.cell_level[cell]] += self.cells.weight[cell]

    cdef void _score_levels(self, Node node) noexcept nogil:
        """Reciprocal averaging between levels and classes. The scores end in [1, 3]."""
        cdef intp_t i, k, step, cell, n_classes = node.n_classes
        cdef float64_t mean, largest = 0
        fill_power_start(&self.class_score[0], n_classes)
        for step in range(POWER_STEPS if n_classes > 1 + node.mass_is_weight else 1):
            if step:
                for k in range(n_classes):
                    self.class_score[k] = 0
                for cell in range(self.cells.n):
                    k = self.cells.label[cell]
                    self.class_score[k] += (
                        self.cells.mass[cell] * self.level_score[self.cell_level[cell]]
                        / node.norm[k]
                    )
            mean = 0
            for k in range(n_classes):
                mean += self.class_score[k] * node.totals[k] / node.total_weight
            for i in range(self.n_levels):
                self.level_score[self.levels[i]] = -mean
            for cell in range(self.cells.n):
                i = self.cell_level[cell]
                self.level_score[i] += (
                    self.cells.mass[cell] * self.class_score[self.cells.label[cell]]
                    / self.level_weight[i]
                )
        for i in range(self.n_levels):
            largest = max(largest, fabs(self.level_score[self.levels[i]]))
        if node.mass_is_weight:  # the scores are shares, so this much is all rounding
            largest = max(largest, COARSE / 10)
        for i in range(self.n_levels):
            k = self.levels[i]
            self.level_score[k] = 2 + (self.level_score[k] / largest if largest else 0)
