"""Tree alternating optimisation (Carreira-Perpinan and Tavallali, 2018)."""


@cython.final
cdef class Refiner:
    """Refits each split, bottom up, while the leaves and all other splits stay as they are.

    A row cares about a split if one subtree serves it better than the other. Those rows make a
    two-class problem, for which `context` is made. Its answer is taken only if the tree's loss by
    the criterion `judge` does not rise, and every leaf that keeps rows stays within the limits.
    """

    cdef Criterion criterion, judge
    cdef Monitor monitor
    cdef Node node
    cdef SplitSearch search
    cdef Screening screening
    cdef SplitRecord best
    cdef Projector projector
    cdef Targets truth
    cdef float64_t min_count_leaf, min_weight_leaf
    cdef intp_t row_cost
    cdef int32_t[::1] better_side  # by row; the classes of the two-class problem
    cdef float64_t[::1] side_weight  # by row; its weight there, the absolute change of loss
    cdef int32_t[::1] rows, caring, scratch
    cdef int32_t[::1] leaf, other_leaf  # by row: where it is, and where the other side leads
    cdef float64_t[::1] values
    cdef float64_t[::1] regret  # by row: how much a change of sides would add to the loss
    cdef uint8_t[::1] is_left  # by index in the node
    # The tree. Node i has room for the terms first[i]:first[i + 1] and uses n_terms[i] of them.
    cdef int32_t[::1] left, right, feature
    cdef const int64_t[::1] first
    cdef int64_t[::1] n_terms
    cdef float64_t[::1] threshold, weight, mean, spread
    cdef float64_t[:, ::1] leaf_size  # rows, count and weight
    cdef const float64_t[::1] prediction  # of constant leaves; a class is given by its label
    cdef const float64_t[:, ::1] known_losses  # of leaves with terms, by leaf and row
    cdef uint64_t seed

    def __init__(
        self, Context context, make_direction, Criterion judge, Targets truth, rows,
        float64_t min_count_leaf, float64_t min_weight_leaf,
    ):
        cdef intp_t n_rows = truth.weight.shape[0]
        self.criterion, self.judge, self.monitor = context.criterion, judge, context.monitor
        self.truth, self.rows = truth, rows
        self.min_count_leaf, self.min_weight_leaf = min_count_leaf, min_weight_leaf
        self.better_side, self.side_weight = np.zeros(n_rows, np.int32), np.zeros(n_rows)
        weights = map(np.asarray, (self.side_weight, truth.evidence, truth.count))
        sides = Targets(*weights, label=self.better_side)
        self.node = context.criterion.new_node(sides, context.max_rows)
        self.search = SplitSearch(context, make_direction)
        self.screening, self.best = self.search.screening, self.search.best
        self.projector = Projector(context.features.raw)
        self.row_cost = context.features.raw.row_cost
        self.caring, self.scratch = np.empty((2, context.max_rows), np.int32)
        self.leaf, self.other_leaf = np.empty((2, n_rows), np.int32)
        self.regret = np.empty(n_rows)
        self.values = np.empty(context.max_rows)
        self.is_left = np.empty(context.max_rows, np.uint8)

    def refine(self, splits, terms, prediction, known_losses, uint64_t seed):
        """Refit every split once, in place, and return the number of rows that changed sides.

        `splits` is (left, right, threshold, first, n_terms), and `terms` is (feature, weight, mean,
        spread).
        """
        self.left, self.right, self.threshold, self.first, self.n_terms = splits
        self.feature, self.weight, self.mean, self.spread = terms
        self.prediction, self.known_losses, self.seed = prediction, known_losses, seed
        cdef intp_t n_nodes = self.left.shape[0], node, i, n, middle, n_moved = 0
        cdef int32_t[::1] start = np.zeros(n_nodes, np.int32), end = np.zeros(n_nodes, np.int32)
        cdef int32_t* part
        self.leaf_size = np.zeros((n_nodes, 3))
        end[0] = self.rows.shape[0]
        with nogil:
            for node in range(n_nodes):
                part, n = &self.rows[0] + start[node], end[node] - start[node]
                if self.left[node] == LEAF:
                    for i in range(n):
                        self.leaf[part[i]] = node
                        self._add_to_leaf(part[i], node, 1)
                    continue
                self.projector.project(self._plane(node), part, n, &self.values[0])
                middle = start[node] + partition(
                    part, n, &self.values[0], self.threshold[node], &self.scratch[0]
                )
                start[self.left[node]], end[self.left[node]] = start[node], middle
                start[self.right[node]], end[self.right[node]] = middle, end[node]
                self.monitor.tick(20 * n)
            for node in range(n_nodes - 1, -1, -1):
                if self.left[node] != LEAF and end[node] > start[node]:
                    n_moved += self._refit(node, self.rows[start[node]:end[node]])
        return n_moved

    cdef inline Plane _plane(self, intp_t node) noexcept nogil:
        cdef intp_t first = self.first[node]
        return Plane(
            self.n_terms[node], &self.feature[first], &self.weight[first], self.threshold[node]
        )

    cdef inline void _add_to_leaf(self, intp_t row, intp_t leaf, float64_t sign) noexcept nogil:
        self.leaf_size[leaf, 0] += sign
        self.leaf_size[leaf, 1] += sign * self.truth.count[row]
        self.leaf_size[leaf, 2] += sign * self.truth.weight[row]

    cdef inline bint _is_too_small(self, intp_t leaf) noexcept nogil:
        return self.leaf_size[leaf, 0] > 0 and (
            0 < self.min_count_leaf > self.leaf_size[leaf, 1]
            or 0 < self.min_weight_leaf > self.leaf_size[leaf, 2]
        )

    cdef intp_t _descend(self, intp_t node, int32_t row) noexcept nogil:
        cdef float64_t value
        while self.left[node] != LEAF:
            self.projector.project(self._plane(node), &row, 1, &value)
            node = self.left[node] if goes_left(value, self.threshold[node]) else self.right[node]
        return node

    cdef float64_t _loss(self, intp_t leaf, int32_t row) noexcept nogil:
        if self.known_losses is not None:
            return self.known_losses[leaf, row]
        cdef float64_t loss = self.judge.loss(self.truth.value[row], self.prediction[leaf])
        return self.truth.weight[row] * loss

    cdef intp_t _load_caring(self, intp_t node, const int32_t[::1] rows) except -1 nogil:
        """Load the rows whose loss depends on this split, and return their number.

        Class 0 are those that are better off on the left. Returns 0 unless both classes occur.
        """
        cdef intp_t i, row, n_left = 0, n_right = 0, n = rows.shape[0]
        cdef float64_t here, there
        self.projector.project(self._plane(node), &rows[0], n, &self.values[0])
        for i in range(n):
            row = rows[i]
            self.is_left[i] = goes_left(self.values[i], self.threshold[node])
            self.other_leaf[row] = self._descend(
                self.right[node] if self.is_left[i] else self.left[node], row
            )
            here, there = self._loss(self.leaf[row], row), self._loss(self.other_leaf[row], row)
            self.regret[row] = there - here
            self.monitor.tick(200 + 4 * self.row_cost)
            if not fabs(there - here) > TIE * (here + there):
                continue
            self.side_weight[row] = fabs(there - here)
            self.better_side[row] = self.is_left[i] != (there > here)
            if self.better_side[row]:
                self.scratch[n_right] = row
                n_right += 1
            else:
                self.caring[n_left] = row
                n_left += 1
        if n_left == 0 or n_right == 0:
            return 0
        for i in range(n_right):
            self.caring[n_left + i] = self.scratch[i]
        self.criterion.load(self.node, self.caring[:n_left + n_right], mix(self.seed, node))
        return n_left + n_right

    cdef intp_t _refit(self, intp_t node, const int32_t[::1] rows) except -1 nogil:
        """Replace a node's split if the new one is no worse, and return how many rows moved."""
        cdef intp_t i, t, row, n_moving = 0, n = rows.shape[0]
        cdef float64_t change = 0, change_if_swapped = 0
        cdef bint swap, is_allowed = True
        cdef Plane plane
        cdef SplitTerm term
        if not self._load_caring(node, rows) or not self.search.find(self.node, False, False):
            return 0
        plane = self.best.plane
        if plane.n_terms > self.first[node + 1] - self.first[node]:
            return 0
        self.projector.project(plane, &rows[0], n, &self.values[0])
        for i in range(n):
            if goes_left(self.values[i], plane.threshold) != self.is_left[i]:
                change += self.regret[rows[i]]
            else:
                change_if_swapped += self.regret[rows[i]]
        swap = change_if_swapped < change
        if min(change, change_if_swapped) > ROUNDING * self.node.total_weight:
            return 0

        for i in range(n):
            if (goes_left(self.values[i], plane.threshold) != self.is_left[i]) != swap:
                row = self.scratch[n_moving] = rows[i]
                n_moving += 1
                self._move(row)
        for i in range(n_moving):
            row = self.scratch[i]
            if self._is_too_small(self.leaf[row]) or self._is_too_small(self.other_leaf[row]):
                is_allowed = False
        if not is_allowed:
            for i in range(n_moving):
                self._move(self.scratch[i])
            return 0

        if swap:
            self.left[node], self.right[node] = self.right[node], self.left[node]
        self.threshold[node], self.n_terms[node] = plane.threshold, plane.n_terms
        for t in range(plane.n_terms):
            term, i = self.screening.term(plane.feature[t], plane.weight[t]), self.first[node] + t
            self.feature[i], self.weight[i] = term.feature, term.weight
            self.mean[i], self.spread[i] = term.mean, term.spread
        return n_moving

    cdef inline void _move(self, intp_t row) noexcept nogil:
        """Send a row to its other leaf. Doing it again undoes it."""
        self._add_to_leaf(row, self.leaf[row], -1)
        self.leaf[row], self.other_leaf[row] = self.other_leaf[row], self.leaf[row]
        self._add_to_leaf(row, self.leaf[row], 1)
