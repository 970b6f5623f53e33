"""One split on many indicator columns of a sparse matrix, as on a subset of a column's levels."""


@cython.final
cdef class IndicatorGroups:
    """Proposes the split "any of these indicators is on".

    An ordinary split has about ten terms, so thousands of rare, useful indicators would need a long
    chain of splits. A group has all those whose rows' residuals have the same sign and gain more
    than the penalty for a term. It is offered only if they are more than a node has candidates.
    """

    cdef Table table
    cdef Shortlist shortlist
    cdef Monitor monitor
    cdef const int8_t[::1] sign
    cdef float64_t term_nats
    cdef intp_t n_to_beat
    cdef float64_t[:, ::1] sums  # by feature: the weight and the residuals of its rows
    cdef SplitRecord split
    cdef float64_t[::1] projection  # for the caller

    def __init__(self, Context context, Shortlist shortlist):
        self.table, self.shortlist, self.monitor = context.features.raw, shortlist, context.monitor
        self.sign, self.term_nats = context.sign, context.options.penalty.term
        self.n_to_beat = constants.MAX_CANDIDATES
        self.sums = np.zeros((self.table.n_numeric, 2))
        self.split = SplitRecord(self.table.n_numeric)
        self.projection = np.empty(context.max_rows)

    cdef int find(self, Node node) except -1 nogil:
        """Put the larger group in `split`, and return whether it is large enough.

        The target is the numeric one, or the class that the most promising feature favours.
        """
        cdef intp_t i, j, entry, row, side, target = 0
        cdef float64_t share, residual, variance = 0, lead = 0, excess
        cdef intp_t sizes[2]
        if self.shortlist.n_ranked < 2:
            return 0
        self.table.gather(self.shortlist.ranked[0], node.rows, self.projection)
        for j in range(node.n_classes if node.n_classes > 2 else 0):
            excess = 0
            for i in range(node.class_start[j], node.class_start[j + 1]):
                excess += self.projection[i] * node.mass[i] / node.totals[j]
            if exceeds(excess, lead):
                target, lead = j, excess
        share = node.totals[target] / node.total_weight
        for i in range(node.n):
            row = node.rows[i]
            residual = (node.label[i] == target) * node.mass[i] - share * node.weight[i]
            variance += residual * residual / node.weight[i] / node.evidence
            for entry in range(self.table.indptr[row], self.table.indptr[row + 1]):
                j = self.table.indices[entry]
                self.sums[j, 0] += node.weight[i] if self.table.data[entry] == 1 else NAN
                self.sums[j, 1] += residual
        sizes[0] = sizes[1] = 0
        for j in range(self.table.n_numeric):  # keep the residuals of those that could pay
            if (
                self.sums[j, 1] ** 2 > 2 * self.term_nats * variance * self.sums[j, 0]
                and self.shortlist.is_drawn(j) and not self.sign[j]
            ):
                sizes[self.sums[j, 1] > 0] += 1
            else:
                self.sums[j, 1] = 0
        side = sizes[1] > sizes[0]
        self.split.clear()
        self.split.plane.threshold = 0.5
        for j in range(self.table.n_numeric):
            if self.sums[j, 1] != 0 and (self.sums[j, 1] > 0) == side:
                self.split.append(j, 1)
            self.sums[j, 0] = self.sums[j, 1] = 0
        self.monitor.tick(node.n * self.table.row_cost + self.table.n_numeric)
        return sizes[side] > self.n_to_beat
