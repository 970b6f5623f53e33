"""Several numeric outputs under one loss."""


@cython.final
cdef class SeveralValues(Quadratic):
    """The cost adds each output's loss times its `factor`. `values` is outputs by rows.

    A split saves of each output's loss the share of its residuals' squares that it explains. That
    is exact for squared error. The outputs count as `n_effective` independent ones.
    """

    cdef Criterion loss_of_one
    cdef const float64_t[:, ::1] values
    cdef const float64_t[::1] factor
    cdef float64_t n_effective
    cdef Node one  # the node's rows with one output
    cdef int32_t[::1] item_rows

    def __init__(self, Criterion loss_of_one, values, factor, float64_t n_effective):
        Criterion.__init__(self, len(values))
        self.has_classes = self.mass_is_weight = False
        self.loss_of_one, self.values = loss_of_one, values
        self.factor, self.n_effective = factor, n_effective

    cdef intp_t count_items(self, intp_t n_rows):
        return n_rows * self.max_classes

    cdef Node new_node(self, Targets targets, intp_t capacity):
        cdef Node node = Criterion.new_node(self, targets, capacity)
        weights = map(np.asarray, (targets.weight, targets.evidence, targets.count))
        own = Targets(*weights, value=self.values[0])
        self.one = self.loss_of_one.new_node(own, capacity // self.max_classes)
        self.item_rows, node.source = np.empty((2, capacity), np.int32)
        return node

    cdef void load(self, Node node, const int32_t[::1] rows, uint64_t seed) noexcept nogil:
        cdef intp_t i, output, k = 0, n = rows.shape[0], at
        cdef float64_t cost, scale
        node.take(rows, seed)
        self.one.take(rows, seed)
        node.cost = 0
        for output in range(self.max_classes):
            self.one.targets.value = self.values[output]
            self.loss_of_one.describe(self.one)
            cost = self.one.cost * self.factor[output]
            if self.one.is_pure or not (cost > 0 and self.one.norm[0] > 0):
                continue
            scale, at = sqrt(cost) / sqrt(self.one.norm[0]), k * n
            for i in range(n):
                self.item_rows[at + i], node.source[at + i], node.label[at + i] = rows[i], i, k
                node.mass[at + i] = self.one.mass[i] * scale
                node.weight[at + i] = 0 if k else self.one.weight[i]
                node.count[at + i] = 0 if k else self.one.count[i]
            node.class_start[k], node.totals[k] = at, self.one.totals[0] * scale
            node.cost += cost
            k += 1
        node.n, node.n_classes, node.is_pure = k * n, k, k == 0
        node.class_start[k], node.rows = node.n, self.item_rows[:node.n]
        for i in range(k):
            node.norm[i], node.class_evidence[i] = node.cost, 0
        node.error, node.prediction = node.cost, 0
        node.nat = 2 * node.cost / node.evidence / min(self.n_effective, max(k, 1))

    cdef void score_alone(self, Sample sample, float64_t[::1] scores) noexcept nogil:
        """An item does not know its row's weight, so there is no bound."""
        scores[:sample.n] = INFINITY
