"""Rows on their way down a fitted tree."""

cdef intp_t BATCH_NUMBERS = 100_000  # a batch of rows should stay in the second-level cache
cdef intp_t TERMS_TO_HOLD = 32  # with more terms per column, it pays to copy a batch's rows


cdef struct Visit:
    int32_t node, start, end


@cython.final
cdef class Planes:
    """A weighted sum and a constant for each node, in compressed rows."""

    cdef const int64_t[::1] start
    cdef const int32_t[::1] feature
    cdef const float64_t[::1] weight, threshold

    def __init__(self, start, feature, weight, threshold):
        self.start, self.feature, self.weight, self.threshold = start, feature, weight, threshold

    cdef inline Plane of(self, intp_t node) noexcept nogil:
        cdef intp_t first = self.start[node], n = self.start[node + 1] - first
        if n == 0:
            return Plane(0, NULL, NULL, self.threshold[node])
        return Plane(
            n, <int32_t*>&self.feature[first], <float64_t*>&self.weight[first], self.threshold[node]
        )


@cython.final
cdef class Router:
    """Sends batches of rows down together, so that each split is read once for many rows.

    It keeps no state between calls, so threads may share it, each with a `Table` of its own.
    """

    cdef const int32_t[::1] left, right
    cdef Planes planes

    def __init__(self, left, right, Planes planes):
        self.left, self.right, self.planes = left, right, planes

    def route(
        self, Table table, const int32_t[::1] rows, int32_t[::1] leaf, Monitor monitor,
        float64_t[:, ::1] gap=None,
    ):
        """Set `leaf[row]` for the given rows.

        `gap`, if given, has two numbers for each node: the nearest sums below and above its
        threshold. They are updated with those of these rows.
        """
        cdef intp_t n = rows.shape[0], first = 0, i, size
        cdef intp_t batch = min(n, max(BATCH_NUMBERS // table.row_cost, 512), 8192)
        cdef bint holds = self.planes.feature.shape[0] > TERMS_TO_HOLD * table.n_numeric
        cdef Projector projector = Projector(table)
        cdef float64_t* gaps = NULL if gap is None else &gap[0, 0]
        cdef float64_t* projection = <float64_t*>malloc((batch + 1) * sizeof(float64_t))
        cdef int32_t* order = <int32_t*>malloc(2 * (batch + 1) * sizeof(int32_t))
        cdef Visit* stack = <Visit*>malloc((batch + 1) * sizeof(Visit))
        try:
            if projection == NULL or order == NULL or stack == NULL:
                raise MemoryError()
            with nogil:
                while first < n:
                    size = min(batch, n - first)
                    for i in range(size):
                        order[i] = rows[first + i]
                    if holds:
                        table.hold(rows[first:first + size])
                    monitor.tick(
                        self._route_batch(projector, order, size, projection, stack, leaf, gaps)
                    )
                    first += size
                table.hold(rows[:0])
        finally:
            free(projection)
            free(order)
            free(stack)

    cdef intp_t _route_batch(
        self, Projector projector, int32_t* order, intp_t size, float64_t* projection,
        Visit* stack, int32_t[::1] leaf, float64_t* gaps,
    ) noexcept nogil:
        """Return the work done. The stack holds disjoint, non-empty slices of the batch."""
        cdef intp_t height = 1, i, n, middle, work = 0
        cdef float64_t below, above
        cdef Visit visit
        cdef Plane plane
        stack[0] = Visit(0, 0, size)
        while height:
            height -= 1
            visit = stack[height]
            if self.left[visit.node] == LEAF:
                for i in range(visit.start, visit.end):
                    leaf[order[i]] = visit.node
                continue
            plane, n = self.planes.of(visit.node), visit.end - visit.start
            projector.project(plane, order + visit.start, n, projection)
            if gaps != NULL:
                neighbours(projection, n, plane.threshold, &below, &above)
                gaps[2 * visit.node] = max(gaps[2 * visit.node], below)
                gaps[2 * visit.node + 1] = min(gaps[2 * visit.node + 1], above)
            middle = visit.start + partition(
                order + visit.start, n, projection, plane.threshold, order + size
            )
            if middle < visit.end:
                stack[height] = Visit(self.right[visit.node], middle, visit.end)
                height += 1
            if middle > visit.start:
                stack[height] = Visit(self.left[visit.node], visit.start, middle)
                height += 1
            work += n * (4 + plane.n_terms)
        return work


def evaluate(Planes planes, Table table, const int32_t[::1] rows, const int32_t[::1] node):
    """The weighted sum of `node[i]` for `rows[i]`, without the constant."""
    result = np.empty(rows.shape[0])
    cdef float64_t[::1] out = result
    cdef Projector projector = Projector(table)
    cdef intp_t first = 0, end
    with nogil:
        while first < rows.shape[0]:  # neighbours with the same node go together
            end = first + 1
            while end < rows.shape[0] and node[end] == node[first]:
                end += 1
            projector.project(planes.of(node[first]), &rows[first], end - first, &out[first])
            first = end
    return result


def add_leaf_values(
    const float64_t[:, ::1] value, const int32_t[::1] leaf, const int32_t[::1] rows,
    float64_t[:, ::1] total,
):
    """total[rows[i]] += value[leaf[i]]."""
    cdef intp_t i, k, row
    with nogil:
        for i in range(rows.shape[0]):
            row = rows[i]
            for k in range(value.shape[1]):
                total[row, k] += value[leaf[i], k]
