"""Passes over the nodes of a tree in which children follow their parent."""


def preorder(const int32_t[:] left, const int32_t[:] right, int32_t root):
    """The nodes that can be reached from `root`, each before its left and its right subtree."""
    result = np.empty(left.shape[0], np.int32)
    cdef int32_t[::1] order = result, stack = np.full(left.shape[0] + 1, root, np.int32)
    cdef intp_t node, n = 0, height = 1
    with nogil:
        while height:
            height -= 1
            node = order[n] = stack[height]
            n += 1
            if left[node] != LEAF:
                stack[height], stack[height + 1] = right[node], left[node]
                height += 2
    return result[:n]


def depths(const int32_t[::1] left, const int32_t[::1] right):
    result = np.zeros(left.shape[0], np.int32)
    cdef int32_t[::1] depth = result
    cdef intp_t node
    with nogil:
        for node in range(left.shape[0]):
            if left[node] != LEAF:
                depth[left[node]] = depth[right[node]] = depth[node] + 1
    return result


def add_up(const int32_t[::1] left, const int32_t[::1] right, float64_t[:, ::1] sums):
    """Add to each node's row of `sums` those of all the nodes below it."""
    cdef intp_t node, k
    with nogil:
        for node in range(left.shape[0] - 1, -1, -1):
            if left[node] != LEAF:
                for k in range(sums.shape[1]):
                    sums[node, k] += sums[left[node], k] + sums[right[node], k]


def add_up_sparse(
    const int32_t[::1] left, const int32_t[::1] right, const int64_t[::1] start,
    const int32_t[::1] column, const float64_t[::1] weight, intp_t capacity,
):
    """`add_up` for compressed rows, which only the leaves have. Their columns rise.

    Returns the new starts, columns and weights. They must fit in `capacity` entries.
    """
    cdef intp_t n_nodes = left.shape[0], node, a, b, end_a, end_b, n, first = capacity
    arrays = np.empty(n_nodes + 1, np.int64), np.empty(capacity, np.int32), np.empty(capacity)
    cdef int64_t[::1] new_start = arrays[0]
    cdef int32_t[::1] columns = arrays[1]
    cdef float64_t[::1] weights = arrays[2]
    new_start[n_nodes] = capacity
    with nogil:
        for node in range(n_nodes - 1, -1, -1):  # filled from the end, and so merged backwards
            for n in range(start[node + 1] - 1, start[node] - 1, -1):
                first -= 1
                columns[first], weights[first] = column[n], weight[n]
            a = b = end_a = end_b = 0
            if left[node] != LEAF:
                a, end_a = new_start[left[node] + 1] - 1, new_start[left[node]] - 1
                b, end_b = new_start[right[node] + 1] - 1, new_start[right[node]] - 1
            while a > end_a or b > end_b:
                first -= 1
                columns[first] = columns[a] if a > end_a else -1
                columns[first] = max(columns[first], columns[b] if b > end_b else -1)
                weights[first] = 0
                if a > end_a and columns[a] == columns[first]:
                    weights[first], a = weights[a], a - 1
                if b > end_b and columns[b] == columns[first]:
                    weights[first], b = weights[first] + weights[b], b - 1
            new_start[node] = first
    return arrays[0] - first, arrays[1][first:].copy(), arrays[2][first:].copy()


def paths(const int32_t[::1] parent, const int32_t[::1] leaf, const int64_t[::1] start):
    """The nodes from the root to each leaf, in compressed rows that begin at `start`."""
    result = np.empty(start[leaf.shape[0]], np.int32)
    cdef int32_t[::1] nodes = result
    cdef intp_t i, index, node
    with nogil:
        for i in range(leaf.shape[0]):
            node = leaf[i]
            for index in range(start[i + 1] - 1, start[i] - 1, -1):
                nodes[index] = node
                node = parent[node]
    return result
