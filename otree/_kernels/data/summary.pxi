"""The extremes, the median and the ordinary range of each numeric feature."""

cdef float64_t OUTLIER_GAP = constants.OUTLIER_GAP
cdef float64_t OUTLIER_GAP_AMONG_FEW = constants.OUTLIER_GAP_AMONG_FEW
cdef intp_t FEW_VALUES = constants.FEW_VALUES
cdef intp_t VALUES_PER_OUTLIER = constants.VALUES_PER_OUTLIER
cdef float64_t EXTREME = 2.0 ** (constants.EXTREME_EXPONENT - 2)
cdef intp_t VALUES_IN_A_BUCKET = 8

cdef enum:
    FEW_NUMBERS = 1024


cdef struct ValueBucket:
    float64_t low, high
    intp_t count


def summarise_runs(
    float64_t[::1] values, const float64_t[::1] weight,
    const int64_t[::1] start, const int64_t[::1] stop,
):
    """Six numbers for each sorted run `values[start:stop]`, which gets overwritten.

    They are the minimum, the median, the maximum, and the low end, middle and high end of the
    bulk. An empty run gives zeros. `weight` may be None.
    """
    result = np.zeros((start.shape[0], 6))
    cdef float64_t[:, ::1] out = result
    cdef intp_t run, n
    cdef float64_t* x
    cdef bint is_weighted = weight is not None
    with nogil:
        for run in range(start.shape[0]):
            n = stop[run] - start[run]
            if n:
                x = &values[start[run]]
                out[run, 0], out[run, 2] = x[0], x[n - 1]
                out[run, 1] = median(x, &weight[start[run]] if is_weighted else NULL, n)
                find_bulk(x, n, &out[run, 3])
    return result


cdef float64_t median(const float64_t* x, const float64_t* weight, intp_t n) noexcept nogil:
    """The median of n sorted values. `weight` may be NULL."""
    cdef intp_t i, low = (n - 1) // 2, high = n // 2
    cdef float64_t total = 0, below = 0
    if weight != NULL:
        for i in range(n):
            total += weight[i]
        for low in range(n):
            below += weight[low]
            if not exceeds(total / 2, below):
                break
        high = low if exceeds(below, total / 2) else min(low + 1, n - 1)
    return x[low] if x[low] == x[high] else x[low] / 2 + x[high] / 2


cdef void find_bulk(float64_t* x, intp_t size, float64_t* out) noexcept nogil:
    """Write the low end, middle and high end of the bulk of sorted `x`, which is overwritten.

    The bulk is the values that are no outliers. An outlier is cut off from it by a gap of several
    times its span. Only distinct values count, so a sentinel is found however many rows hold it,
    and repeating rows changes nothing. Differences are of halves, which cannot overflow.
    """
    cdef intp_t i, n = 1, low = 0, high
    cdef float64_t span = INFINITY, reach, previous = x[0], value
    for i in range(1, size):
        value = x[n] = x[i]
        n += value != previous
        previous = value
    # Start from the narrowest window that leaves out only a few values.
    size = n - min(max(2, n // VALUES_PER_OUTLIER), (n - 1) // 2)
    for i in range(n - size + 1):
        if exceeds(span, x[i + size - 1] / 2 - x[i] / 2):
            low, span = i, x[i + size - 1] / 2 - x[i] / 2
    high = low + size - 1
    reach = OUTLIER_GAP if n >= FEW_VALUES else OUTLIER_GAP_AMONG_FEW
    while True:
        span = x[high] / 2 - x[low] / 2
        if low > 0 and x[low] / 2 - x[low - 1] / 2 <= reach * span:
            low -= 1
        elif high < n - 1 and x[high + 1] / 2 - x[high] / 2 <= reach * span:
            high += 1
        else:
            break
    out[0], out[1], out[2] = x[low], x[(low + high) // 2], x[high]


def summarise_unsorted(float64_t[::1] values, float64_t[::1] out):
    """Try to write the six numbers of `summarise_runs` without sorting, and return success.

    A histogram is enough if no bucket mixes values, or if the buckets prove that there is no
    outlier. The middle of the bulk, which only stands in for outliers, is then the median. There
    must be no NaN. `values` may be overwritten.
    """
    cdef intp_t n = values.shape[0], size = 2 + min(n // VALUES_IN_A_BUCKET, 65536), b
    cdef float64_t low, high
    cdef bint is_mixed = False, is_done
    extremes(&values[0], n, &low, &high)
    if not (1 / EXTREME < high - low and max(high, -low) < EXTREME):
        return False
    cdef unsigned char[::1] memory = np.empty(size * sizeof(ValueBucket), np.uint8)
    cdef ValueBucket* buckets = <ValueBucket*>&memory[0]
    with nogil:
        b = count_whole_numbers(&values[0], n, low, high, buckets) if high - low < size - 1 else 0
        size = b or fill_buckets(&values[0], n, low, (size - 2) / (high - low), buckets, size)
        for b in range(size):
            is_mixed |= buckets[b].low < buckets[b].high
        is_done = not is_mixed or has_no_outlier(buckets, size)
    if not is_done:
        return False
    below = nth_value(values, buckets, (n - 1) // 2)
    above = below if n % 2 else nth_value(values, buckets, n // 2)
    out[0] = out[3] = low
    out[1] = out[4] = below if below == above else below / 2 + above / 2
    out[2] = out[5] = high
    if not is_mixed:
        for b in range(size):
            values[b] = buckets[b].low
        find_bulk(&values[0], size, &out[3])
    return True


cdef intp_t count_whole_numbers(
    const float64_t* x, intp_t n, float64_t low, float64_t high, ValueBucket* buckets
) noexcept nogil:
    """`fill_buckets` for a few whole numbers, which need only be counted. Otherwise return 0."""
    cdef int32_t counts[FEW_NUMBERS][4]  # neighbours do not wait for each other's counts
    cdef intp_t i, step, n_kept = 0
    if not (high - low < FEW_NUMBERS and max(high, -low) < 1e9):
        return 0
    cdef intp_t first = <intp_t>low, size = <intp_t>high - first + 1
    memset(counts, 0, size * sizeof(counts[0]))
    for i in range(n):
        step = <intp_t>x[i]
        if step != x[i]:
            return 0
        counts[step - first][i & 3] += 1
    for i in range(size):
        step = counts[i][0] + counts[i][1] + counts[i][2] + counts[i][3]
        buckets[n_kept] = ValueBucket(first + i, first + i, step)
        n_kept += step > 0
    return n_kept


cdef intp_t fill_buckets(
    const float64_t* x, intp_t n, float64_t low, float64_t scale, ValueBucket* buckets, intp_t size
) noexcept nogil:
    """Make a histogram of x, move its non-empty buckets to the front, and return their number.

    The least value has a bucket to itself.
    """
    cdef intp_t i, n_kept = 0
    cdef ValueBucket* bucket
    for i in range(size):
        buckets[i] = ValueBucket(INFINITY, -INFINITY, 0)
    for i in range(n):
        bucket = &buckets[<intp_t>((x[i] - low) * scale) + (x[i] > low)]
        bucket.low, bucket.high = min(bucket.low, x[i]), max(bucket.high, x[i])
        bucket.count += 1
    for i in range(size):
        buckets[n_kept] = buckets[i]
        n_kept += buckets[i].count > 0
    return n_kept


cdef inline intp_t most_distinct(ValueBucket bucket) noexcept nogil:
    return bucket.count if bucket.low < bucket.high else 1


cdef bint has_no_outlier(const ValueBucket* buckets, intp_t size) noexcept nogil:
    """Whether every window from which `find_bulk` could start is sure to cross every gap.

    A window leaves out few distinct values, and each bucket outside it has at least one.
    """
    cdef intp_t b, first, end = 0, inside = 0, last_first = 0, first_last = size - 1
    cdef float64_t span = INFINITY, gap, reach
    for first in range(size):
        while end <= first or size - (end - first) > max(2, inside // (VALUES_PER_OUTLIER - 1)):
            if end == size:
                break
            inside += most_distinct(buckets[end])
            end += 1
        else:
            span = min(span, buckets[end - 1].low - buckets[first].high)
            last_first, first_last = first, min(first_last, end - 1)
        inside -= most_distinct(buckets[first])
    for b in range(1, size):  # the gaps before and inside it; the first bucket has one value
        gap = max(buckets[b].high - buckets[b].low, buckets[b].low - buckets[b - 1].high)
        reach = INFINITY
        if b >= first_last:  # a window that meets it from below has grown this wide
            reach = buckets[b - 1].high - buckets[last_first].high
        if b <= last_first:
            reach = min(reach, buckets[first_last].low - buckets[b].high)
        if not exceeds(OUTLIER_GAP * max(reach, span), gap):
            return False
    return True


cdef float64_t nth_value(
    const float64_t[::1] values, const ValueBucket* bucket, intp_t rank
) except? -1:
    """The value of this rank, from 0. Only the histogram's bucket that holds it is searched."""
    cdef intp_t i, n = 0
    while rank >= bucket.count:
        rank -= bucket.count
        bucket += 1
    if bucket.low == bucket.high:
        return bucket.low
    result = np.empty(bucket.count + 1)
    cdef float64_t[::1] inside = result
    cdef float64_t low = bucket.low, high = bucket.high
    with nogil:
        for i in range(values.shape[0]):
            inside[n] = values[i]
            n += (values[i] >= low) & (values[i] <= high)
    return np.partition(result[:n], rank)[rank]
