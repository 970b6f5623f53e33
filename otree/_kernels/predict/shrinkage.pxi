"""Predictions that are shrunk towards those of the parent node.

Stored models compute their probabilities here when they are loaded, so the formulas are fixed.
"""


def shrink_shares(
    const int32_t[::1] parent, const float64_t[:, ::1] counts, const float64_t[::1] evidence,
    const float64_t[::1] from_parent, const float64_t[::1] pseudo_count,
):
    """The class probabilities of each node, as `Shrinkage` defines them.

    The pseudo-count is spread evenly over the classes that the root has. Of classes that are tied
    but for rounding, the first is left the most probable.
    """
    cdef intp_t n_nodes = counts.shape[0], n_classes = counts.shape[1], node, k, major
    result = np.empty((n_nodes, n_classes))
    cdef float64_t[:, ::1] out = result
    cdef float64_t total, own, even, inherited, n_seen = 0
    with nogil:
        for k in range(n_classes):
            n_seen += counts[0, k] > 0
        for node in range(n_nodes):
            total, major, inherited = 0, 0, from_parent[node] if node else 0
            for k in range(n_classes):
                total += counts[node, k]
            even = (1 - inherited) * pseudo_count[node] / (evidence[node] + pseudo_count[node])
            own = (1 - inherited - even) / total
            for k in range(n_classes):
                out[node, k] = own * counts[node, k] + (counts[0, k] > 0) * even / n_seen
                if node:
                    out[node, k] += inherited * out[parent[node], k]
                if exceeds(out[node, k], out[node, major]):
                    major = k
            for k in range(major + 1, n_classes):
                out[node, k] = min(out[node, k], out[node, major])
    return result


def shrink_indicators(tree, shrinkage, const int32_t[::1] nodes):
    """The probability of each indicator column in these nodes of a tree with several outputs.

    The pseudo-count has the root's rates. Only the counts on a node's path are read, so the work
    does not grow with the number of labels that the path lacks.
    """
    counts = tree.indicators
    cdef const int64_t[::1] start = counts.start
    cdef const int32_t[::1] column = counts.column, parent = tree.parent
    cdef const float64_t[::1] weight = counts.weight, total = tree.weighted_n_node_samples
    cdef const float64_t[::1] evidence = tree.evidence, from_parent = shrinkage.from_parent
    cdef const float64_t[::1] pseudo_count = shrinkage.pseudo_count
    result = np.zeros((nodes.shape[0], tree.width))
    cdef float64_t[:, ::1] out = result
    cdef intp_t i, node, entry
    cdef float64_t passed, own, for_root
    with nogil:
        for i in range(nodes.shape[0]):
            node, passed, for_root = nodes[i], 1, 0
            while node:
                own = passed * (1 - from_parent[node]) / (evidence[node] + pseudo_count[node])
                for_root += own * pseudo_count[node]
                own *= evidence[node] / total[node]
                for entry in range(start[node], start[node + 1]):
                    out[i, column[entry]] += own * weight[entry]
                node, passed = parent[node], passed * from_parent[node]
            for entry in range(start[1]):
                own = out[i, column[entry]] + (passed + for_root) * (weight[entry] / total[0])
                out[i, column[entry]] = min(own, 1)
    return result


def shrink_means(const int32_t[::1] parent, const float64_t[:] mean, const float64_t[:] error):
    """Move each mean towards its parent's result, by error^2 / (error^2 + distance^2) of the way.

    No mean moves by more than half its `error`, so a node far from its parent keeps its value.
    """
    result = np.array(mean)
    cdef float64_t[::1] out = result
    cdef float64_t distance
    cdef intp_t node
    with nogil:
        for node in range(1, mean.shape[0]):
            distance = out[parent[node]] - mean[node]
            if error[node] > 0:
                out[node] += distance / (1 + (distance / error[node]) ** 2)
    return result
