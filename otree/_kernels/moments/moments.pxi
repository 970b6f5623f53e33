"""The correlation matrix and class sums of a node's candidate features."""

cdef enum:
    TILE_ROWS = 32
    MASK_ROWS = 512  # the bits in LANES words
    MAX_LINES = 17  # cache lines of one row that are fetched ahead


@cython.final
cdef class Moments(BlockJob):
    """Everything here is about z, the candidate features standardised within the node.

    Rows of the matrices are padded with zeros to `width`, a whole number of vectors. Numeric
    candidates pass through a small dense tile, and levels are counted from their codes, so
    neither a sparse table nor a categorical column is ever made dense.
    """

    def __init__(self, Context context, intp_t max_size):
        cdef intp_t capacity = padded(max(max_size, 1))
        cdef intp_t n_blocks = count_blocks(context.max_rows)
        cdef intp_t n_classes = min(context.max_classes, context.max_rows)
        self.table, self.column_of = context.features.cleaned, context.features.column_of
        self.monitor, self.capacity = context.monitor, capacity
        self.feature, self.column, self.partner = np.empty((3, capacity), np.int32)
        self.mean, self.inverse_spread, self.own_variance = np.zeros((3, capacity + 1))
        self.correlation = aligned(capacity, capacity)
        self.class_sums = aligned(n_classes, capacity)
        self.slot_of = np.full(self.table.n_features + 1, capacity, np.int32)
        self.categorical = np.empty(capacity, np.int32)
        n_on = TILE_ROWS * min(self.table.n_categorical, capacity) + 16
        self.on_level, self.on_row = np.empty((2, n_blocks, n_on), np.int32)
        self.masks = np.zeros((n_blocks, capacity * LANES), np.uint64)
        self.weight_sums = aligned(n_blocks, capacity)
        self.grams = aligned(n_blocks, capacity * capacity)
        self.tiles = aligned(n_blocks, TILE_ROWS * (capacity + LANES))
        self.pieces = aligned(n_classes + n_blocks, capacity)

    cdef void choose(
        self, Node node, FeatureStatistics statistics, const int32_t[::1] features, intp_t size
    ) noexcept nogil:
        """Make the first `size` of these varying features the candidates, in ascending order."""
        cdef intp_t i, j, index
        for j in range(self.size):
            self.slot_of[self.feature[j]] = self.capacity
        self.size, self.width, self.n_numeric = size, padded(size), 0
        self.evidence, self.adds_weights, self.has_pairs = node.evidence, False, False
        for j in range(size):
            index = 0
            for i in range(size):
                index += features[i] < features[j]
            self.feature[index], self.column[index] = features[j], self.column_of[features[j]]
            self.slot_of[features[j]] = index
            self.mean[index] = statistics.mean[features[j]]
            self.inverse_spread[index] = 1 / sqrt(statistics.variance[features[j]])
            self.partner[j], self.own_variance[j] = -1, 1
            self.n_numeric += features[j] < self.table.n_numeric
        for j in range(size, self.width):
            self.mean[j] = self.inverse_spread[j] = 0
        self._list_categorical()

    cdef void choose_all(self, const float64_t[::1] origin, bint adds_weights) noexcept nogil:
        """Take every feature of a dense table, for `add_products` alone."""
        cdef intp_t j
        self.size, self.n_numeric = self.table.n_features, self.table.n_numeric
        self.width, self.adds_weights = padded(self.size), adds_weights
        for j in range(self.size):
            self.feature[j], self.slot_of[j], self.mean[j] = j, j, origin[j]
        self._list_categorical()

    cdef void link(self, intp_t i, intp_t j, float64_t own) noexcept nogil:
        """Record a close pair. `own` came from the rows, and mends their correlation's rounding."""
        self.partner[j], self.has_pairs = i, True
        self.own_variance[i], self.own_variance[j] = min(self.own_variance[i], own), own
        self.correlation[i, j] = self.correlation[j, i] = copysign(
            sqrt(self.correlation[i, i] * (self.correlation[j, j] - own)), self.correlation[i, j]
        )

    cdef void _list_categorical(self) noexcept nogil:
        cdef intp_t j, column, end = 0
        self.n_categorical = 0
        for j in range(self.n_numeric, self.size):
            if self.feature[j] >= end:
                column = self.table.categorical_column(self.feature[j])
                self.categorical[self.n_categorical] = column
                end = self.table.level_start[column + 1]
                self.n_categorical += 1

    cdef void _fill_tile(self, const int32_t* rows, intp_t n, float64_t* tile) noexcept nogil:
        """Write the centred numeric candidates of n rows to the rows of `tile`.

        Sparse entries of other features go to a spare column, which saves a branch.
        """
        cdef intp_t r, j, entry, row, stride = self.capacity + LANES
        cdef intp_t n_dense = 0 if self.table.is_sparse else self.n_numeric
        cdef const int32_t* feature = &self.feature[0]
        cdef const float64_t* mean = &self.mean[0]
        cdef const float64_t* x
        cdef float64_t* z
        cdef float64_t values[TILE_ROWS]
        cdef Matrix matrix = self.table.matrix
        for j in range(n_dense if matrix.data == NULL else 0):
            self.table.columns.gather(feature[j], rows, n, values)
            for r in range(n):
                tile[r * stride + j] = values[r] - mean[j]
        for r in range(n):
            row, z = rows[r], tile + r * stride
            if n_dense and matrix.data != NULL:
                x = row_of(matrix, row)
                if n_dense == self.table.n_numeric:
                    subtract(x, mean, n_dense, z)
                else:
                    for j in range(n_dense):
                        z[j] = x[feature[j]] - mean[j]
            for j in range(n_dense, self.n_numeric):
                z[j] = -mean[j]
            for j in range(self.n_numeric, padded(self.n_numeric)):
                z[j] = 0
            if self.table.is_sparse:
                for entry in range(self.table.indptr[row], self.table.indptr[row + 1]):
                    j = self.slot_of[self.table.indices[entry]]
                    z[j] = self.table.data[entry] - mean[j]

    cdef void _add_levels(
        self, Node node, intp_t block, intp_t start, intp_t n, const float64_t* tile
    ) noexcept nogil:
        """Add a tile's uncentred products with the candidate levels, below the Gram's diagonal."""
        cdef intp_t r, c, i, n_on = 0, n_categorical = self.n_categorical
        cdef int32_t slot, none = self.capacity
        cdef int32_t* level = &self.on_level[block, 0]
        cdef int32_t* row = &self.on_row[block, 0]
        cdef const int32_t* categorical = &self.categorical[0]
        cdef const int32_t* slot_of = &self.slot_of[0]
        cdef const int32_t* label = &node.label[start]
        cdef const float64_t* mass = &node.mass[start]
        cdef const int32_t* codes
        cdef float64_t* sums = &self.pieces[block, 0]
        for r in range(n):  # one flat list avoids a mispredicted branch at each row
            codes = &self.table.codes[node.rows[start + r], 0]
            for c in range(n_categorical):
                slot = slot_of[codes[categorical[c]]]
                level[n_on], row[n_on] = slot, r
                n_on += slot != none
        for i in range(n_on):
            sums[label[row[i]] * none + level[i]] += mass[row[i]]
        if start >= node.n_rows:
            return
        add_to_levels(
            level, row, n_on, tile, self.capacity + LANES, padded(self.n_numeric),
            &node.weight[start], self.width, &self.grams[block, 0],
        )
        self._add_pairs(node, block, start, n, n_on)

    cdef void _add_pairs(
        self, Node node, intp_t block, intp_t start, intp_t n, intp_t n_on
    ) noexcept nogil:
        """Add the weight of the rows that have both levels, for each pair of candidate levels.

        Unweighted rows are gathered in bit masks and counted by the word.
        """
        cdef const int32_t* level = &self.on_level[block, 0]
        cdef const int32_t* row = &self.on_row[block, 0]
        cdef float64_t* gram = &self.grams[block, 0]
        cdef float64_t weight
        cdef uint64_t* masks = &self.masks[block, 0]
        cdef intp_t i, j, first = 0, width = self.width, n_levels = self.size - self.n_numeric
        cdef intp_t n_before = (start - block_start(node.n, block)) % MASK_ROWS
        if not node.is_unweighted:
            for i in range(n_on):
                first, weight = first if row[first] == row[i] else i, node.weight[start + row[i]]
                for j in range(first, i + 1):
                    gram[level[i] * width + level[j]] += weight
            return
        for i in range(n_on):
            masks[level[i] * LANES + n_before // 64] |= <uint64_t>1 << (n_before % 64 + row[i])
        if n_before + n == MASK_ROWS or start + n in (block_start(node.n, block + 1), node.n_rows):
            masks += self.n_numeric * LANES
            add_shared_bits(
                masks, n_levels, (n_before + n + 63) // 64, width,
                gram + self.n_numeric * (width + 1),
            )
            memset(masks, 0, n_levels * LANES * sizeof(uint64_t))

    cdef int run_block(self, Node node, intp_t block) noexcept nogil:
        cdef intp_t start = block_start(node.n, block)
        cdef intp_t end = block_start(node.n, block + 1)
        cdef intp_t n, r, j, k, first, last, width = self.width, stride = self.capacity + LANES
        cdef float64_t* tile = &self.tiles[block, 0]
        cdef float64_t* gram = &self.grams[block, 0]
        cdef float64_t root
        cdef const float64_t* wanted[TILE_ROWS * MAX_LINES]
        cdef intp_t n_wanted
        memset(gram, 0, width * width * sizeof(float64_t))
        memset(&self.weight_sums[block, 0], 0, width * sizeof(float64_t))
        for k in range(node.label[start], node.label[end - 1] + 1):
            memset(&self.pieces[k + block, 0], 0, width * sizeof(float64_t))
        while start < end:
            n = min(TILE_ROWS, (min(end, node.n_rows) if start < node.n_rows else end) - start)
            self._fill_tile(&node.rows[start], n, tile)
            for k in range(node.label[start], node.label[start + n - 1] + 1):
                first = max(start, node.class_start[k])
                last = min(start + n, node.class_start[k + 1])
                add_rows(
                    tile + (first - start) * stride, last - first, stride, &node.mass[first],
                    padded(self.n_numeric), &self.pieces[k + block, 0],
                )
            if self.adds_weights:
                add_rows(
                    tile, n, stride, &node.weight[start], padded(self.n_numeric),
                    &self.weight_sums[block, 0],
                )
            if self.n_numeric < self.size:
                self._add_levels(node, block, start, n, tile)
            if start >= node.n_rows:  # these items have no weight
                start += n
                continue
            if not node.is_unweighted:
                for r in range(n):
                    root = sqrt(node.weight[start + r])
                    for j in range(self.n_numeric):
                        tile[r * stride + j] *= root
            start += n
            n_wanted = self._list_lines(node, start, min(TILE_ROWS, end - start), wanted)
            add_gram(tile, n, stride, self.n_numeric, width, gram, wanted, n_wanted)
        return 0

    cdef intp_t _list_lines(
        self, Node node, intp_t start, intp_t n, const float64_t** lines
    ) noexcept nogil:
        """List the cache lines that the next tile will read, if they are worth fetching ahead."""
        cdef intp_t r, j, n_lines = 0, width = self.table.n_numeric
        cdef intp_t n_full = (width + 7) // 8
        cdef const float64_t* x
        cdef Matrix matrix = self.table.matrix
        if matrix.data == NULL or node.n * width <= CACHED_NUMBERS or n_full >= MAX_LINES:
            return 0
        for r in range(n):
            x = row_of(matrix, node.rows[start + r])
            for j in range(n_full):
                lines[n_lines + j] = x + 8 * j
            lines[n_lines + n_full] = x + width - 1
            n_lines += n_full + 1
        return n_lines

    cdef int add_products(self, Node node) except -1 nogil:
        """Pass over the rows. Leave the products in `grams[0]` and the class sums in `pieces`."""
        cdef intp_t block, n_blocks = count_blocks(node.n), area = self.width * self.width
        self.run_blocks(node, self.monitor, node.n * (self.table.row_cost + area // 8))
        for block in range(1, n_blocks):
            axpy(1, &self.grams[block, 0], area, &self.grams[0, 0])
            axpy(1, &self.weight_sums[block, 0], self.width, &self.weight_sums[0, 0])
        return 0

    cdef int accumulate(self, Node node) except -1 nogil:
        """Fill `correlation` and `class_sums` from the node's rows. Call `choose` first."""
        cdef intp_t n = node.n, n_blocks = count_blocks(n), width = self.width
        cdef intp_t i, j, k, block
        cdef float64_t share = 1 / node.total_weight, factor, entry
        cdef float64_t* gram = &self.grams[0, 0]
        cdef const float64_t* inverse = &self.inverse_spread[0]
        self.add_products(node)
        for i in range(self.size):
            factor = inverse[i] * share
            for j in range(i + 1):
                entry = gram[j * width + i] if i < self.n_numeric else gram[i * width + j]
                if j >= self.n_numeric:
                    entry -= node.total_weight * self.mean[i] * self.mean[j]
                self.correlation[i, j] = self.correlation[j, i] = entry * factor * inverse[j]
            for j in range(self.size, width):
                self.correlation[i, j] = 0
        for k in range(node.n_classes):
            memset(&self.class_sums[k, 0], 0, width * sizeof(float64_t))
            for j in range(self.n_numeric, self.size):
                self.class_sums[k, j] = -node.totals[k] * share * self.mean[j] * inverse[j]
        for block in range(n_blocks):
            for k in range(
                node.label[block_start(n, block)],
                node.label[block_start(n, block + 1) - 1] + 1,
            ):
                for j in range(width):
                    self.class_sums[k, j] += self.pieces[k + block, j] * share * inverse[j]
        return 0

    cdef int standardise(self, Node node, float64_t[::1] z) except -1 nogil:
        """Write the candidates out, one after another: z[j * n + i] is candidate j of row i."""
        cdef intp_t r, j, n, start = 0, stride = self.capacity + LANES
        cdef float64_t* tile = &self.tiles[0, 0]
        cdef float64_t* column
        while start < node.n:
            n = min(TILE_ROWS, node.n - start)
            self._fill_tile(&node.rows[start], n, tile)
            for j in range(self.n_numeric):
                for r in range(n):
                    z[j * node.n + start + r] = tile[r * stride + j] * self.inverse_spread[j]
            start += n
            self.monitor.tick(n * (self.table.row_cost + self.size))
        for j in range(self.n_numeric, self.size):
            column = &z[j * node.n]
            self.table.gather_run(self.feature[j], &node.rows[0], node.n, column)
            for r in range(node.n):
                column[r] = (column[r] - self.mean[j]) * self.inverse_spread[j]
            self.monitor.tick(4 * node.n)
        return 0
