"""Two close columns whose difference predicts the target, such as two timestamps."""

cdef enum:
    SKETCH_ROWS = 16
    SKETCH_SLACK = 4  # so few rows may overstate the variance of a difference by this factor

cdef float64_t CLOSE_SHARE = constants.CLOSE_SHARE
cdef float64_t COPY_SHARE = ROUNDING / 100  # moments cannot tell closer columns from copies
cdef float64_t NATS_FOR_A_TERM = constants.NATS_FOR_A_TERM


cdef inline float64_t chance_share(Node node) noexcept nogil:
    """The R^2 that a difference must beat: what chance gives two weights and a threshold.

    It is 1 in a node with too few rows to show that much.
    """
    cdef float64_t nats = log(max(node.evidence, 1)) + 3 * NATS_FOR_A_TERM
    return -expm1(-2 * nats / node.evidence) if 2 * nats < node.evidence else 1


@cython.final
cdef class ClosePairs:
    """Finds the pairs that the shortlist, forward selection and the ridge would each hide.

    Their difference is what a regression on one standardised feature leaves of the other. It must
    pass a strict test, so that near copies of a column do not cancel by chance.
    """

    def __init__(
        self, Context context, FeatureStatistics statistics, Shortlist shortlist, Moments moments
    ):
        self.table, self.monitor = context.features.cleaned, context.monitor
        self.statistics, self.shortlist, self.moments = statistics, shortlist, moments
        self.values = np.empty((2, context.max_rows))
        self.sketch = np.empty((self.table.n_numeric, SKETCH_ROWS))
        self.scatter = np.empty(self.table.n_numeric)
        self.sketched = np.empty(self.table.n_numeric, np.int32)
        self.found = np.empty(context.max_candidates, np.int32)

    cdef int link_candidates(self, Node node) except -1 nogil:
        """Set `partner` and `own_variance` in `moments`, whose correlations must be filled."""
        cdef intp_t i, j, best
        cdef float64_t chance = chance_share(node), most, explained, own
        cdef float64_t least = sqrt(1 - CLOSE_SHARE)
        cdef float64_t* correlation
        for j in range(1, self.moments.n_numeric if chance < 1 else 0):
            best, most, correlation = -1, chance, &self.moments.correlation[j, 0]
            for i in range(j):
                if fabs(correlation[i]) > least:
                    explained = self._explained(node, i, j)
                    if exceeds(explained, most):
                        best, most = i, explained
            if best < 0:
                continue
            own = self._test(node, self.moments.feature[best], self.moments.feature[j])
            if own:
                self.moments.link(best, j, own)
        return 0

    cdef int add_to_shortlist(self, Node node) except -1 nogil:
        """Bring in the pairs that the shortlist has left out, and return whether there were any.

        A few rows show which features may be close. Comparisons and tests are limited, so that
        all this costs no more than a scan of every column.
        """
        cdef intp_t a, b, first, second, n_found = 0
        cdef float64_t distance
        if not self.shortlist.is_cut or chance_share(node) == 1:
            return 0
        cdef intp_t n = self._draw_sketches(node), n_tests = n
        for a in range(n):
            for b in range(a + 1, a + <intp_t>min(n - a, node.evidence + COARSE)):
                distance = self.scatter[a] + self.scatter[b] - 2 * fabs(
                    dot(&self.sketch[a, 0], &self.sketch[b, 0], SKETCH_ROWS)
                )
                if distance > SKETCH_SLACK * CLOSE_SHARE * self.scatter[a]:
                    continue
                first, second = self.sketched[a], self.sketched[b]
                if self.shortlist.has(first) and self.shortlist.has(second):
                    continue
                n_tests -= 1
                if n_tests >= 0 and n_found + 2 <= self.shortlist.n_ranked // 2:
                    self.found[n_found], self.found[n_found + 1] = first, second
                    n_found += 2 * (self._test(node, first, second) > 0)
            self.monitor.tick(SKETCH_ROWS * min(n, node.n))
        self.shortlist.make_room_for(&self.found[0], n_found)
        return n_found > 0

    cdef float64_t _explained(self, Node node, intp_t i, intp_t j) noexcept nogil:
        """The R^2 of the difference of two candidates with the target, from their moments."""
        cdef intp_t k
        cdef float64_t slope = self.moments.correlation[i, j] / self.moments.correlation[i, i]
        cdef float64_t own = self.moments.correlation[j, j] - slope * self.moments.correlation[i, j]
        cdef float64_t covariance, total = 0
        for k in range(node.n_classes):
            covariance = self.moments.class_sums[k, j] - slope * self.moments.class_sums[k, i]
            total += covariance * covariance / node.norm[k]
        return total * node.total_weight / max(own, COPY_SHARE)

    cdef intp_t _draw_sketches(self, Node node) noexcept nogil:
        """Sketch the drawn numeric features that vary on a few rows, and return their number."""
        cdef intp_t r, feature, n_ties, n = 0
        cdef int32_t rows[SKETCH_ROWS]
        cdef float64_t mean, scale
        cdef float64_t* z
        for r in range(SKETCH_ROWS):
            rows[r] = node.rows[r * node.n_rows // SKETCH_ROWS]
        for feature in range(self.table.n_numeric):
            if not (self.statistics.variance[feature] > 0 and self.shortlist.is_drawn(feature)):
                continue
            z, scale = &self.sketch[n, 0], 1 / sqrt(self.statistics.variance[feature])
            self.table.gather_run(feature, rows, SKETCH_ROWS, z)
            mean, n_ties = 0, 0
            for r in range(SKETCH_ROWS):
                mean += z[r] / SKETCH_ROWS
                n_ties += z[r] == z[(r + 1) % SKETCH_ROWS]
            if n_ties < SKETCH_ROWS // 2:  # sketches of mostly one value would match by chance
                for r in range(SKETCH_ROWS):
                    z[r] = (z[r] - mean) * scale
                self.sketched[n], self.scatter[n] = feature, dot(z, z, SKETCH_ROWS)
                n += 1
        return n

    cdef float64_t _test(self, Node node, intp_t first, intp_t second) except -1 nogil:
        """The variance of two features' difference, if they are close and it predicts. Else 0."""
        cdef intp_t i
        cdef float64_t* x = &self.values[0, 0]
        cdef float64_t* y = &self.values[1, 0]
        cdef float64_t x_mean = self.statistics.mean[first], y_mean = self.statistics.mean[second]
        cdef float64_t slope = 0, own = 0
        self.table.gather_run(first, &node.rows[0], node.n, x)
        self.table.gather_run(second, &node.rows[0], node.n, y)
        for i in range(node.n):
            x[i], y[i] = x[i] - x_mean, y[i] - y_mean
            slope += node.weight[i] * x[i] * y[i]
        slope /= node.total_weight * self.statistics.variance[first]
        for i in range(node.n):
            y[i] -= slope * x[i]
            own += node.weight[i] * y[i] * y[i]
        own /= node.total_weight * self.statistics.variance[second]
        self.monitor.tick(10 * node.n)
        return own if COPY_SHARE < own < CLOSE_SHARE and self._predicts(node, y) else 0

    cdef bint _predicts(self, Node node, const float64_t* difference) noexcept nogil:
        """Whether a centred difference goes with the residuals of some class, beyond chance.

        This is a score test with the sandwich variance, which a few large rows cannot pass.
        """
        cdef intp_t i, k
        cdef float64_t share, score, variance, squares = 0
        cdef float64_t* noise = &self.values[0, 0]
        for i in range(node.n):
            noise[i] = difference[i] * difference[i]
            if not node.is_unweighted:
                noise[i] /= node.targets.evidence[node.rows[i]]
            squares += node.weight[i] * node.weight[i] * noise[i]
        for k in range(node.n_classes):
            share = node.totals[k] / node.total_weight
            score, variance = 0, share * share * squares  # as if no item were of this class
            for i in range(node.class_start[k], node.class_start[k + 1]):
                score += node.mass[i] * difference[i]
                variance += node.mass[i] * (node.mass[i] - 2 * share * node.weight[i]) * noise[i]
            if exceeds(score * score, chance_share(node) * node.evidence * variance):
                return True
        return False
