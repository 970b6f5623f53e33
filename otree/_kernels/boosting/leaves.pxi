"""The end of a round: each row's leaf, the leaves' sums, and the new scores."""

cdef enum:
    ADD_UP
    ADD_VALUES


@cython.final
cdef class Leaves(Job):
    """For the tree that the grower has just grown. The parts are those of its `Gradients`."""

    cdef NewtonGrower grower
    cdef Gradients gradients
    cdef readonly int32_t[::1] of_row
    cdef float64_t[:, :, ::1] sums
    cdef const float64_t[:, ::1] values

    def __init__(self, NewtonGrower grower):
        self.grower, self.gradients = grower, grower.gradients
        self.of_row = np.zeros(self.gradients.n_rows, np.int32)

    def add_up(self):
        """By leaf: the gradient and Hessian of each score in turn, and last the weight.

        The rows that were not sampled count too, so a value is less fitted to its split's noise.
        """
        shape = self.gradients.n_parts, self.grower.n_nodes, 2 * self.gradients.n_scores + 1
        self.sums = np.zeros(shape)
        with nogil:
            self.gradients.team.run(self, ADD_UP, self.gradients.n_parts)
        sums = np.add.reduce(self.sums.base)
        sums[:, :-1:2] /= self.gradients.options.gradient_scale
        sums[:, 1::2] /= self.gradients.options.hessian_scale
        return sums

    def add_values(self, const float64_t[:, ::1] values):
        """Add to each row's scores the values of its leaf."""
        self.values = values
        with nogil:
            self.gradients.team.run(self, ADD_VALUES, self.gradients.n_parts)

    cdef void run(self, int step, intp_t part) noexcept nogil:
        cdef Span own = part_of(Span(0, self.gradients.n_rows), part, self.gradients.n_parts)
        cdef intp_t k, row, n_scores = self.gradients.n_scores
        cdef const int32_t* leaf = &self.of_row[0]
        cdef const float* derivatives = &self.gradients.derivatives[0, 0]
        cdef const float64_t* weight = &self.gradients.weight[0]
        cdef const float64_t* values
        cdef float64_t* out
        cdef const NewtonNode* node
        if step == ADD_VALUES:
            values, out = &self.values[0, 0], &self.gradients.scores[0, 0]
            for k in range(n_scores):
                for row in range(own.start, own.end):
                    out[row * n_scores + k] += values[leaf[row] * n_scores + k]
            return
        for k in range(self.grower.n_nodes):
            node = &self.grower.nodes[k]
            if node.left == LEAF:
                self._mark(node.number, self.grower.rows.index_at(node.depth, 0), node.sampled, own)
                self._mark(node.number, self.grower.rows.index_at(node.depth, 0), node.others, own)
        cdef float64_t* sums = &self.sums[part, 0, 0]
        for row in range(own.start, own.end):
            out = sums + leaf[row] * (2 * n_scores + 1)
            for k in range(n_scores):
                out[2 * k] += derivatives[2 * (row * n_scores + k)]
                out[2 * k + 1] += derivatives[2 * (row * n_scores + k) + 1]
            out[2 * n_scores] += weight[row]

    cdef void _mark(self, int32_t leaf, const int32_t* index, Span held, Span own) noexcept nogil:
        """Note the leaf of those of its ascending rows that lie in this part."""
        cdef intp_t middle, at = held.start, end = held.end
        while at < end:
            middle = (at + end) // 2
            if index[middle] < own.start:
                at = middle + 1
            else:
                end = middle
        while at < held.end and index[at] < own.end:
            self.of_row[index[at]], at = leaf, at + 1
