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
cdef class Batch:
    """The working memory of one call, for as many rows as stay in the cache."""

    cdef Projector projector
    cdef intp_t size
    cdef float64_t* projection
    cdef int32_t* order  # the rows, and as many again to partition them in
    cdef Visit* stack

    def __cinit__(self, Table table, intp_t n_rows):
        self.projector = Projector(table)
        self.size = min(n_rows, max(BATCH_NUMBERS // table.row_cost, 512), 8192)
        self.projection = <float64_t*>malloc((self.size + 1) * sizeof(float64_t))
        self.order = <int32_t*>malloc(2 * (self.size + 1) * sizeof(int32_t))
        self.stack = <Visit*>malloc((self.size + 1) * sizeof(Visit))
        if self.projection == NULL or self.order == NULL or self.stack == NULL:
            raise MemoryError()

    def __dealloc__(self):
        free(self.projection)
        free(self.order)
        free(self.stack)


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
        cdef Batch batch = Batch(table, rows.shape[0])
        cdef float64_t* gaps = NULL if gap is None else &gap[0, 0]
        cdef intp_t first = 0, size
        with nogil:
            while first < rows.shape[0]:
                size = self._hold(table, rows, first, batch)
                monitor.tick(self._route_batch(batch, 0, &rows[first], size, leaf, gaps))
                first += size
            table.hold(rows[:0])

    def add_leaves(
        self, Table table, const int32_t[::1] rows, const int32_t[::1] roots,
        const float64_t[:, ::1] value, float64_t[:, ::1] total, Monitor monitor,
    ):
        """For the tree below each root in turn, add the value of `rows[i]`'s leaf to `total[i]`."""
        cdef Batch batch = Batch(table, rows.shape[0])
        cdef int32_t[::1] leaf = np.empty(table.n_rows, np.int32)
        cdef intp_t first = 0, size, tree, i, k
        with nogil:
            while first < rows.shape[0]:
                size = self._hold(table, rows, first, batch)
                for tree in range(roots.shape[0]):
                    monitor.tick(
                        self._route_batch(batch, roots[tree], &rows[first], size, leaf, NULL)
                    )
                    for k in range(value.shape[1]):
                        for i in range(first, first + size):
                            total[i, k] += value[leaf[rows[i]], k]
                first += size
            table.hold(rows[:0])

    cdef intp_t _hold(
        self, Table table, const int32_t[::1] rows, intp_t first, Batch batch
    ) except -1 nogil:
        """Return the size of the batch that begins here, and copy its rows if that pays."""
        cdef intp_t size = min(batch.size, rows.shape[0] - first)
        if self.planes.feature.shape[0] > TERMS_TO_HOLD * table.n_numeric:
            table.hold(rows[first:first + size])
        return size

    cdef intp_t _route_batch(
        self, Batch batch, int32_t root, const int32_t* rows, intp_t size, int32_t[::1] leaf,
        float64_t* gaps,
    ) noexcept nogil:
        """Return the work done. The stack holds disjoint, non-empty slices of the batch."""
        cdef intp_t height = 1, i, n, middle, work = 0
        cdef float64_t below, above
        cdef Visit visit
        cdef Plane plane
        cdef Visit* stack = batch.stack
        cdef int32_t* order = batch.order
        cdef float64_t* projection = batch.projection
        memcpy(order, rows, size * sizeof(int32_t))
        stack[0] = Visit(root, 0, size)
        while height:
            height -= 1
            visit = stack[height]
            if self.left[visit.node] == LEAF:
                for i in range(visit.start, visit.end):
                    leaf[order[i]] = visit.node
                continue
            plane, n = self.planes.of(visit.node), visit.end - visit.start
            batch.projector.project(plane, order + visit.start, n, projection)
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
