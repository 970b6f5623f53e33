"""A node's linear trend. Linear leaves will fit it anyway, so splits should seek what it misses."""

cdef float64_t ROWS_FOR_A_SLOPE = constants.ROWS_FOR_A_SLOPE * 0.999  # so that just so many do


cdef struct LineSums:  # for a line through points (x, y)
    float64_t weight, count, x, xx, y, xy


cdef inline float64_t saved_by_a_line(LineSums s) noexcept nogil:
    """The squares of y that a line in x explains."""
    cdef float64_t scatter = s.xx - s.x * s.x / s.weight, product = s.xy - s.x * s.y / s.weight
    return s.y * s.y / s.weight + (product * product / scatter if scatter > TIE * s.xx else 0)


cdef inline void add_row(LineSums* sums, Node node, intp_t i, float64_t x) noexcept nogil:
    sums.weight += node.weight[i]
    sums.count += node.count[i]
    sums.x += node.weight[i] * x
    sums.xx += node.weight[i] * x * x
    sums.y += node.mass[i]
    sums.xy += node.mass[i] * x


@cython.final
cdef class LinearResiduals:
    """Turns the search for a split from a node's numeric targets to what a line leaves of them."""

    cdef Moments moments
    cdef Stepwise stepwise
    cdef Projector projector
    cdef Scanner scanner
    cdef Sorter sorter
    cdef Monitor monitor
    cdef int32_t[::1] feature
    cdef float64_t[::1] weight, fitted

    def __init__(self, Context context, Moments moments, Scanner scanner):
        self.moments, self.scanner, self.sorter = moments, scanner, scanner.sorter
        self.monitor = context.monitor
        self.stepwise = Stepwise(moments, context.options)
        self.projector = Projector(context.features.cleaned)
        self.feature = np.empty(moments.capacity, np.int32)
        self.weight = np.empty(moments.capacity)
        self.fitted = np.empty(context.max_rows)

    cdef int subtract_fit(self, Node node) except -1 nogil:
        """Replace the node's masses by those of the residuals. The moments stay as they were."""
        cdef intp_t i, j, n = 0
        cdef float64_t mean
        self.stepwise.fit_slopes(node.cost / node.total_weight, self.weight)
        for j in range(self.moments.size):
            if self.weight[j] != 0:
                self.feature[n] = self.moments.feature[j]
                self.weight[n] = self.weight[j] * self.moments.inverse_spread[j]
                n += 1
        self.projector.project(
            Plane(n, &self.feature[0], &self.weight[0], 0), &node.rows[0], node.n, &self.fitted[0]
        )
        for i in range(node.n - 1, -1, -1):
            self.fitted[i] -= self.fitted[0]
        mean = dot(&self.fitted[0], &node.weight[0], node.n) / node.total_weight
        node.cost = node.totals[0] = 0
        for i in range(node.n):
            node.mass[i] -= node.weight[i] * (self.fitted[i] - mean)
            node.totals[0] += node.mass[i]
            node.cost += node.mass[i] * node.mass[i] / node.weight[i]
        node.norm[0], node.nat = node.cost, 2 * node.cost / node.evidence
        return self.monitor.tick(node.n * (n + 4))

    cdef float64_t find_bend(
        self, Node node, const float64_t[::1] projection, float64_t min_gap, float64_t threshold
    ) except? -1 nogil:
        """The threshold, or one at which a line on each side fits the residuals clearly better.

        It was found as if the sides were flat, which finds a step but not a bend.
        """
        cdef intp_t i, best_index = -1, n = node.n
        cdef float64_t* keys = &self.sorter.keys[0]
        cdef float64_t gain, best = -INFINITY, own = INFINITY, middle, scale, least
        cdef LineSums left = LineSums(0, 0, 0, 0, 0, 0), total = left
        for i in range(n):
            keys[i], self.sorter.index[i] = projection[i], i
        self.sorter.sort(0, n)
        middle, scale = threshold / 2, 1 / (keys[n - 1] / 2 - keys[0] / 2)
        least = ROWS_FOR_A_SLOPE * node.total_weight / node.evidence
        for i in range(n):
            add_row(&total, node, i, (projection[i] / 2 - middle) * scale)
        for i in range(n - 1):
            add_row(&left, node, self.sorter.index[i], (keys[i] / 2 - middle) * scale)
            gain = saved_by_a_line(left) + saved_by_a_line(LineSums(
                total.weight - left.weight, 0, total.x - left.x, total.xx - left.xx,
                total.y - left.y, total.xy - left.xy,
            ))
            if goes_left(keys[i], threshold):
                own = gain
            if (
                gain > best + TIE * node.cost
                and keys[i + 1] - keys[i] > min_gap
                and min(left.weight, total.weight - left.weight) >= least
                and self.scanner.allows(node, left.weight, left.count)
            ):
                best, best_index = gain, i
        if best > own + 2 * NATS_FOR_A_TERM * node.nat:  # a slope for each side
            return between(keys[best_index], keys[best_index + 1])
        return threshold
