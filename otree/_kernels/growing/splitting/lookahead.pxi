"""A test for columns that matter only together, as in XOR or on a chequerboard."""

cdef enum:
    GRID_CHUNK = 256

cdef intp_t GRID_BITS = constants.GRID_BITS
cdef float64_t SHARE_FOR_ALL_PAIRS = constants.SHARE_FOR_ALL_PAIRS


@cython.final
cdef class Lookahead:
    """Finds features that predict the target jointly, before a branch is ended for lack of gain.

    It sums the residuals in a grid over the candidates. Each feature gives a few bits of a cell's
    number, and the highest says on which side of the mean a row lies. A Walsh-Hadamard transform
    then gives the contrast of every chequered pattern of cells. Where one grid cannot hold all the
    features, they form groups, and each pair of groups has a grid.
    """

    cdef Table table
    cdef Monitor monitor
    cdef const int8_t[::1] sign
    cdef FeatureStatistics statistics
    cdef Shortlist shortlist
    cdef float64_t root_evidence
    cdef int32_t[::1] feature
    cdef intp_t n_features, n_groups, group_size, n_bits  # the last two of a group and a feature
    cdef float64_t[:, ::1] grids  # by pair of groups
    cdef uint16_t[:, ::1] cells  # by group, and by row of a chunk

    def __init__(self, Context context, FeatureStatistics statistics, Shortlist shortlist):
        self.table, self.monitor = context.features.cleaned, context.monitor
        self.sign, self.statistics, self.shortlist = context.sign, statistics, shortlist
        self.root_evidence = context.options.root_evidence
        self.feature = np.empty(context.max_candidates, np.int32)
        size = min(context.max_candidates, constants.MAX_CANDIDATES)
        n_groups = max(-(-size // (<object>GRID_BITS // 2)), 2)
        self.grids = np.empty((n_groups * (n_groups - 1) // 2, 1 << GRID_BITS))
        self.cells = np.empty((n_groups, GRID_CHUNK), np.uint16)

    cdef intp_t find_feature(self, Node node, float64_t[::1] spare) except -2 nogil:
        """A feature of the strongest pattern, or -1 if chance could have made it.

        It tests the largest class, or each output in turn. `spare` has room for the node's rows.
        """
        cdef intp_t k, feature = -1, major = 0
        self._lay_out(node)
        if not self.n_features:
            return -1
        if node.mass_is_weight:
            for k in range(node.n_classes):
                major = k if exceeds(node.totals[k], node.totals[major]) else major
            return self._test(node, major, 1, &spare[0])
        for k in range(node.n_classes):
            if feature < 0:
                feature = self._test(node, k, node.n_classes, &spare[0])
        return feature

    cdef intp_t _test(
        self, Node node, intp_t k, intp_t n_tests, float64_t* residual
    ) except -2 nogil:
        """`find_feature` for one class or output."""
        cdef intp_t a, b, mask, size, group_bits, pair = 0, best = 0, best_a = 0, best_b = 0
        cdef float64_t variance = self._fill_grids(node, k, residual), largest, low, high
        cdef float64_t* grid
        group_bits = self.group_size * self.n_bits
        size = 1 << 2 * group_bits
        largest = log(n_tests * size * self.n_groups * (self.n_groups - 1) / 2) + NATS_FOR_A_TERM
        largest = sqrt(2 * largest * variance)
        for b in range(self.n_groups):
            for a in range(b):
                grid = &self.grids[pair, 0]
                walsh_transform(grid, size)
                extremes(grid, size, &low, &high)
                for mask in range(1, size if max(high, -low) > largest else 0):
                    if exceeds(fabs(grid[mask]), largest):
                        largest, best, best_a, best_b = fabs(grid[mask]), mask, a, b
                pair += 1
        self.monitor.tick(10 * pair * size)
        if not best:
            return -1
        a = ilogb(best & -best)  # its lowest bit
        a = (best_a if a < group_bits else best_b) * self.group_size + a % group_bits // self.n_bits
        return self.feature[a]

    cdef void _lay_out(self, Node node) noexcept nogil:
        """Choose the features and their bits. A small node gets a small grid."""
        cdef intp_t i, most, feature, n = 0
        cdef bint is_rare
        cdef intp_t half = min(ilogb(max(node.evidence, 1) * (1 + TIE)) + 3, GRID_BITS) // 2
        self.n_groups = 2
        if exceeds(node.evidence, SHARE_FOR_ALL_PAIRS * self.root_evidence):
            self.n_groups = self.cells.shape[0]
        most = self.n_groups * half
        for i in range(self.shortlist.n_ranked):
            feature = self.shortlist.ranked[i]
            is_rare = feature >= self.table.n_numeric and exceeds(
                LOPSIDED, self.statistics.mean[feature]
            )
            if n < most and not (is_rare or self.sign[feature]):
                self.feature[n] = feature
                n += 1
        self.n_features, self.n_groups = n, max((n + half - 1) // half, 2)
        self.group_size = max((n + self.n_groups - 1) // self.n_groups, 1)
        self.n_bits = half // self.group_size

    cdef float64_t _fill_grids(self, Node node, intp_t k, float64_t* residual) except -1 nogil:
        """Sum one class's residuals by cell, and return a contrast's variance under pure noise."""
        cdef intp_t i, a, b, n, pair, first = 0, shift = self.group_size * self.n_bits
        cdef float64_t share = node.totals[k] / node.total_weight, evidence = 1, variance = 0
        cdef float64_t* grid
        for i in range(node.n_rows):
            residual[i] = -share * node.weight[i]
        for i in range(node.class_start[k], node.class_start[k + 1]):
            residual[i if i < node.n_rows else node.source[i]] += node.mass[i]
        for pair in range(self.n_groups * (self.n_groups - 1) // 2):
            memset(&self.grids[pair, 0], 0, (1 << 2 * shift) * sizeof(float64_t))
        while first < node.n_rows:
            n, pair = min(<intp_t>GRID_CHUNK, node.n_rows - first), 0
            for i in range(n):
                if not node.is_unweighted:
                    evidence = node.targets.evidence[node.rows[first + i]]
                variance += residual[i] * residual[i] / evidence
            self._find_cells(&node.rows[first], n)
            for b in range(self.n_groups):
                for a in range(b):
                    grid = &self.grids[pair, 0]
                    for i in range(n):
                        grid[self.cells[a, i] | self.cells[b, i] << shift] += residual[i]
                    pair += 1
            first, residual = first + n, residual + n
            self.monitor.tick(n * (self.n_features + pair))
        return variance

    cdef void _find_cells(self, const int32_t* rows, intp_t n) noexcept nogil:
        """Fill `cells`, binning each feature as if it were uniform with its mean and variance."""
        cdef intp_t i, j, shift
        cdef float64_t values[GRID_CHUNK]
        cdef float64_t mean, scale, n_steps = 1 << self.n_bits
        cdef uint16_t* cells
        memset(&self.cells[0, 0], 0, self.n_groups * GRID_CHUNK * sizeof(uint16_t))
        for j in range(self.n_features):
            self.table.gather_run(self.feature[j], rows, n, values)
            mean = self.statistics.mean[self.feature[j]]
            scale = n_steps / sqrt(12 * self.statistics.variance[self.feature[j]])
            cells, shift = &self.cells[j // self.group_size, 0], j % self.group_size * self.n_bits
            for i in range(n):  # COARSE keeps a value at the mean on its low side
                cells[i] |= <int32_t>clip(
                    (values[i] - mean) * scale + (n_steps / 2 - COARSE), 0, n_steps - 1
                ) << shift
