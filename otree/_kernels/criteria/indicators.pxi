"""Several outputs of classes, in time proportional to the labels that the rows have."""

cpdef enum:
    ENTRIES_FOR_AN_ENTRY = 4  # the most rows without a flipped label for each row with it

cdef enum:
    UNLISTED = -1


cdef struct OutputColumn:  # in the node at hand; all zero between nodes
    float64_t weight
    int32_t n_rows
    int32_t index  # its class in the node, or UNLISTED
    int32_t next_item
    int32_t next_row  # of a flipped column: the first row that may lack it
    bint is_flipped  # most rows have the label, so the rows that lack it are listed


@cython.final
cdef class SeveralClasses(Criterion):
    """The sum of the outputs' Gini impurities or entropies.

    `matrix` is CSR. An output of two classes has one column, which marks the second, and a larger
    one has a column for each class. A node lists only the columns that vary in it, and of a binary
    output only the rarer class. The other class's part of the entropy would take a logarithm for
    every label at every cut, so p (1 - p) stands in for -(1 - p) ln(1 - p). Gini impurity is exact.

    Outputs that go together repeat their evidence, by the factor `inflation`.
    """

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] indices
    cdef const uint8_t[::1] is_binary
    cdef bint is_entropy
    cdef float64_t inflation
    cdef intp_t widest_row
    cdef OutputColumn[::1] columns
    cdef int32_t[::1] present, item_rows
    cdef float64_t[::1] factor  # by class of the last node: the multiple of p (1 - p) in its cost

    def __init__(self, matrix, is_binary, bint is_entropy, float64_t inflation):
        cdef OutputColumn blank
        Criterion.__init__(self, matrix.shape[1])
        self.mass_is_weight = False
        self.indptr = matrix.indptr.astype(np.int64, copy=False)
        self.indices = matrix.indices.astype(np.int32, copy=False)
        self.is_binary, self.is_entropy = is_binary.view(np.uint8), is_entropy
        self.inflation, self.widest_row = inflation, np.diff(matrix.indptr).max()
        self.columns = np.zeros(self.max_classes, np.asarray(<OutputColumn[:1]>&blank).dtype)
        self.present = np.empty(self.max_classes + 1, np.int32)
        self.factor = np.empty(self.max_classes)

    cdef intp_t count_items(self, intp_t n_rows):
        cdef intp_t n_entries = min(n_rows * self.widest_row, self.indices.shape[0])
        return min(n_rows + ENTRIES_FOR_AN_ENTRY * n_entries, n_rows * self.max_classes)

    cdef Node new_node(self, Targets targets, intp_t capacity):
        cdef Node node = Criterion.new_node(self, targets, capacity)
        self.item_rows, node.source = np.empty((2, capacity), np.int32)
        return node

    cdef void load(self, Node node, const int32_t[::1] rows, uint64_t seed) noexcept nogil:
        cdef intp_t i, n_present
        for i in range(rows.shape[0]):  # the last node may have had further items here
            node.weight[i] = node.count[i] = 1
            self.item_rows[i], node.mass[i] = rows[i], 0
        node.take(rows, seed)
        n_present = self._tally(node)
        self._list_classes(node, n_present)
        self._add_items(node, n_present)
        node.rows = self.item_rows[:node.n]
        self.describe(node)

    cdef intp_t _tally(self, Node node) noexcept nogil:
        """Count and weigh the rows of each column, list those in `present`, and return how many."""
        cdef intp_t i, entry, n_present = 0
        cdef OutputColumn* column
        for i in range(node.n_rows):
            for entry in range(self.indptr[node.rows[i]], self.indptr[node.rows[i] + 1]):
                column = &self.columns[self.indices[entry]]
                self.present[n_present] = self.indices[entry]
                n_present += column.n_rows == 0
                column.n_rows += 1
                column.weight += node.weight[i]
        return n_present

    cdef void _list_classes(self, Node node, intp_t n_present) noexcept nogil:
        """Number the columns that vary as the node's classes, and lay out their items.

        The commonest column becomes class 0, which has an item for every row.
        """
        cdef intp_t t, k = 0, first = 0, n = node.n_rows, most = 0
        cdef OutputColumn* column
        for t in range(n_present):
            column = &self.columns[self.present[t]]
            column.is_flipped = (
                self.is_binary[self.present[t]]
                and exceeds(column.weight, node.total_weight / 2)
                and n - column.n_rows <= ENTRIES_FOR_AN_ENTRY * column.n_rows
            )
            column.n_rows = n - column.n_rows if column.is_flipped else column.n_rows % n
            if column.n_rows > most:
                first, most = t, column.n_rows
        self.present[0], self.present[first] = self.present[first], self.present[0]
        node.n = 0
        for t in range(n_present):
            column = &self.columns[self.present[t]]
            column.index = k if column.n_rows else UNLISTED
            if column.n_rows:
                node.class_start[k] = column.next_item = node.n
                node.totals[k] = node.class_evidence[k] = 0
                self.factor[k] = self.is_binary[self.present[t]] + (not self.is_entropy)
                node.n += column.n_rows if k else n
                k += 1
        node.n_classes, node.class_start[k] = k, node.n

    cdef void _add_items(self, Node node, intp_t n_present) noexcept nogil:
        """Write the items of every class, and clear `columns` for the next node."""
        cdef intp_t i, t, entry
        cdef OutputColumn* column
        for i in range(node.n_rows):
            for entry in range(self.indptr[node.rows[i]], self.indptr[node.rows[i] + 1]):
                column = &self.columns[self.indices[entry]]
                if column.is_flipped:
                    self._add_rows(node, column, column.next_row, i)
                    column.next_row = i + 1
                elif column.index != UNLISTED:
                    self._add_rows(node, column, i, i + 1)
        for t in range(n_present):
            column = &self.columns[self.present[t]]
            if column.is_flipped:
                self._add_rows(node, column, column.next_row, node.n_rows)
            column[0] = OutputColumn(0, 0, 0, 0, 0, False)

    cdef inline void _add_rows(
        self, Node node, OutputColumn* column, intp_t start, intp_t end
    ) noexcept nogil:
        """Give the node's rows start:end their mass in this column's class."""
        cdef intp_t i, item
        for i in range(start, end):
            item = i
            if column.index:
                item = column.next_item
                column.next_item += 1
                self.item_rows[item], node.source[item] = node.rows[i], i
                node.label[item], node.weight[item], node.count[item] = column.index, 0, 0
            node.mass[item] = node.weight[i]
            node.totals[column.index] += node.weight[i]

    cdef void describe(self, Node node) noexcept nogil:
        cdef intp_t k
        cdef float64_t squares = 0
        for k in range(node.n_classes):
            squares += node.totals[k] * max(1 - node.totals[k] / node.total_weight, ROUNDING)
        node.norm[:node.n_classes] = squares
        node.cost = max(-unsplit_purity(self, node), 0)
        node.error, node.prediction, node.is_pure = node.cost, 0, node.n_classes == 0
        node.nat = node.total_weight if self.is_entropy else 2 * node.cost / max(node.n_classes, 1)
        node.nat *= min(self.inflation, max(node.n_classes, 1)) / node.evidence

    cdef float64_t purity(
        self, const float64_t* sums, intp_t n_classes, float64_t weight
    ) noexcept nogil:
        """Minus the whole cost, so a row by itself has none."""
        cdef intp_t k
        cdef float64_t total = 0, mass = 0, logs = 0, squares = 0
        if not weight > 0:
            return 0
        for k in range(n_classes):
            mass += sums[k]
            total += self.factor[k] * sums[k]
            squares += self.factor[k] * sums[k] * sums[k]
        for k in range(n_classes if self.is_entropy else 0):
            logs += xlogx(sums[k])
        return logs + self._side(squares, mass, weight) - total

    cdef inline float64_t _side(
        self, float64_t squares, float64_t mass, float64_t weight
    ) noexcept nogil:
        """The part of a side's purity that depends on its total weight."""
        return (squares - (mass * xlogx(weight) if self.is_entropy else 0)) / weight

    cdef void score_alone(self, Sample sample, float64_t[::1] scores) noexcept nogil:
        scores[:sample.n] = 0

    cdef void score_cuts(
        self, Sample sample, const int32_t[::1] order, intp_t n, float64_t[::1] left,
        float64_t left_weight, float64_t[::1] scores,
    ) noexcept nogil:
        cdef const float64_t* totals = &sample.totals[0]
        cdef float64_t* terms = &self.spare[0]
        cdef float64_t both = 0, left_squares = 0, right_squares = 0, left_mass = 0, all_mass = 0
        cdef float64_t total = sample.total_weight, least = TIE * total, mass, term, score
        cdef intp_t i, k
        for k in range(sample.n_classes):
            terms[k] = xlogx(left[k]) + xlogx(totals[k] - left[k]) if self.is_entropy else 0
            both += terms[k] - self.factor[k] * totals[k]
            left_squares += self.factor[k] * left[k] * left[k]
            right_squares += self.factor[k] * (totals[k] - left[k]) * (totals[k] - left[k])
            left_mass += left[k]
            all_mass += totals[k]
        for i in range(n):
            k, mass = sample.label[order[i]], sample.mass[order[i]]
            left_weight += sample.weight[order[i]]
            left_mass += mass
            left[k] += mass
            left_squares += self.factor[k] * mass * (2 * left[k] - mass)
            right_squares -= self.factor[k] * mass * (2 * (totals[k] - left[k]) + mass)
            if self.is_entropy:
                term = xlogx(left[k]) + xlogx(totals[k] - left[k])
                both += term - terms[k]
                terms[k] = term
            score = both
            if left_weight > least:
                score += self._side(left_squares, left_mass, left_weight)
            if total - left_weight > least:
                score += self._side(right_squares, all_mass - left_mass, total - left_weight)
            scores[i] = score

    cdef SoftCost soft_cost(
        self, Node node, float64_t[::1] high, float64_t[::1] low, float64_t high_weight,
        float64_t low_weight,
    ) noexcept nogil:
        cdef intp_t k, n = node.n_classes
        cdef float64_t cost = -self.purity(&high[0], n, high_weight), by_weight = 0, above, below
        cost -= self.purity(&low[0], n, low_weight)
        for k in range(n):
            above, below = high[k] / high_weight + ROUNDING, low[k] / low_weight + ROUNDING
            high[k] = 2 * self.factor[k] * (below - above)
            by_weight += self.factor[k] * (above * above - below * below)
            if self.is_entropy:
                high[k] += log(below / above)
                by_weight += above - below
        return SoftCost(cost, by_weight, 1 / node.nat)
