"""The terms of leaf models, evaluated on the rows of a table."""

cdef enum:
    RUN = 128  # rows that stay in the cache while every term reads them
    LEVELS_TO_SEARCH = 8  # fewer are quicker to try one by one


def term_at(int kind, float64_t x, float64_t low, float64_t high):
    """`term_value`, for Python."""
    return term_value(kind, x, low, high)


cdef class TermReader:
    """Reads the arrays of a `Terms`. Each thread needs its own, with its own `Table`."""

    cdef Table table
    cdef const int64_t[::1] start
    cdef const int8_t[::1] kind
    cdef const int32_t[::1] feature, output, condition
    cdef const float64_t[::1] low, high, weight
    cdef TermReader conditions
    # By term: where the stretch of one column's rising levels that begins there ends, or else 0.
    cdef int64_t[::1] levels_end

    def __init__(self, terms, Table table):
        cdef intp_t node
        self.table, self.start, self.kind = table, terms.start, terms.kind
        self.feature, self.output = terms.feature, terms.output
        self.low, self.high, self.weight = terms.low, terms.high, terms.weight
        self.condition = terms.condition
        if terms.conditions is not None:
            self.conditions = TermReader(terms.conditions, table)
        self.levels_end = np.zeros(self.kind.shape[0], np.int64)
        for node in range(self.start.shape[0] - 1 if table.n_categorical else 0):
            self._find_levels(self.start[node], self.start[node + 1])

    cdef void _find_levels(self, intp_t first, intp_t last) noexcept nogil:
        cdef intp_t end, limit
        while first < last:
            end = first + 1
            if self.kind[first] == INDICATOR and self.feature[first] >= self.table.n_numeric:
                limit = self.table.categorical_column(self.feature[first]) + 1
                limit = self.table.level_start[limit]
                while (
                    end < last and self.kind[end] == INDICATOR
                    and self.condition[end] == self.condition[first]
                    and self.feature[end - 1] <= self.feature[end] < limit
                ):
                    end += 1
            self.levels_end[first], first = end if end - first >= LEVELS_TO_SEARCH else 0, end

    cdef void _add_levels(
        self, intp_t first, const int32_t* rows, intp_t n, const bint* holds, intp_t n_scores,
        float64_t* scores,
    ) noexcept nogil:
        """Add the stretch of levels that begins at this term. `holds` may be NULL.

        Each row's own level is looked up, since all the others add zero.
        """
        cdef intp_t i, t, size, code, end = self.levels_end[first]
        cdef intp_t column = self.table.categorical_column(self.feature[first])
        for i in range(n):
            t, size, code = first, end - first, self.table.codes[rows[i], column]
            while size > 1:
                t += size // 2 if self.feature[t + size // 2 - 1] < code else 0
                size -= size // 2
            while t < end and self.feature[t] == code and (holds == NULL or holds[i]):
                scores[i * n_scores + (self.output[t] if n_scores > 1 else 0)] += self.weight[t]
                t += 1

    cdef void test(self, intp_t number, const int32_t* rows, intp_t n, bint* out) noexcept nogil:
        """Whether a condition holds, for a reader of conditions."""
        cdef float64_t total[RUN]
        cdef float64_t values[RUN]
        cdef intp_t i, t = self.start[number]
        for i in range(n):
            total[i] = 0
        while t < self.start[number + 1]:
            if self.levels_end[t]:
                self._add_levels(t, rows, n, NULL, 1, total)
            else:
                self.read(t, rows, n, values)
                for i in range(n):
                    total[i] += self.weight[t] * values[i]
            t = self.levels_end[t] or t + 1
        for i in range(n):
            out[i] = total[i] > 0.5

    cdef void read(self, intp_t t, const int32_t* rows, intp_t n, float64_t* out) noexcept nogil:
        cdef intp_t i
        cdef int kind = self.kind[t]
        cdef float64_t low = self.low[t], high = self.high[t]
        if kind != INTERCEPT:
            self.table.gather_run(self.feature[t], rows, n, out)
        for i in range(n):
            out[i] = term_value(kind, out[i], low, high)

    def values(self, const int64_t[::1] term, const int32_t[::1] rows):
        """The value of `term[i]` in `rows[i]`, before its weight."""
        result = np.zeros(rows.shape[0])
        cdef float64_t[::1] out = result
        cdef intp_t i
        cdef bint holds
        with nogil:
            for i in range(rows.shape[0]):
                holds = self.condition[term[i]] == ALWAYS
                if not holds:
                    self.conditions.test(self.condition[term[i]], &rows[i], 1, &holds)
                if holds:
                    self.read(term[i], &rows[i], 1, &out[i])
        return result

    def add_up(
        self, const int32_t[::1] parent, const int32_t[::1] rows, const int32_t[::1] node,
        intp_t n_scores, Monitor monitor,
    ):
        """The sums of the terms from the root down to `node[i]` in `rows[i]`, as rows by scores.

        Neighbours with the same node are taken together, so it pays to sort by node.
        """
        result = np.zeros((rows.shape[0], n_scores))
        cdef float64_t[:, ::1] scores = result
        cdef int32_t[::1] path = np.empty(parent.shape[0], np.int32)
        cdef float64_t[::1] values = np.zeros(RUN)
        cdef intp_t first = 0, n, depth, at, i, t, tested
        cdef bint holds[RUN]
        cdef const bint* gate
        with nogil:
            while first < rows.shape[0]:
                n, depth, at, tested = 1, 0, node[first], ALWAYS
                while n < min(RUN, rows.shape[0] - first) and node[first + n] == at:
                    n += 1
                while at != LEAF:
                    path[depth], depth, at = at, depth + 1, parent[at]
                for depth in range(depth - 1, -1, -1):
                    at = path[depth]
                    t = self.start[at]
                    while t < self.start[at + 1]:
                        if self.condition[t] != ALWAYS and self.condition[t] != tested:
                            tested = self.condition[t]
                            self.conditions.test(tested, &rows[first], n, holds)
                        gate = NULL if self.condition[t] == ALWAYS else &holds[0]
                        if self.levels_end[t]:
                            self._add_levels(t, &rows[first], n, gate, n_scores, &scores[first, 0])
                        else:
                            self.read(t, &rows[first], n, &values[0])
                            for i in range(0 if gate == NULL else n):
                                values[i] *= holds[i]
                            for i in range(n):
                                scores[first + i, self.output[t]] += self.weight[t] * values[i]
                        t = self.levels_end[t] or t + 1
                    monitor.tick(4 * n * (1 + self.start[at + 1] - self.start[at]))
                first += n
        return result
