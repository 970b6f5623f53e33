"""The best cut of one cumulative histogram, by Newton's estimate of the fall in loss."""

cdef float64_t PER_LEVEL = constants.BOOSTED_FREEDOM_OF_A_LEVEL
cdef float64_t LEVEL_SHRINKAGE = constants.LEVEL_SHRINKAGE
cdef int32_t NO_STATS[MAX_WIDTH]
memset(NO_STATS, 0, sizeof(NO_STATS))


cdef struct BinCut:
    float64_t gain  # 0 if there is no cut
    int last_left  # the last bin on the left, or for levels the last in their order
    bint is_missing_left


cdef inline intp_t first_above(
    const int32_t* cumulative, intp_t n, int width, intp_t count
) noexcept nogil:
    """The first of n bins whose cumulative count is above this one, or n."""
    cdef intp_t first = 0, half
    while n > 1:
        half = n >> 1
        first += half & -<intp_t>(cumulative[(first + half - 1) * width] <= count)
        n -= half
    return first + 1 if n and cumulative[first * width] <= count else first


cdef inline float64_t limited_step(
    float64_t gradient, float64_t hessian, const NewtonNode* node, const Units* units
) noexcept nogil:
    return clip(-gradient / (hessian + units.l2), node.low, node.high)


cdef inline float64_t saved_by(
    float64_t step, float64_t gradient, float64_t hessian, const Units* units
) noexcept nogil:
    return -step * (2 * gradient + (hessian + units.l2) * step)


cdef float64_t best_monotone_cut(
    const int32_t* cumulative, intp_t n, const int32_t* extra, int sign, const NewtonNode* node,
    const Units* units, int* best,
) noexcept nogil:
    """`best_cut` for one score, with the node's limits, and steps in the order of `sign`."""
    cdef float64_t g, h, left, right, score, most = 0
    cdef float64_t all_g = node.total[<int>GRADIENT], all_h = node.total[<int>HESSIAN]
    cdef intp_t i
    best[0] = 0
    for i in range(n):
        g = cumulative[i * units.width + GRADIENT] + extra[<int>GRADIENT]
        h = cumulative[i * units.width + HESSIAN] + extra[<int>HESSIAN]
        left = limited_step(g, h, node, units)
        right = limited_step(all_g - g, all_h - h, node, units)
        score = saved_by(left, g, h, units) + saved_by(right, all_g - g, all_h - h, units)
        if sign * (right - left) >= 0 and left != right and (score > most or most == 0):
            most, best[0] = score, i
    return most if most else -INFINITY


cdef BinCut cut_in_order(
    const int32_t* cumulative, intp_t n_bins, const int32_t* extra, int sign,
    const NewtonNode* node, const Units* units,
) noexcept nogil:
    """The left side has the first few of `n_bins`, and the statistics in `extra`."""
    cdef int k, best, width = units.width
    cdef float64_t score, whole = 0, g, h
    cdef intp_t least = units.min_count - extra[<int>COUNT]
    cdef intp_t most = node.total[<int>COUNT] - units.min_count - extra[<int>COUNT]
    cdef intp_t first = 0, n = n_bins
    if n and cumulative[0] < least:
        first = first_above(cumulative, n, width, least - 1)
    if n and cumulative[(n - 1) * width] > most:
        n = first_above(cumulative, n, width, most)
    n -= first
    if n <= 0:
        return BinCut(0, 0, False)
    for k in range(units.n_searched):
        g, h = node.total[GRADIENT + 2 * k], node.total[HESSIAN + 2 * k]
        whole += saved_by(limited_step(g, h, node, units), g, h, units)
    cumulative += first * width
    if sign or node.low > -INFINITY or node.high < INFINITY:
        score = best_monotone_cut(cumulative, n, extra, sign, node, units, &best)
    else:
        score = best_cut(cumulative, n, width, units.n_searched, extra, node.total, units.l2, &best)
    return BinCut(score - whole if score - whole > TIE * fabs(whole) else 0, first + best, False)


cdef BinCut cut_values(
    const int32_t* cumulative, Binning column, const NewtonNode* node, const Units* units
) noexcept nogil:
    """Missing values try both sides."""
    cdef intp_t n = column.n_bins - 1
    cdef int32_t missing[MAX_WIDTH]
    cdef BinCut other, cut = cut_in_order(cumulative, n, NO_STATS, column.sign, node, units)
    if column.flag < 0 or cumulative[(n - 1) * units.width] == node.total[<int>COUNT]:
        return cut
    if column.sign:  # missing values alone are outside the order
        other = cut_in_order(cumulative + (n - 1) * units.width, 1, NO_STATS, 0, node, units)
        if other.gain >= cut.gain:
            cut = BinCut(other.gain, n - 1, False)
    memcpy(missing, node.total, units.width * sizeof(int32_t))
    add_stats(missing, cumulative + (n - 1) * units.width, -1, units.width)
    other = cut_in_order(cumulative, n - 1, missing, column.sign, node, units)
    other.is_missing_left = True
    return other if other.gain > cut.gain else cut


cdef intp_t order_levels(
    const int32_t* cumulative, intp_t n_bins, const NewtonNode* node, const Units* units,
    uint8_t* order,
) noexcept nogil:
    """List the levels that the node has, by their step for the score in which they differ most."""
    cdef float64_t keys[MAX_BINS]
    cdef float64_t spread, most = -1, mean, g, h, key, l2 = units.l2 * LEVEL_SHRINKAGE
    cdef intp_t bin, i, n = 0
    cdef int lane, best = GRADIENT, width = units.width
    for i in range(units.n_searched if units.n_searched > 1 else 0):
        lane, spread = GRADIENT + 2 * i, 0
        mean = newton_step(node.total, lane, ROUNDING)
        for bin in range(n_bins):
            g, h = in_bin(cumulative, bin, lane, width), in_bin(cumulative, bin, lane + 1, width)
            spread += (g + mean * h) * (g + mean * h) / (h + l2)
        if spread > most:
            most, best = spread, lane
    mean = newton_step(node.total, best, ROUNDING)
    for bin in range(n_bins):
        g, h = in_bin(cumulative, bin, best, width), in_bin(cumulative, bin, best + 1, width)
        if h:
            key, i, n = -(g + mean * h) / (h + l2), n, n + 1
            while i and keys[i - 1] > key:
                keys[i], order[i], i = keys[i - 1], order[i - 1], i - 1
            keys[i], order[i] = key, bin
    return n


cdef BinCut cut_levels(
    const int32_t* cumulative, Binning column, const NewtonNode* node, const Units* units
) noexcept nogil:
    """Sorting the levels by their steps fits noise, so the gain is less what chance would add."""
    cdef uint8_t order[MAX_BINS]
    cdef int32_t in_order[MAX_BINS * MAX_WIDTH]
    cdef int k, width = units.width
    cdef intp_t i, n = order_levels(cumulative, column.n_bins, node, units, order)
    for i in range(n):
        for k in range(width):
            in_order[i * width + k] = <int32_t>in_bin(cumulative, order[i], k, width)
    accumulate(in_order, n, width, NULL)
    cdef BinCut cut = cut_in_order(in_order, n - 1, NO_STATS, 0, node, units)
    cut.gain = max(cut.gain - PER_LEVEL * max(n - 2, 0) * node.chance_gain, 0)
    return cut
