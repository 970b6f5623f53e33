"""One pass over a node that gives each feature's mean, variance and R^2 with the target."""

cdef enum:
    RUN = 256  # rows that are read at once, if they are in memory side by side
    COPIED_ROWS = 32  # and if they must be copied first


cdef inline void add_class(Explained* sums, Node node, intp_t k, float64_t sum) noexcept nogil:
    cdef float64_t share = sum / node.norm[k]
    sums.squares += share * sum
    sums.products += share * node.totals[k]


@cython.final
cdef class FeatureStatistics(BlockJob):
    """`compute` lists the features that vary in a node, with their statistics.

    On a sparse table its time is proportional to the node's entries, not to the table's width.
    """

    def __init__(self, Context context, Table table):
        cdef intp_t n_features = table.n_features, n_slots
        self.table, self.monitor = table, context.monitor
        self.varying, self.touched, self.present = np.empty((3, n_features + 1), np.int32)
        self.mean, self.variance, self.score = np.zeros((3, n_features))
        self.n_levels = np.empty(table.n_categorical, np.int32)
        self.column_score = np.empty(table.n_categorical)
        self.level_sums = np.zeros((n_features + 1 if table.n_categorical else 0, 2))
        if not table.is_sparse:
            n_slots = min(context.max_classes, context.max_rows)
            n_slots += count_blocks(context.max_rows) + 1
            self.sums, self.squares, self.mass_sums, self.mass_squares = np.empty(
                (4, n_slots, table.n_numeric)
            )
            self.explained, self.products, self.origin = np.empty((3, table.n_numeric))
            size = COPIED_ROWS * table.n_numeric
            self.tiles = np.empty((count_blocks(context.max_rows), size + 1))
        self.numeric = np.empty(0 if table.is_sparse else table.n_numeric, np.int32)
        self.categorical = np.empty(table.n_categorical, np.int32)
        self.read_all()
        self.sparse_sums = <SparseSums*>calloc(n_features + 1, sizeof(SparseSums))
        if self.sparse_sums == NULL:
            raise MemoryError()

    def __dealloc__(self):
        free(self.sparse_sums)

    cdef void read_all(self) noexcept nogil:
        cdef intp_t j
        self.n_numeric, self.n_categorical = self.numeric.shape[0], self.categorical.shape[0]
        for j in range(self.n_numeric):
            self.numeric[j] = j
        for j in range(self.n_categorical):
            self.categorical[j] = j

    cdef int compute(self, Node node) except -1 nogil:
        cdef intp_t k
        self.clear()
        self.total_squares = 0
        for k in range(node.n_classes):
            self.total_squares += node.totals[k] * node.totals[k] / node.norm[k]
        if self.table.is_sparse:
            self._add_sparse(node)
        elif self.n_numeric:
            self._add_dense(node)
        if self.n_categorical:
            self._add_levels(node)
        return 0

    cdef inline float64_t _explained(self, Explained sums, float64_t mean) noexcept nogil:
        """The sum of squares of a feature about `mean` that the targets explain."""
        return sums.squares - mean * (2 * sums.products - mean * self.total_squares)

    cdef void clear(self) noexcept nogil:
        cdef intp_t i
        for i in range(self.n_varying):
            self.variance[self.varying[i]] = 0
        self.n_varying = 0
        for i in range(self.table.n_categorical):
            self.n_levels[i], self.column_score[i] = 0, 0

    cdef void note(
        self, Node node, intp_t feature, float64_t mean, float64_t scatter, float64_t between
    ) noexcept nogil:
        """List a varying feature. The targets explain `between` of its squares, `scatter`."""
        self.varying[self.n_varying] = feature
        self.n_varying += 1
        self.mean[feature] = mean
        self.variance[feature] = scatter / node.total_weight
        self.score[feature] = between / scatter

    cdef int run_block(self, Node node, intp_t block) noexcept nogil:
        # Classes and blocks both ascend, so their sum gives each piece a slot of its own.
        cdef intp_t k, start = block_start(node.n, block), end = block_start(node.n, block + 1)
        for k in range(node.label[start], node.label[end - 1] + 1):
            self._add_piece(
                node, block, k + block, max(start, node.class_start[k]),
                min(end, node.class_start[k + 1]),
            )
        return 0

    cdef void _add_piece(
        self, Node node, intp_t block, intp_t slot, intp_t first, intp_t end
    ) noexcept nogil:
        """Fill a slot from the items of one class in one block."""
        cdef intp_t j, n, width = self.n_numeric
        cdef bint is_whole = width == self.table.n_numeric
        cdef intp_t step = RUN if is_whole and self.table.matrix.data != NULL else COPIED_ROWS
        cdef float64_t* tile = &self.tiles[block, 0]
        cdef bint has_weight = first < node.n_rows
        cdef const float64_t* rows[RUN]
        for j in range(width if has_weight else 0):
            self.sums[slot, j] = self.squares[slot, j] = 0
        for j in range(0 if node.mass_is_weight else width):
            self.mass_sums[slot, j] = self.mass_squares[slot, j] = 0
        while first < end:
            n = min(step, end - first)
            if is_whole:
                self.table.find_rows(&node.rows[first], n, tile, rows)
            else:
                self.table.copy_cells(&node.rows[first], n, &self.numeric[0], width, tile)
                for j in range(n):
                    rows[j] = tile + j * width
            if has_weight:
                add_powers(
                    rows, &node.weight[first], n, width, &self.origin[0], &self.sums[slot, 0],
                    &self.squares[slot, 0],
                )
            if not node.mass_is_weight:
                add_powers(
                    rows, &node.mass[first], n, width, &self.origin[0], &self.mass_sums[slot, 0],
                    &self.mass_squares[slot, 0],
                )
            first += n

    cdef int _add_dense(self, Node node) except -1 nogil:
        cdef intp_t n = node.n, width = self.n_numeric, n_blocks = count_blocks(n)
        cdef intp_t j, k, block = 0, slot, last = self.sums.shape[0] - 1
        cdef float64_t total = node.total_weight, share, mean_mass, scatter, offset, between
        cdef float64_t* all_sums = &self.sums[last, 0]
        cdef float64_t* all_squares = &self.squares[last, 0]
        cdef float64_t* squares = &self.explained[0]
        cdef float64_t* products = &self.products[0]
        cdef float64_t* sums
        cdef bint has_weight
        # Measuring from a row keeps a large offset out of the squares.
        self.table.copy_cells(&node.rows[0], 1, &self.numeric[0], width, &self.origin[0])
        self.run_blocks(node, self.monitor, n * width)
        for j in range(width):
            all_sums[j] = all_squares[j] = squares[j] = products[j] = 0
        for k in range(node.n_classes):
            while n_blocks > 1 and block_start(n, block + 1) <= node.class_start[k]:
                block += 1
            slot, has_weight = k + block, node.class_start[k] < node.n_rows
            while n_blocks > 1 and block_start(n, block + 1) < node.class_start[k + 1]:
                block += 1
                if has_weight:
                    axpy(1, &self.sums[k + block, 0], width, &self.sums[slot, 0])
                    axpy(1, &self.squares[k + block, 0], width, &self.squares[slot, 0])
                if not node.mass_is_weight:
                    axpy(1, &self.mass_sums[k + block, 0], width, &self.mass_sums[slot, 0])
            for j in range(width if has_weight else 0):
                all_sums[j] += self.sums[slot, j]
                all_squares[j] += self.squares[slot, j]
            sums = &self.sums[slot, 0] if node.mass_is_weight else &self.mass_sums[slot, 0]
            share = 1 / node.norm[k]
            mean_mass = node.totals[k] * share
            for j in range(width):
                squares[j] += sums[j] * sums[j] * share
                products[j] += sums[j] * mean_mass
        for j in range(width):
            offset = all_sums[j] / total
            scatter = all_squares[j] - all_sums[j] * offset
            if scatter > ROUNDING * all_squares[j]:
                between = self._explained(Explained(squares[j], products[j]), offset)
                self.note(node, self.numeric[j], self.origin[j] + offset, scatter, between)
        return 0

    cdef int _add_sparse(self, Node node) except -1 nogil:
        cdef intp_t i, k, entry, t, feature, n_touched, n_present = 0
        cdef float64_t weight, mass, z, total = node.total_weight, sum, squares, between
        cdef SparseSums* cell
        for k in range(node.n_classes):
            n_touched = 0
            for i in range(node.class_start[k], node.class_start[k + 1]):
                weight, mass = node.weight[i], node.mass[i]
                for entry in range(
                    self.table.indptr[node.rows[i]], self.table.indptr[node.rows[i] + 1]
                ):
                    cell = &self.sparse_sums[self.table.indices[entry]]
                    self.touched[n_touched] = self.table.indices[entry]
                    n_touched += not cell.is_touched
                    if cell.n_rows == 0:
                        cell.origin = self.table.data[entry]
                    z = self.table.data[entry] - cell.origin
                    cell.n_rows, cell.is_touched = cell.n_rows + 1, True
                    cell.weight += weight
                    cell.mass += mass
                    cell.sum += weight * z
                    cell.mass_sum += mass * z
                    cell.all_squares += weight * z * z
                self.monitor.tick(self.table.row_cost)
            for t in range(n_touched):
                cell = &self.sparse_sums[self.touched[t]]
                self.present[n_present] = self.touched[t]
                n_present += cell.all_weight == 0
                cell.all_weight += cell.weight
                cell.all_sum += cell.sum
                add_class(&cell.between, node, k, cell.mass_sum + cell.origin * cell.mass)
                add_class(&cell.between_if_full, node, k, cell.mass_sum)
                cell.weight = cell.mass = cell.sum = cell.mass_sum = 0
                cell.is_touched = False
        for t in range(n_present):
            feature = self.present[t]
            cell = &self.sparse_sums[feature]
            if cell.n_rows == node.n:
                z, sum, squares = cell.origin, cell.all_sum, cell.all_squares
                between = self._explained(cell.between_if_full, sum / total)
            else:  # the node holds a zero, so zero is a safe origin
                z, sum = 0, cell.all_sum + cell.origin * cell.all_weight
                squares = cell.all_squares + cell.origin * (cell.all_sum + sum)
                between = self._explained(cell.between, sum / total)
            if squares - sum * sum / total > ROUNDING * squares:
                self.note(node, feature, z + sum / total, squares - sum * sum / total, between)
            memset(cell, 0, sizeof(SparseSums))
        return 0

    cdef int _add_levels(self, Node node) except -1 nogil:
        cdef intp_t k, t, feature, n_touched, n_present = 0
        cdef float64_t weight
        cdef SparseSums* cell
        for k in range(node.n_classes):
            n_touched = self._add_class_to_levels(node, k)
            for t in range(n_touched):
                feature = self.touched[t]
                cell = &self.sparse_sums[feature]
                self.present[n_present] = feature
                n_present += cell.all_weight == 0
                cell.all_weight += self.level_sums[feature, 0]
                add_class(&cell.between, node, k, self.level_sums[feature, 1])
                self.level_sums[feature, 0] = self.level_sums[feature, 1] = 0
                cell.is_touched = False
        for t in range(n_present):
            cell = &self.sparse_sums[self.present[t]]
            weight = cell.all_weight
            if self.present[t] < self.table.n_features:
                self.note_level(
                    node, self.present[t], weight,
                    self._explained(cell.between, weight / node.total_weight),
                )
            cell.all_weight, cell.between = 0, Explained(0, 0)
        return self.monitor.tick(4 * node.n * self.n_categorical)

    cdef intp_t _add_class_to_levels(self, Node node, intp_t k) noexcept nogil:
        """Fill `level_sums`, list the levels that the class has in `touched`, and count them."""
        cdef intp_t i, c, level, n = 0, width = self.n_categorical
        cdef intp_t first = node.class_start[k], end = node.class_start[k + 1]
        cdef float64_t weight, mass
        cdef float64_t* sums = &self.level_sums[0, 0]
        cdef float64_t* pair
        cdef const int32_t* codes
        cdef const int32_t* column = &self.categorical[0]
        cdef int32_t* touched = &self.touched[0]
        for i in range(first, end):
            weight, mass, codes = node.weight[i], node.mass[i], &self.table.codes[node.rows[i], 0]
            for c in range(width):
                pair = sums + 2 * codes[column[c]]
                pair[0], pair[1] = pair[0] + weight, pair[1] + mass
        if (end - first) * width > self.table.n_features - self.table.n_numeric:
            for c in range(self.table.n_numeric, self.table.n_features + 1):
                touched[n] = c
                n += (sums[2 * c] != 0) | (sums[2 * c + 1] != 0)
            return n
        for i in range(first, end):  # a small node has fewer cells than the table has levels
            codes = &self.table.codes[node.rows[i], 0]
            for c in range(width):
                touched[n] = level = codes[column[c]]
                n += not self.sparse_sums[level].is_touched
                self.sparse_sums[level].is_touched = True
        return n

    cdef void note_level(
        self, Node node, intp_t feature, float64_t weight, float64_t between
    ) noexcept nogil:
        """Record a level that the node has, given its rows' weight and its explained squares."""
        cdef intp_t column = self.table.categorical_column(feature)
        cdef float64_t scatter = weight - weight * weight / node.total_weight
        self.n_levels[column] += 1
        self.column_score[column] += between / weight
        if scatter > ROUNDING * weight:
            self.note(node, feature, weight / node.total_weight, scatter, between)
