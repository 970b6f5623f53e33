"""The best threshold on one projection."""

cdef intp_t MIN_BUCKETS = constants.MIN_BUCKETS
cdef intp_t MAX_BUCKETS = constants.MAX_BUCKETS
cdef float64_t HEAVY_BUCKET = constants.HEAVY_BUCKET
cdef float64_t QUICK_BUCKETS = constants.QUICK_BUCKETS
cdef float64_t ROWS_TO_REFINE = constants.ROWS_TO_REFINE
cdef intp_t FINER_BUCKETS = constants.FINER_BUCKETS
cdef float64_t ROWS_TO_NARROW = constants.ROWS_TO_NARROW
cdef float64_t GOLDEN_FRACTION = constants.GOLDEN_FRACTION

# Neighbouring items go to separate copies of a large histogram, so that equal values do not wait
# for each other's sums.
cdef enum:
    N_COPIES = 4
    ITEMS_FOR_A_CELL = 2 * N_COPIES


cdef struct Bucket:
    float64_t low, high
    float64_t weight, count
    float64_t ideal  # the purity of its items if each stood alone
    float64_t bound  # no cut inside it has a greater purity
    float64_t purity  # of the cut after it


cdef inline float64_t item_residual(Sample sample, intp_t i) noexcept nogil:
    """The weighted residual of item i, of a numeric target or of the second class."""
    cdef intp_t k = sample.n_classes - 1
    cdef float64_t share = sample.totals[k] / sample.total_weight
    return (sample.label[i] == k) * sample.mass[i] - share * sample.weight[i]


@cython.final
cdef class Scanner:
    """Finds the best threshold by a histogram, sorting only the buckets that could hold it.

    A bucket's bound is the purity if each of its items were a side of its own. An exact scan sorts
    every bucket whose bound beats the best cut so far. A quick one sorts only the heavy ones that a
    skewed projection makes, and those beside the best edge if that is nearly good enough.
    """

    cdef Criterion criterion
    cdef Options options
    cdef Monitor monitor
    cdef Sorter sorter
    cdef Bucket* buckets
    cdef float64_t[::1] cells, finer, left, right, scores
    cdef float64_t[:, ::1] ranges, pairs  # by bucket, as `add_to_buckets` leaves them
    cdef float64_t threshold  # of the last cut that was found
    # The state of one scan.
    cdef float64_t min_gap, tolerance, left_weight, left_count
    cdef float64_t best, below, above

    def __init__(self, Context context):
        cdef intp_t n_classes = context.max_classes, n_items = context.max_rows + n_classes
        self.criterion, self.monitor = context.criterion, context.monitor
        self.options = context.options
        self.sorter = Sorter(n_items, context.monitor)
        self.scores = self.sorter.spare_keys  # which are free between sorts
        self.cells = np.empty(N_COPIES * MAX_BUCKETS * n_classes)
        self.finer = np.empty((FINER_BUCKETS + 1) * (n_classes + 2))
        self.left, self.right = np.empty((2, n_classes))
        self.ranges, self.pairs = aligned(2, 2 * N_COPIES * MAX_BUCKETS).reshape(2, -1, 2)
        self.buckets = <Bucket*>malloc(MAX_BUCKETS * sizeof(Bucket))
        if self.buckets == NULL:
            raise MemoryError()

    def __dealloc__(self):
        free(self.buckets)

    cdef float64_t scan(
        self, Sample sample, const float64_t[::1] values, float64_t floor, float64_t min_gap,
        bint exact
    ) except? -1 nogil:
        """Find the best cut in a gap wider than `min_gap`, set `threshold`, and return its gain.

        The gain is the fall in cost. It is -inf unless some cut gains more than `floor`.
        """
        cdef intp_t n = sample.n, n_classes = sample.n_classes, n_buckets
        cdef float64_t low, high, scale, parent
        extremes(&values[0], n, &low, &high)
        if not high - low > min_gap:
            return -INFINITY
        parent = unsplit_purity(self.criterion, sample)
        self.min_gap = min_gap
        self.tolerance = TIE / 10 * sample.cost
        if sample.mass_is_weight:  # the purities are then large beside their differences
            self.tolerance += ROUNDING / 10 * sample.total_weight
        self.best = -INFINITY

        # A bucket gets two rows, and more with many classes, each of which it must sum. Rows are
        # counted by repeats, not by items, so that frequency weights change nothing.
        n_buckets = <intp_t>min(sample.total_count / (2 + 0.5 * n_classes) + COARSE, MAX_BUCKETS)
        if self.options.sampled_rows and not exact:
            n_buckets = min(n_buckets, <intp_t>(QUICK_BUCKETS * sqrt(sample.total_count) + COARSE))
        # The odd fraction keeps values on a grid away from the edges of the buckets.
        scale = (n_buckets - GOLDEN_FRACTION) / (high - low)
        if n_buckets >= MIN_BUCKETS and is_two_valued(&values[0], n, low, high):
            self._fill_sides(sample, values, low)  # levels and flags need no histogram
            self.buckets[0].low = self.buckets[0].high = low
            self.buckets[1].low = self.buckets[1].high = high
            self._scan_buckets(sample, values, 2, INFINITY, parent, exact)
        elif n_buckets >= MIN_BUCKETS and 0 < scale < INFINITY:
            self._fill_buckets(sample, values, Grid(low, scale, n_buckets, 1), exact)
            self._scan_buckets(
                sample, values, n_buckets, floor + (parent + self.tolerance), parent, exact
            )
        else:
            self._walk_all(sample, values, 0)
        self.monitor.tick(10 * n)
        return self._gain(floor, parent)

    cdef float64_t scan_monotone(
        self, Sample sample, const float64_t[::1] values, float64_t floor, float64_t min_gap,
        bint exact, int sign,
    ) except? -1 nogil:
        """`scan`, for values with which the prediction must rise (sign 1) or fall (-1).

        Only the cuts that go that way count.
        """
        cdef intp_t i
        cdef float64_t gain = self.scan(sample, values, floor, min_gap, exact), rise = 0
        if gain == -INFINITY or sign == 0 or self.options.monotone != UPHILL:
            return gain
        for i in range(sample.n):
            if goes_left(values[i], self.threshold):
                rise -= item_residual(sample, i)
        if rise * sign >= 0:
            return gain
        self.best = -INFINITY
        self._walk_all(sample, values, sign)
        return self._gain(floor, unsplit_purity(self.criterion, sample))

    cdef inline float64_t _gain(self, float64_t floor, float64_t parent) noexcept nogil:
        """Set `threshold` and return the best cut's gain, or -inf if it is not above `floor`."""
        if not self.best > floor + (parent + self.tolerance):
            return -INFINITY
        self.threshold = between(self.below, self.above)
        return self.best - parent

    cdef float64_t gain_at(
        self, Sample sample, const float64_t[::1] values, float64_t threshold, float64_t min_gap
    ) noexcept nogil:
        """The gain of a given cut; -inf if it breaks a limit or is within `min_gap` of a value."""
        cdef float64_t below, above, low, high, weight
        extremes(&values[0], sample.n, &low, &high)
        neighbours(&values[0], sample.n, threshold, &below, &above)
        if not (low <= threshold < high and min(threshold - below, above - threshold) > min_gap):
            return -INFINITY
        self._fill_sides(sample, values, threshold)
        weight = self.buckets[0].weight
        if not self.allows(sample, weight, self.buckets[0].count):
            return -INFINITY
        return (
            self.criterion.purity(&self.cells[0], sample.n_classes, weight)
            + self._right_purity(sample, &self.cells[0], weight)
            - unsplit_purity(self.criterion, sample)
        )

    cdef inline bint allows(self, Sample sample, float64_t weight, float64_t count) noexcept nogil:
        """Whether a left side of this size leaves both children within the limits."""
        return (
            (self.options.min_count_leaf == 0
             or min(count, sample.total_count - count) >= self.options.min_count_leaf)
            and (self.options.min_weight_leaf == 0
                 or min(weight, sample.total_weight - weight) >= self.options.min_weight_leaf)
        )

    cdef inline float64_t _right_purity(
        self, Sample sample, const float64_t* left, float64_t left_weight
    ) noexcept nogil:
        cdef intp_t k
        for k in range(sample.n_classes):
            self.right[k] = sample.totals[k] - left[k]
        return self.criterion.purity(
            &self.right[0], sample.n_classes, sample.total_weight - left_weight
        )

    cdef void _fill_sides(
        self, Sample sample, const float64_t[::1] values, float64_t threshold
    ) noexcept nogil:
        """Give the first two buckets the sums on either side of a threshold."""
        cdef intp_t k, size, half, end = 0, first, n = sample.n
        cdef float64_t weight[2]
        cdef float64_t count[2]
        cdef float64_t mass[2]
        cdef const float64_t* x = &values[0]
        sum_sides(x, threshold, &sample.weight[0], n, weight)
        sum_sides(x, threshold, &sample.count[0], n if self.options.min_count_leaf else 0, count)
        self.buckets[0] = Bucket(0, 0, weight[0], count[0], 0, 0, 0)
        self.buckets[1] = Bucket(0, 0, weight[1], count[1], 0, 0, 0)
        for k in range(sample.n_classes):
            first, size = end, n - end
            while size:  # the items are grouped by class
                half = size // 2
                if sample.label[end + half] <= k:
                    end, size = end + half + 1, size - half - 1
                else:
                    size = half
            sum_sides(x + first, threshold, &sample.mass[0] + first, end - first, mass)
            self.cells[k], self.cells[sample.n_classes + k] = mass[0], mass[1]

    cdef void _fill_buckets(
        self, Sample sample, const float64_t[::1] values, Grid grid, bint exact
    ) noexcept nogil:
        """Fill `buckets` and `cells`, their masses by class."""
        cdef intp_t b, k, n = sample.n, n_classes = sample.n_classes
        cdef bint is_one_target = n_classes == 1 and not sample.mass_is_weight
        cdef bint has_count = self.options.min_count_leaf > 0 and not sample.is_unweighted
        cdef float64_t* cells = &self.cells[0]
        cdef float64_t total, pure = 1
        if n > ITEMS_FOR_A_CELL * grid.size * n_classes:
            grid.n_copies = N_COPIES
        if is_one_target:
            add_to_buckets(
                &values[0], n, grid, &sample.mass[0], &sample.weight[0], &self.pairs[0, 0],
                &self.ranges[0, 0],
            )
        else:
            add_to_classes(
                &values[0], n, grid, &sample.label[0], &sample.mass[0], n_classes, cells,
                &self.ranges[0, 0],
            )
        if sample.mass_is_weight:  # then the cells have the weights, and every item is pure
            pure = self.criterion.purity(&pure, 1, 1)
        elif not is_one_target:
            add_to_buckets(
                &values[0], sample.n_rows, grid, &sample.count[0], &sample.weight[0],
                &self.pairs[0, 0], NULL,
            )
        for b in range(grid.size):
            total = 0 if sample.mass_is_weight else self.pairs[b, 1]
            for k in range(n_classes if sample.mass_is_weight else 0):
                total += cells[b * n_classes + k]
            if is_one_target:
                cells[b] = self.pairs[b, 0]
            self.buckets[b] = Bucket(
                -self.ranges[b, 0], self.ranges[b, 1], total, total,
                pure * total if sample.mass_is_weight else INFINITY, 0, 0,
            )
        cdef bint needs_ideal = exact and not sample.mass_is_weight
        if not (has_count or needs_ideal):
            return
        if needs_ideal:
            self.criterion.score_alone(sample, self.scores)
        add_to_buckets(
            &values[0], n, grid, &sample.count[0],
            &self.scores[0] if needs_ideal else &sample.count[0],
            &self.pairs[0, 0], NULL,
        )
        for b in range(grid.size):
            self.buckets[b].count = self.pairs[b, 0]
            if needs_ideal:
                self.buckets[b].ideal = self.pairs[b, 1]

    cdef int _scan_buckets(
        self, Sample sample, const float64_t[::1] values, intp_t n_buckets, float64_t floor,
        float64_t parent, bint exact,
    ) except -1 nogil:
        """Score the cuts between buckets, then those inside the buckets that could beat them."""
        cdef intp_t b, k, n = 0, edge = -1, first = -1, n_classes = sample.n_classes
        cdef float64_t left_purity = 0, right_purity, weight
        cdef float64_t* sums
        cdef Bucket* bucket
        cdef bint is_open, is_near

        # Drop the empty buckets, and make the sums of the others cumulative.
        for b in range(n_buckets):
            if self.buckets[b].low > self.buckets[b].high:
                continue
            bucket = &self.buckets[n]
            bucket[0] = self.buckets[b]
            if n:
                bucket.weight += self.buckets[n - 1].weight
                bucket.count += self.buckets[n - 1].count
                sums = &self.cells[n * n_classes]
                for k in range(n_classes):
                    sums[k] = sums[k - n_classes] + self.cells[b * n_classes + k]
            n += 1

        for b in range(n):
            bucket = &self.buckets[b]
            sums = &self.cells[b * n_classes]
            right_purity = self._right_purity(sample, sums, bucket.weight) if b < n - 1 else 0
            # Splitting a set never raises its cost, so taking the bucket apart gives a bound.
            bucket.bound = left_purity + bucket.ideal + right_purity
            if b == n - 1:
                bucket.purity = parent
                break
            left_purity = self.criterion.purity(sums, n_classes, bucket.weight)
            bucket.purity = left_purity + right_purity
            if (
                bucket.purity > self.best + self.tolerance
                and self.buckets[b + 1].low - bucket.high > self.min_gap
                and self.allows(sample, bucket.weight, bucket.count)
            ):
                self.best = bucket.purity
                self.below, self.above, edge = bucket.high, self.buckets[b + 1].low, b

        is_near = edge >= 0 and self._best_nearby(sample, edge, parent) > floor
        floor = max(floor, self.best + self.tolerance)
        for b in range(n + 1):
            is_open = False
            if b < n:
                bucket = &self.buckets[b]
                weight = bucket.weight - (self.buckets[b - 1].weight if b else 0)
                is_open = (
                    bucket.bound > floor
                    and bucket.high - bucket.low > self.min_gap
                    and (exact or edge < 0 or (is_near and edge <= b <= edge + 1)
                         or weight > HEAVY_BUCKET * sample.total_weight)
                )
            if is_open and first < 0:
                first = b
            elif not is_open and first >= 0:
                self._open(sample, values, first, b - 1, exact)
                first = -1
        return 0

    cdef float64_t _best_nearby(self, Sample sample, intp_t edge, float64_t parent) noexcept nogil:
        """About the most purity beside an edge: the steeper slope goes on, and chance adds some."""
        cdef float64_t here = self.buckets[edge].purity
        cdef float64_t before = self.buckets[edge - 1].purity if edge else parent
        cdef float64_t rise = max(fabs(here - before), fabs(here - self.buckets[edge + 1].purity))
        return here + rise + ROWS_TO_REFINE * sample.cost / sample.total_count

    cdef int _open(
        self, Sample sample, const float64_t[::1] values, intp_t first, intp_t last, bint exact
    ) except -1 nogil:
        """Try the cuts inside a run of buckets."""
        cdef float64_t low = self.buckets[first].low, high = self.buckets[last].high
        cdef float64_t* keys = &self.sorter.keys[0]
        cdef int32_t* index = &self.sorter.index[0]
        cdef intp_t i, k, n, n_lowest = 0
        n = list_between(&values[0], sample.n, low, high, index)
        for k in range(sample.n_classes):
            self.left[k] = self.cells[(first - 1) * sample.n_classes + k] if first else 0
        self.left_weight = self.buckets[first - 1].weight if first else 0
        self.left_count = self.buckets[first - 1].count if first else 0
        for i in range(n):
            keys[i] = values[index[i]]
        if not exact and (
            (self.buckets[last].weight - self.left_weight) * sample.total_count
            > ROWS_TO_NARROW * sample.total_weight
        ):
            n = self._narrow(sample, n, low, high)
        for i in range(n):  # a heap of zeros needs no sorting
            if keys[i] == low:
                keys[i], keys[n_lowest] = keys[n_lowest], keys[i]
                index[i], index[n_lowest] = index[n_lowest], index[i]
                n_lowest += 1
        self.sorter.sort(n_lowest, n)
        self._walk(sample, n, 0)
        return 0

    cdef intp_t _narrow(
        self, Sample sample, intp_t n, float64_t low, float64_t high
    ) noexcept nogil:
        """Cut the sorter's n items into finer buckets, and keep the two beside their best edge.

        Those below them move to the left side. Returns how many are kept.
        """
        cdef intp_t i, b, k, n_kept = 0, before = -1, best = -1, after = -1
        cdef intp_t width = sample.n_classes + 2  # a bucket's masses, weight and count
        cdef float64_t* keys = &self.sorter.keys[0]
        cdef int32_t* index = &self.sorter.index[0]
        cdef float64_t* sums = &self.finer[0]
        cdef float64_t* own
        cdef float64_t scale = (FINER_BUCKETS - GOLDEN_FRACTION) / (high - low)
        cdef float64_t score, most = -INFINITY
        cdef bint is_empty
        if not scale < INFINITY:
            return n
        memset(sums, 0, (FINER_BUCKETS + 1) * width * sizeof(float64_t))
        memcpy(sums, &self.left[0], sample.n_classes * sizeof(float64_t))
        sums[width - 2], sums[width - 1] = self.left_weight, self.left_count
        for i in range(n):
            own = sums + (<intp_t>((keys[i] - low) * scale) + 1) * width
            own[sample.label[index[i]]] += sample.mass[index[i]]
            own[width - 2] += sample.weight[index[i]]
            own[width - 1] += sample.count[index[i]]
        for b in range(FINER_BUCKETS):  # afterwards, row b has all that lies below bucket b
            own = sums + (b + 1) * width
            is_empty = own[width - 2] == 0
            for k in range(width):
                own[k] += own[k - width]
            if is_empty:
                continue
            after = b if best == before else after
            before = b
            if b < FINER_BUCKETS - 1 and self.allows(sample, own[width - 2], own[width - 1]):
                score = self.criterion.purity(own, sample.n_classes, own[width - 2])
                score += self._right_purity(sample, own, own[width - 2])
                if score > most + self.tolerance:
                    most, best = score, b
        if best < 0:
            return n
        own = sums + best * width
        memcpy(&self.left[0], own, sample.n_classes * sizeof(float64_t))
        self.left_weight, self.left_count = own[width - 2], own[width - 1]
        for i in range(n):
            b = <intp_t>((keys[i] - low) * scale)
            keys[n_kept], index[n_kept] = keys[i], index[i]
            n_kept += (b >= best) & (b <= after)
        return n_kept

    cdef int _walk_all(self, Sample sample, const float64_t[::1] values, int sign) except -1 nogil:
        cdef intp_t i
        memcpy(&self.sorter.keys[0], &values[0], sample.n * sizeof(float64_t))
        for i in range(sample.n):
            self.sorter.index[i] = i
        self.sorter.sort(0, sample.n)
        memset(&self.left[0], 0, sample.n_classes * sizeof(float64_t))
        self.left_weight = self.left_count = 0
        self._walk(sample, sample.n, sign)
        return 0

    cdef void _walk(self, Sample sample, intp_t n, int sign) noexcept nogil:
        """Move the sorter's n items to the left one by one, and note the best cut between them.

        If they are all the items, `sign` may say which way the cut must go.
        """
        cdef const float64_t* keys = &self.sorter.keys[0]
        cdef const int32_t* index = &self.sorter.index[0]
        cdef float64_t* scores = &self.scores[0]
        cdef float64_t weight = self.left_weight, count = self.left_count
        cdef float64_t bar = self.best + self.tolerance, min_gap = self.min_gap, rise = 0
        cdef intp_t i, best_index = -1
        cdef bint has_limits = self.options.min_count_leaf or self.options.min_weight_leaf
        self.criterion.score_cuts(sample, self.sorter.index, n - 1, self.left, weight, self.scores)
        for i in range(n - 1 if sign else 0):
            rise -= item_residual(sample, index[i])
            if rise * sign < 0:
                scores[i] = -INFINITY
        for i in range(n - 1):
            if has_limits:
                weight += sample.weight[index[i]]
                count += sample.count[index[i]]
            if (scores[i] > bar) & (keys[i + 1] - keys[i] > min_gap):
                if self.allows(sample, weight, count):
                    bar, best_index = scores[i] + self.tolerance, i
        if best_index >= 0:
            self.best = bar - self.tolerance
            self.below, self.above = keys[best_index], keys[best_index + 1]
