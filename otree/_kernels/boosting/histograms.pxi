"""The histograms of a node or of two siblings, and the best cut of each column."""

cdef intp_t SUMS_AT_ONCE = 2**13  # of histograms, which then stay in the first-level cache
cdef intp_t ROWS_IN_A_TILE = 2**12  # which stays in the second
cdef intp_t BYTES_TO_KEEP = 2**26  # beyond this, waiting leaves give their histograms back

cdef enum:
    FILL_BY_ROWS
    SCAN_BY_COLUMNS


@cython.final
cdef class Histograms(Job):
    """Each part fills, subtracts and scans the histograms of some neighbouring columns.

    In a large node, each thread first fills all the columns for its own rows, which it has in its
    cache. The parts then add up those histograms.
    """

    cdef ByteTable bins
    cdef RowBuffers rows
    cdef Team team
    cdef intp_t n_drawn, size, n_parts
    cdef int32_t[::1] part_start, first_bin, lots
    cdef uint8_t[:, ::1] is_drawn  # for each of the two nodes, by column
    cdef BinCut[:, ::1] cuts  # likewise
    cdef NewtonNode* nodes[2]  # the first is filled from its rows, and any second by subtraction
    cdef intp_t place  # of the first among the two that `cuts` has
    cdef NewtonNode shares[MAX_PARTS]  # of the first one's rows, each with a histogram
    cdef intp_t n_shares
    cdef list arrays
    cdef intp_t[::1] spare  # the addresses of those that are not in use
    cdef intp_t n_arrays, n_spare

    def __init__(self, ByteTable bins, RowBuffers rows, intp_t n_drawn, Team team):
        cdef BinCut cut
        columns = np.asarray(bins.columns)
        self.bins, self.rows, self.team, self.n_drawn = bins, rows, team, n_drawn
        self.size, self.arrays = bins.n_bins * rows.units.width, []
        self.first_bin = np.r_[columns["first_bin"], bins.n_bins].astype(np.int32)
        by_key = np.argsort(columns["key"]).astype(np.int32)
        self.lots = by_key[columns["key"][by_key] >= 0]  # the columns that are drawn
        self.is_drawn = np.ones((2, bins.n_columns), np.uint8)
        self.cuts = np.zeros((2, bins.n_columns), np.asarray(<BinCut[:1]>&cut).dtype)
        shares = np.linspace(0, 1, team.size + 1)
        edges = shares * bins.n_dense, bins.n_dense + shares * (bins.n_columns - bins.n_dense)
        self.part_start = np.unique(np.round(edges).astype(np.int32))
        self.n_parts = self.part_start.shape[0] - 1

    cdef int take(self, NewtonNode* node) except -1 nogil:
        if not self.n_spare:
            with gil:
                self.arrays.append(array := aligned_zeros(self.size, np.int32))
                self.n_arrays = len(self.arrays)
                self.spare = np.full(self.n_arrays, array.ctypes.data, np.intp)
                self.n_spare = 1
        self.n_spare -= 1
        node.histogram = <int32_t*>self.spare[self.n_spare]
        return 0

    cdef void give_back(self, NewtonNode* node) noexcept nogil:
        if node.histogram != NULL:
            self.spare[self.n_spare] = <intp_t>node.histogram
            self.n_spare, node.histogram = self.n_spare + 1, NULL

    cdef bint is_crowded(self) noexcept nogil:
        return self.n_arrays - self.n_spare > max(BYTES_TO_KEEP // (4 * self.size), 4)

    cdef int scan(self, NewtonNode* first, NewtonNode* second, intp_t place) except -1 nogil:
        """`second` may be NULL. Otherwise it has the histogram of both nodes' rows."""
        cdef intp_t part, n_rows = first.sampled.end - first.sampled.start
        self.take(first)
        self.nodes[0], self.nodes[1], self.place = first, second, place
        self._prepare(first, place)
        if second != NULL:
            self._prepare(second, 1 - place)
        self.n_shares = n_rows * self.bins.n_dense // (4 * self.size)
        self.n_shares = min(self.n_shares, self.team.size, MAX_PARTS)
        if self.n_shares < max(self.team.size // 2, 2):
            self.n_shares = 0
        for part in range(self.n_shares):
            self.shares[part] = first[0]
            self.shares[part].sampled = part_of(first.sampled, part, self.n_shares)
            if part:
                self.take(&self.shares[part])
        self.team.run(self, FILL_BY_ROWS, self.n_shares)
        if n_rows * self.bins.n_columns + self.size > 8 * ROWS_IN_A_PART:
            self.team.run(self, SCAN_BY_COLUMNS, self.n_parts)
        else:
            for part in range(self.n_parts):
                self.run(SCAN_BY_COLUMNS, part)
        for part in range(self.n_shares - 1, 0, -1):
            self.give_back(&self.shares[part])
        return 0

    cdef void _prepare(self, NewtonNode* node, intp_t place) noexcept nogil:
        """Each column in turn is drawn with the chance that gives exactly `n_drawn` in the end."""
        cdef intp_t i, n = self.lots.shape[0], n_wanted = self.n_drawn
        cdef bint is_drawn
        set_chance_gain(node, &self.rows.units)
        for i in range(n if n_wanted < n else 0):
            is_drawn = unit_interval(mix(node.seed, i)) * (n - i) < n_wanted
            self.is_drawn[place, self.lots[i]] = is_drawn
            n_wanted -= is_drawn

    cdef void run(self, int step, intp_t part) noexcept nogil:
        if step == FILL_BY_ROWS:
            self._fill_dense(&self.shares[part], 0, self.bins.n_dense)
        else:
            self._scan(self.part_start[part], self.part_start[part + 1])

    cdef void _scan(self, intp_t start, intp_t end) noexcept nogil:
        cdef int width = self.rows.units.width
        cdef intp_t j, at = <intp_t>self.first_bin[start] * width
        cdef NewtonNode* first = self.nodes[0]
        cdef NewtonNode* second = self.nodes[1]
        if start >= self.bins.n_dense:
            self._fill_sparse(first, start, end)
        elif not self.n_shares:
            self._fill_dense(first, start, end)
        for j in range(1, self.n_shares if start < self.bins.n_dense else 0):
            add_stats(
                first.histogram + at, self.shares[j].histogram + at, 1,
                (self.first_bin[end] - self.first_bin[start]) * width,
            )
        for j in range(start, end):
            at = <intp_t>self.first_bin[j] * width
            accumulate(
                first.histogram + at, self.bins.columns[j].n_bins, width,
                NULL if second == NULL else second.histogram + at,
            )
            self._cut(first, self.place, j)
            if second != NULL:
                self._cut(second, 1 - self.place, j)

    cdef void _clear(self, const NewtonNode* node, intp_t start, intp_t end) noexcept nogil:
        cdef intp_t width = self.rows.units.width, first = self.first_bin[start] * width
        memset(node.histogram + first, 0, (self.first_bin[end] * width - first) * sizeof(int32_t))

    cdef void _fill_dense(self, const NewtonNode* node, intp_t start, intp_t end) noexcept nogil:
        """A tile of rows is fetched from memory once, and read by a few columns at a time."""
        cdef intp_t j, n, size, at = node.sampled.start
        cdef int width = self.rows.units.width
        self._clear(node, start, end)
        while at < node.sampled.end:
            j, size = start, min(ROWS_IN_A_TILE, node.sampled.end - at)
            while j < end:
                n = min(<intp_t>COLUMNS_AT_ONCE, end - j)
                while n > 4 and (self.first_bin[j + n] - self.first_bin[j]) * width > SUMS_AT_ONCE:
                    n -= 1
                fill_histograms(
                    &self.bins.cells[j], self.bins.stride, self.rows.index_at(node.depth, at),
                    self.rows.stats_at(node.depth, at), size, width, &self.first_bin[j], n,
                    node.histogram,
                )
                j += n
            at += size

    cdef void _fill_sparse(self, const NewtonNode* node, intp_t start, intp_t end) noexcept nogil:
        """The bin of zero gets what the other bins leave of the node's total."""
        cdef const int32_t* index = self.rows.index_at(node.depth, 0)
        cdef int32_t* zero
        cdef intp_t i, j, at, bin
        cdef int width = self.rows.units.width
        self._clear(node, start, end)
        for i in range(node.sampled.start, node.sampled.end):
            for at in range(
                self.bins.first_entry(index[i], self.first_bin[start]),
                self.bins.first_entry(index[i], self.first_bin[end]),
            ):
                bin = self.bins.entries[at]
                add_stats(node.histogram + bin * width, self.rows.stats_at(node.depth, i), 1, width)
        for j in range(start, end):
            bin = self.first_bin[j] + self.bins.columns[j].zero_bin
            zero = node.histogram + bin * width
            add_stats(zero, node.total, 1, width)
            for bin in range(self.first_bin[j], self.first_bin[j + 1]):
                if node.histogram + bin * width != zero:
                    add_stats(zero, node.histogram + bin * width, -1, width)

    cdef inline const int32_t* of_column(self, const NewtonNode* node, intp_t j) noexcept nogil:
        return node.histogram + <intp_t>self.first_bin[j] * self.rows.units.width

    cdef inline void _cut(self, const NewtonNode* node, intp_t place, intp_t j) noexcept nogil:
        cdef Binning column = self.bins.columns[j]
        cdef const Units* units = &self.rows.units
        if not self.is_drawn[place, column.drawn_with]:
            self.cuts[place, j].gain = 0
        elif column.has_levels:
            self.cuts[place, j] = cut_levels(self.of_column(node, j), column, node, units)
        else:
            self.cuts[place, j] = cut_values(self.of_column(node, j), column, node, units)
