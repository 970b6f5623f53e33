"""Predictions that are shrunk towards those of the parent node.

Stored models compute their probabilities here when they are loaded, so the formulas are fixed.
"""


def shrink_shares(
    const int32_t[::1] parent, const float64_t[:, ::1] counts, const float64_t[::1] evidence,
    shrinkage,
):
    """The class probabilities of each node, as `Shrinkage` defines them.

    Of classes that are tied but for rounding, the first is left the most probable.
    """
    cdef const float64_t[::1] from_parent = shrinkage.from_parent, step = shrinkage.step
    cdef const float64_t[::1] pseudo_count = shrinkage.pseudo_count, prior = shrinkage.prior
    cdef intp_t n_nodes = counts.shape[0], n_classes = counts.shape[1], node, k, major
    result = np.empty((n_nodes, n_classes))
    cdef float64_t[:, ::1] out = result
    cdef float64_t[::1] total = np.sum(counts, axis=1)
    cdef float64_t own, added, inherited, change, size, my_total, their_total
    cdef float64_t *shares
    cdef const float64_t *before
    cdef const float64_t *mine
    cdef const float64_t *theirs
    cdef intp_t above
    with nogil:
        for node in range(n_nodes):
            major, above, inherited = 0, parent[node], from_parent[node] if node else 0
            added = (1 - inherited) * pseudo_count[node] / (evidence[node] + pseudo_count[node])
            own = (1 - inherited - added) / total[node]
            shares, mine = &out[node, 0], &counts[node, 0]
            for k in range(n_classes):
                shares[k] = own * mine[k] + added * prior[k]
            if node:
                before, theirs, size = &out[above, 0], &counts[above, 0], step[node]
                my_total, their_total = total[node], total[above]
                for k in range(n_classes):
                    change = mine[k] / my_total - theirs[k] / their_total
                    shares[k] = clip(shares[k] + (inherited * before[k] + size * change), 0, 1)
            for k in range(n_classes):
                if exceeds(shares[k], shares[major]):
                    major = k
            for k in range(major + 1, n_classes):
                out[node, k] = min(out[node, k], out[node, major])
    return result


def shrink_indicators(tree, shrinkage, const int32_t[::1] nodes):
    """The probability of each indicator column in these nodes of a tree with several outputs.

    Only the counts on a node's path are read, so that work does not grow with the number of labels
    that the path lacks.
    """
    counts = tree.indicators
    cdef const int64_t[::1] start = counts.start
    cdef const int32_t[::1] column = counts.column, parent = tree.parent
    cdef const float64_t[::1] weight = counts.weight, total = tree.weighted_n_node_samples
    cdef const float64_t[::1] evidence = tree.evidence, from_parent = shrinkage.from_parent
    cdef const float64_t[::1] pseudo_count = shrinkage.pseudo_count, prior = shrinkage.prior
    cdef const float64_t[::1] step = shrinkage.step
    result = np.zeros((nodes.shape[0], tree.width))
    cdef float64_t[:, ::1] out = result
    cdef intp_t i, node, entry
    cdef float64_t passed, own, added, stepped
    with nogil:
        for i in range(nodes.shape[0]):
            node, passed, added, stepped = nodes[i], 1, 0, 0
            while node:
                own = passed * (1 - from_parent[node]) / (evidence[node] + pseudo_count[node])
                added += own * pseudo_count[node]
                own = (own * evidence[node] + (passed * step[node] - stepped)) / total[node]
                for entry in range(start[node], start[node + 1]):
                    out[i, column[entry]] += own * weight[entry]
                stepped = passed * step[node]
                node, passed = parent[node], passed * from_parent[node]
            for entry in range(start[1]):
                own = (passed - stepped) * (weight[entry] / total[0]) + added * prior[column[entry]]
                out[i, column[entry]] = clip(out[i, column[entry]] + own, 0, 1)
    return result


def take_steps(
    skeleton, const int64_t[::1] start, const int32_t[::1] column, const float64_t[::1] mean,
    const float64_t[::1] trust, const float64_t[::1] reach, float64_t low, float64_t high,
):
    """Predict from the root down. Return each node's step, and the prediction for each entry.

    `mean` is a CSR matrix by node, with rising columns, and a child has no column that its parent
    lacks. A child's prediction is its parent's, plus the step times the difference of their means.
    Siblings take the same step, so their weighted mean is their parent's prediction. The step is
    the `trust` of their split, but goes at most the share `reach` of the way to `low` or `high`.
    """
    cdef const int32_t[::1] left = skeleton.children_left, right = skeleton.children_right
    steps, result = np.zeros(left.shape[0]), np.array(mean)
    cdef float64_t[::1] step = steps, out = result
    cdef intp_t node, side, child, entry, own
    cdef float64_t size, room, change
    with nogil:
        for node in range(left.shape[0]):
            if left[node] == LEAF:
                continue
            size = trust[node]
            for side in range(2):
                child = right[node] if side else left[node]
                own = start[child]
                for entry in range(start[node], start[node + 1]):
                    change = -mean[entry]
                    if own < start[child + 1] and column[own] == column[entry]:
                        change, own = change + mean[own], own + 1
                    # A change that is only rounding must not block the step at a bound.
                    if fabs(change) > TIE * fabs(mean[entry]):
                        room = (high if change > 0 else low) - out[entry]
                        size = min(size, reach[node] * room / change)
            for side in range(2):
                child = right[node] if side else left[node]
                step[child], entry = size, start[node]
                for own in range(start[child], start[child + 1]):
                    while entry < start[node + 1] - 1 and column[entry] < column[own]:
                        entry += 1
                    # In this form, whole steps give a child exactly its own mean.
                    change = out[entry] - mean[entry] + (1 - size) * (mean[entry] - mean[own])
                    out[own] = clip(mean[own] + change, low, high)
    return steps, result
