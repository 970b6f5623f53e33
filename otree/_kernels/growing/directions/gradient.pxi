"""L-BFGS on the impurity of a soft split, in which a sigmoid shares each row between the sides."""

cdef intp_t MEMORY = constants.LBFGS_MEMORY


@cython.final
cdef class Gradient(SmoothFit):
    """The criterion gives the cost of the soft sides, so this serves every kind of target."""

    cdef Criterion criterion
    cdef float64_t[::1] shares  # by remembered step
    cdef float64_t[::1] high, low  # the mass of each class on the two sides
    cdef float64_t[:, ::1] moves, changes  # the last steps, and what they did to the gradient

    def __init__(
        self, Context context, Moments moments, float64_t regularization, intp_t max_iter,
        intp_t groupings,
    ):
        SmoothFit.__init__(self, context, moments, regularization, max_iter, groupings)
        self.criterion, self.shares = context.criterion, np.empty(MEMORY)
        self.high, self.low = np.empty((2, context.max_classes))
        self.moves, self.changes = np.empty((2, MEMORY, context.max_candidates + 1))

    cdef float64_t loss(self, Node node) noexcept nogil:
        cdef intp_t i, k
        cdef float64_t high_weight = ROUNDING * node.total_weight, low_weight = high_weight
        cdef float64_t up, high, low
        cdef SoftCost soft
        for k in range(node.n_classes):
            high = low = 0
            for i in range(node.class_start[k], node.class_start[k + 1]):
                up = 1 / (1 + exp(min(-self.margin[i], 500)))
                self.row_gradient[i] = up * (1 - up)
                high += node.mass[i] * up
                low += node.mass[i] * (1 - up)
                high_weight += node.weight[i] * up
                low_weight += node.weight[i] * (1 - up)
            self.high[k], self.low[k] = high, low
        soft = self.criterion.soft_cost(node, self.high, self.low, high_weight, low_weight)
        for i in range(node.n):
            self.row_gradient[i] *= soft.nats * (
                node.mass[i] * self.high[node.label[i]] + node.weight[i] * soft.by_weight
            )
        return soft.nats * soft.cost

    cdef int minimise(self, Node node) except -1 nogil:
        cdef intp_t _iteration, j, slot, n_pairs = 0, size = self.support.size + 1
        cdef float64_t value = self.evaluate(node, self.plane), before, secant_product
        self.differentiate()
        for _iteration in range(self.max_iter):
            self._quasi_newton_step(n_pairs)
            before, value = value, self.descend(node, value)
            if before - value <= CONVERGED * value:
                break
            for j in range(size):
                self.trial[j] = self.gradient[j]
            self.differentiate()
            secant_product = dot(&self.step[0], &self.gradient[0], size)
            secant_product -= dot(&self.step[0], &self.trial[0], size)
            if secant_product > TIE * (before - value):  # skip steps where the loss is concave
                slot = n_pairs % MEMORY
                for j in range(size):
                    self.moves[slot, j] = self.step[j]
                    self.changes[slot, j] = self.gradient[j] - self.trial[j]
                n_pairs += 1
        return 0

    cdef void _quasi_newton_step(self, intp_t n_pairs) noexcept nogil:
        """The two-loop recursion (Nocedal, 1980)."""
        cdef intp_t j, pair, size = self.support.size + 1, first = max(n_pairs - MEMORY, 0)
        cdef float64_t* share = &self.shares[0]
        cdef float64_t scale
        cdef float64_t* step = &self.step[0]
        cdef float64_t* move
        cdef float64_t* change
        for j in range(size):
            step[j] = -self.gradient[j]
        for pair in range(n_pairs - 1, first - 1, -1):
            move, change = &self.moves[pair % MEMORY, 0], &self.changes[pair % MEMORY, 0]
            share[pair % MEMORY] = dot(move, step, size) / dot(move, change, size)
            axpy(-share[pair % MEMORY], change, size, step)
        if n_pairs:
            pair = (n_pairs - 1) % MEMORY
            move, change = &self.moves[pair, 0], &self.changes[pair, 0]
            scale = dot(move, change, size) / dot(change, change, size)
        else:
            scale = 1 / sqrt(max(dot(step, step, size), 1))
        for j in range(size):
            step[j] *= scale
        for pair in range(first, n_pairs):
            move, change = &self.moves[pair % MEMORY, 0], &self.changes[pair % MEMORY, 0]
            scale = share[pair % MEMORY] - dot(change, step, size) / dot(move, change, size)
            axpy(scale, move, size, step)
