"""The costs and the subtrees by which a tree is pruned. Children follow their parent."""

from libc.math cimport INFINITY, expm1, log, sqrt
from libc.stdint cimport int8_t, int32_t, uint8_t

from statistics import NormalDist

import numpy as np

from otree._kernels.common cimport LEAF, TIE, float64_t, intp_t


def error_bounds(
    const float64_t[:] error, const float64_t[:] weight, const float64_t[:] evidence,
    float64_t confidence,
):
    """Quinlan's (1993) upper confidence bound on each node's errors, in units of weight.

    It is exact for no errors, and Wilson's with a continuity correction from one error on.
    """
    result = np.empty(error.shape[0])
    cdef float64_t[::1] out = result
    cdef float64_t z = -NormalDist().inv_cdf(confidence), log_confidence = log(confidence)
    cdef float64_t n, observed, e, bound, none
    cdef intp_t i
    with nogil:
        for i in range(error.shape[0]):
            n = bound = evidence[i]
            observed = error[i] / weight[i] * n
            e = max(observed, 1) + 0.5
            if e < n:
                bound = (e + z * z / 2 + z * sqrt(e * (1 - e / n) + z * z / 4)) / (1 + z * z / n)
            if observed < 1:
                none = -n * expm1(log_confidence / n)
                bound = none + observed * (bound - none)
            out[i] = bound / n * weight[i]
    return result


def cheapest_subtree(
    const int32_t[:] left, const int32_t[:] right,
    const float64_t[:] leaf_cost, const float64_t[:] split_cost,
):
    """The splits and the leaves of the subtree of least cost, as masks. A tie goes to the leaf."""
    result = np.zeros((2, left.shape[0]), np.uint8)
    cdef uint8_t[::1] is_split = result[0], is_leaf = result[1]
    cdef float64_t[::1] cost = np.array(leaf_cost)
    cdef float64_t below
    cdef intp_t node
    with nogil:
        for node in range(left.shape[0] - 1, -1, -1):
            if left[node] != LEAF:
                below = split_cost[node] + cost[left[node]] + cost[right[node]]
                if below < cost[node] * (1 - TIE):
                    is_split[node], cost[node] = True, below
        is_leaf[0] = True  # for now: is reached
        for node in range(left.shape[0]):
            is_split[node] &= is_leaf[node]
            if is_split[node]:
                is_leaf[node], is_leaf[left[node]], is_leaf[right[node]] = False, True, True
    return tuple(result.view(bool))


def collapse_alphas(const int32_t[::1] left, const int32_t[::1] right, const float64_t[::1] risk):
    """For each node, the least complexity parameter at which it has no split.

    A split absorbs the splits below it that would outlast it, strongest first. They wait in
    skew heaps, which merge in logarithmic time, so a deep tree costs no more than a flat one.
    """
    cdef intp_t n = left.shape[0], node, top, a, b
    result = np.zeros(n)
    cdef float64_t[::1] alpha = result, size = np.ones(n), saving = np.zeros(n)
    cdef int32_t[:, ::1] heap = np.full((n, 2), LEAF, np.int32)
    with nogil:
        for node in range(n - 1, -1, -1):
            if left[node] == LEAF:
                continue
            a, b = left[node], right[node]
            saving[node] = max(risk[node] - risk[a] - risk[b], 0)
            top = merge(
                a if left[a] != LEAF else LEAF, b if left[b] != LEAF else LEAF, heap, alpha
            )
            while top != LEAF and alpha[top] * size[node] >= saving[node]:
                saving[node] += saving[top]
                size[node] += size[top]
                top = merge(heap[top, 0], heap[top, 1], heap, alpha)
            alpha[node] = saving[node] / size[node]
            heap[node, 0] = top
        for node in range(n):
            if left[node] != LEAF:
                alpha[left[node]] = min(alpha[left[node]], alpha[node])
                alpha[right[node]] = min(alpha[right[node]], alpha[node])
    return result


cdef intp_t merge(intp_t a, intp_t b, int32_t[:, ::1] heap, float64_t[::1] key) noexcept nogil:
    """Merge two skew heaps with the greatest key on top, and return the root."""
    cdef int32_t root = LEAF
    cdef int32_t* link = &root
    cdef intp_t rest
    while a != LEAF and b != LEAF:
        if key[a] < key[b]:
            a, b = b, a
        link[0], rest = a, heap[a, 1]
        heap[a, 1] = heap[a, 0]
        link, a = &heap[a, 0], rest
    link[0] = a if a != LEAF else b
    return root


def order_leaves(
    const int32_t[::1] left, const int32_t[::1] right, const int8_t[::1] way,
    const float64_t[:] values, const float64_t[::1] weight,
):
    """Return node values that obey monotone constraints. The tree must be in preorder.

    Where a split's `way` is 1, no leaf on its left may exceed one on its right; -1 means the
    opposite, and 0 no constraint. From the root down, the leaves that break this are clipped at the
    common value which keeps their weighted mean. A split gets the mean of its leaves.
    """
    result = np.array(values)
    cdef float64_t[::1] out = result
    cdef int32_t[::1] end = np.arange(1, len(result) + 1, dtype=np.int32)  # of each subtree
    cdef intp_t node, i, _step
    cdef float64_t low, high, bound, excess, side, share
    with nogil:
        for node in range(left.shape[0] - 1, -1, -1):
            if left[node] != LEAF:
                end[node] = end[right[node]]
        for node in range(left.shape[0]):
            low, high = INFINITY, -INFINITY  # the least of the high side, the greatest of the low
            for i in range(node, end[node] if way[node] else node):
                if left[i] == LEAF and (i >= right[node]) == (way[node] > 0):
                    low = min(low, out[i])
                elif left[i] == LEAF:
                    high = max(high, out[i])
            if not low < high:
                continue
            for _step in range(60):  # bisection
                bound, excess = low / 2 + high / 2, 0
                for i in range(node, end[node]):
                    side = way[node] if i >= right[node] else -way[node]
                    if left[i] == LEAF and side * (out[i] - bound) < 0:
                        excess += weight[i] * (out[i] - bound)
                low, high = (bound, high) if excess > 0 else (low, bound)
            for i in range(node, end[node]):
                side = way[node] if i >= right[node] else -way[node]
                if side * (out[i] - bound) < 0:
                    out[i] = bound
        for node in range(left.shape[0] - 1, -1, -1):
            if left[node] != LEAF:
                share = weight[right[node]] / weight[node]
                out[node] = out[left[node]] + share * (out[right[node]] - out[left[node]])
    return result
