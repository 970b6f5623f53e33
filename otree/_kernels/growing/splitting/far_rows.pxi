"""Rows far from a node's median. Under absolute error, signs alone would hide a small segment."""

cdef float64_t OUTLIER_GAP = constants.OUTLIER_GAP


@cython.final
cdef class FarRows:
    """Turns the search for a split from the signs of the residuals to a flag on the far rows.

    A flag is as robust as a sign: scattered wild targets count once each, whatever their size.
    """

    cdef SplitRecord split  # the best that any flag has given
    cdef bint is_inherited  # whether it cuts an ancestor's sum again
    cdef float64_t limit  # a row is far if its absolute residual exceeds this
    cdef float64_t ordinary_error  # of the other rows
    cdef float64_t entropy  # of the last flag, in nats

    def __init__(self, Context context):
        self.split = SplitRecord(context.features.raw.n_features)

    cdef void start(self, Node node) noexcept nogil:
        """Clear `split`, and set `limit` at a few times the mean error of the rows within it."""
        cdef intp_t i
        cdef float64_t miss, weight, limit = OUTLIER_GAP * node.error / node.total_weight
        self.split.clear()
        self.limit = INFINITY
        while limit < self.limit / 2:
            self.limit, self.ordinary_error, weight = limit, 0, 0
            for i in range(node.n):
                miss = fabs(node.targets.value[node.rows[i]] - node.prediction)
                if miss <= limit:
                    self.ordinary_error += node.weight[i] * miss
                    weight += node.weight[i]
            limit = OUTLIER_GAP * self.ordinary_error / weight

    cdef inline bint _is_far(self, Node node, intp_t i, int side) noexcept nogil:
        return side * (node.targets.value[node.rows[i]] - node.prediction) > self.limit

    cdef bint flag(self, Node node, int side) noexcept nogil:
        """Make the masses those of a flag on the far rows above (side 1) or below (-1) the median.

        Their squares add up to these rows' error. If that is small beside the ordinary rows',
        return False and leave the node as it is.
        """
        cdef intp_t i
        cdef float64_t share = 0, error = 0, scale
        for i in range(node.n):
            if self._is_far(node, i, side):
                share += node.weight[i] / node.total_weight
                error += node.weight[i] * fabs(node.targets.value[node.rows[i]] - node.prediction)
        if not exceeds(error, IDLE_COST * self.ordinary_error):
            return False
        scale = side * sqrt(error / (node.total_weight * share * (1 - share)))
        node.totals[0] = 0
        for i in range(node.n):
            node.mass[i] = node.weight[i] * (self._is_far(node, i, side) - share) * scale
            node.totals[0] += node.mass[i]
        node.cost = node.norm[0] = error
        node.nat = 2 * error / node.evidence
        self.entropy = -node.evidence * (xlogx(share) + xlogx(1 - share))
        return True

    cdef float64_t nats(
        self, Node node, int side, const float64_t[::1] projection, float64_t threshold
    ) noexcept nogil:
        """The log likelihood of the flag that a cut gains. Squares overrate a rare flag's gain."""
        cdef intp_t i
        cdef float64_t rows[4]  # on the right and on the left: ordinary, then far
        cdef float64_t total = xlogx(node.evidence)
        memset(rows, 0, sizeof(rows))
        for i in range(node.n):
            rows[2 * goes_left(projection[i], threshold) + self._is_far(node, i, side)] += (
                node.targets.evidence[node.rows[i]]
            )
        for i in range(2):
            total += xlogx(rows[i]) + xlogx(rows[i + 2])
            total -= xlogx(rows[i] + rows[i + 2]) + xlogx(rows[2 * i] + rows[2 * i + 1])
        return total
