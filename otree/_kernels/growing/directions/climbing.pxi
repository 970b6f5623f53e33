"""The exact line search that CART's linear combinations and OC1 share."""


cdef class HillClimb(DirectSearch):
    """Improves `plane` by line searches, and keeps `values` and `gain` up to date.

    The direction of a search is `heading`, a change of the weights and the constant.
    """

    cdef Criterion criterion
    cdef Sorter sorter
    cdef float64_t gain  # of `plane`, whose high side is where `values` are positive
    cdef float64_t[::1] heading, rate  # a change of the plane, and what it does to the values
    cdef Sample crossings  # the rows, with negative weights if they leave the high side
    cdef float64_t[::1] high, scores

    def __init__(self, Context context, Moments moments):
        DirectSearch.__init__(self, context, moments)
        self.heading = np.zeros(moments.capacity + 1)
        self.criterion, self.sorter = context.criterion, self.scanner.sorter
        self.crossings = context.criterion.new_sample(context.max_rows)
        self.rate, self.scores = np.empty((2, context.max_rows))
        self.high = np.empty(context.max_classes)

    cdef int start_from_best_axis(self, Node node) except -1 nogil:
        """Set `plane` to the best cut on a single candidate."""
        cdef intp_t j, best = 0
        cdef float64_t gain, floor = -INFINITY
        for j in range(self.support.size):
            memcpy(&self.values[0], self.support.column(j), node.n * sizeof(float64_t))
            gain = self.gain_of_values(node, floor)
            if gain > -INFINITY:
                best, floor = j, gain
        memset(&self.plane[0], 0, (self.support.size + 1) * sizeof(float64_t))
        self.plane[best] = 1
        return self.settle(node)

    cdef int settle(self, Node node) except -1 nogil:
        """Give the plane weights of length 1 and its best constant, and set `values` and `gain`."""
        cdef intp_t i, size = self.support.size
        cdef float64_t length = sqrt(dot(&self.plane[0], &self.plane[0], size))
        for i in range(size):
            self.plane[i] /= length if length > 0 else 1
        self.plane[size] = 0
        self.support.project(self.plane, self.values)
        self.gain = self.gain_of_values(node, -INFINITY)
        if self.gain > -INFINITY:
            self.plane[size] = -self.scanner.threshold
            for i in range(node.n):
                self.values[i] += self.plane[size]
        return 0

    cdef void head_along(self, intp_t index, float64_t constant) noexcept nogil:
        """Set `heading` and `rate` to change one weight by 1 and the constant by `constant`."""
        cdef intp_t i
        cdef const float64_t* column = self.support.column(index)
        memset(&self.heading[0], 0, (self.support.size + 1) * sizeof(float64_t))
        self.heading[self.support.size] = constant
        self.heading[index] += 1
        for i in range(self.support.n_rows):
            self.rate[i] = column[i] + constant

    cdef float64_t best_step(self, Node node, float64_t* step) except? -1 nogil:
        """Find the best step along the heading and return its gain, or -inf if there is none.

        Each row changes sides at one step, so sorting those steps gives every split on the line.
        """
        cdef intp_t i, item, n = 0
        cdef float64_t* keys = &self.sorter.keys[0]
        cdef float64_t weight = 0, count = 0, sign, is_high, best = -INFINITY
        memset(&self.high[0], 0, node.n_classes * sizeof(float64_t))
        self.crossings.start_like(node)
        for i in range(node.n):  # start from a step of minus infinity
            sign = copysign(1, self.rate[i])
            if fabs(self.rate[i]) > TIE:
                keys[n], self.sorter.index[n] = -self.values[i] / self.rate[i], i
                n += 1
                is_high = 0.5 - sign / 2  # with no branch
            else:
                is_high = self.values[i] > 0
            self.high[node.label[i]] += is_high * node.mass[i]
            weight += is_high * node.weight[i]
            count += is_high * node.count[i]
            self.crossings.append(
                node.label[i], sign * node.weight[i], sign * node.mass[i], sign * node.count[i]
            )
        self.sorter.sort(0, n)
        self.criterion.score_cuts(
            self.crossings, self.sorter.index, n - 1, self.high, weight, self.scores
        )
        for i in range(n - 1):
            item = self.sorter.index[i]
            weight += self.crossings.weight[item]
            count += self.crossings.count[item]
            if (
                self.scores[i] > best + TIE * node.cost
                and keys[i + 1] - keys[i] > COARSE / 10 * (1 + fabs(keys[i]))
                and self.scanner.allows(node, weight, count)
            ):
                best, step[0] = self.scores[i], (keys[i] + keys[i + 1]) / 2
        self.monitor.tick(20 * node.n)
        return best - unsplit_purity(self.criterion, node)

    cdef void move(self, float64_t step, float64_t gain) noexcept nogil:
        """Take a step along `heading`, whose gain `best_step` has found."""
        axpy(step, &self.heading[0], self.support.size + 1, &self.plane[0])
        axpy(step, &self.rate[0], self.support.n_rows, &self.values[0])
        self.gain = gain
