"""A split in two forms: a plane in the user's units, and a table of each column's part by bin.

A table's entry has the bin's part of the sum in its upper half, in fixed point, and a bound on the
error of that part in its lower half. So one addition gives both the sum and its error.
"""

cdef enum:
    MAX_WEIGHTS = MAX_TERMS * MAX_BINS
    LARGEST_PART = 1 << 20  # so that all the parts of a sum stay below UNBOUNDED

cdef float64_t DEVIATION = (BUCKETS << BUCKET_BITS) / 6.0  # of a sum, in fixed point


@cython.final
cdef class SplitTables:
    cdef ByteTable bins
    cdef Units* units
    cdef Histograms histograms
    cdef int sign  # as in a node
    # The tables, with those of dense columns first. A row goes left if its sum is below `limit`.
    cdef int32_t columns[MAX_TERMS]
    cdef float64_t share[MAX_TERMS]  # of each in the variance of the sum, roughly
    cdef int n_columns, n_dense
    cdef int64_t[:, ::1] tables
    cdef int32_t limit
    # The plane, with the mean and the spread of each feature, and the sum that 0 stands for above.
    cdef Plane plane
    cdef int32_t[::1] feature
    cdef float64_t[:, ::1] numbers
    cdef float64_t origin

    def __init__(self, Histograms histograms):
        self.bins, self.histograms = histograms.bins, histograms
        self.units = &histograms.rows.units
        self.tables = np.zeros((MAX_TERMS, MAX_BINS), np.int64)
        self.feature, self.numbers = np.zeros(MAX_WEIGHTS, np.int32), np.zeros((3, MAX_WEIGHTS))
        self.plane = Plane(0, &self.feature[0], &self.numbers[0, 0], 0)

    cdef void _clear(self) noexcept nogil:
        self.n_columns = self.n_dense = self.plane.n_terms = self.sign = self.limit = 0
        self.origin = 0

    cdef int64_t* _new_table(self, intp_t j, float64_t share) noexcept nogil:
        """The columns must come in ascending order."""
        self.columns[self.n_columns], self.share[self.n_columns] = j, min(share, 1)
        self.n_columns, self.n_dense = self.n_columns + 1, self.n_dense + (j < self.bins.n_dense)
        return &self.tables[self.n_columns - 1, 0]

    cdef void _add_term(
        self, int32_t feature, float64_t weight, float64_t mean, float64_t spread
    ) noexcept nogil:
        """Keeps the features ascending and distinct."""
        cdef intp_t k, t, at = self.plane.n_terms
        if weight == 0:
            return
        while at and self.feature[at - 1] > feature:
            at -= 1
        if at and self.feature[at - 1] == feature:
            self.numbers[0, at - 1] += weight
            return
        for t in range(self.plane.n_terms, at, -1):
            self.feature[t] = self.feature[t - 1]
            for k in range(3):
                self.numbers[k, t] = self.numbers[k, t - 1]
        self.feature[at], self.plane.n_terms = feature, self.plane.n_terms + 1
        self.numbers[0, at], self.numbers[1, at], self.numbers[2, at] = weight, mean, spread

    cdef void _add_value(
        self, Binning column, float64_t weight, float64_t mean, float64_t spread
    ) noexcept nogil:
        """`mean` and `spread` are those of the column, which may be a difference."""
        self._add_term(column.feature, weight, mean - column.factor * column.partner_centre, spread)
        if column.partner >= 0:
            spread /= fabs(column.factor)
            self._add_term(column.partner, weight * column.factor, column.partner_centre, spread)

    cdef void _add_levels(
        self, const NewtonNode* node, intp_t j, const float64_t* weight, float64_t spread
    ) noexcept nogil:
        """The levels share the column's spread."""
        cdef const float64_t* feature = self.bins.fact(LOW, j)
        cdef const int32_t* cumulative = self.histograms.of_column(node, j)
        cdef intp_t bin, n = self.bins.columns[j].n_bins
        cdef float64_t share, sizes = 1e-300
        for bin in range(n):
            sizes += fabs(weight[bin])
        for bin in range(n):
            share = in_bin(cumulative, bin, COUNT, self.units.width) / node.total[<int>COUNT]
            self._add_term(<int32_t>feature[bin], weight[bin], share, spread / sizes)

    cdef void set_cut(
        self, const NewtonNode* node, intp_t j, BinCut cut, int32_t* left
    ) noexcept nogil:
        """Make it a cut of one column, and write the statistics of the left side."""
        cdef Binning column = self.bins.columns[j]
        cdef const int32_t* cumulative = self.histograms.of_column(node, j)
        cdef intp_t bin, last = column.n_bins - 1
        cdef int width = self.units.width
        cdef float64_t fill, far, low, high
        self._clear()
        cdef int64_t* table = self._new_table(j, 1)
        if column.has_levels:
            self._set_levels(node, j, cut, table, left)
            return
        for bin in range(column.n_bins):
            table[bin] = -ONE if bin <= cut.last_left else ONE
        memcpy(left, cumulative + cut.last_left * width, width * sizeof(int32_t))
        if column.flag >= 0 and cut.last_left == last - 1:
            self._add_term(column.flag, 1, 0.5, 1)
            self.plane.threshold = 0.5
            return
        low = self.bins.fact(HIGH, j)[cut.last_left]
        high = self.bins.fact(LOW, j)[cut.last_left + 1]
        self.sign, self.plane.threshold = column.sign, between(low, high)
        self._add_value(column, 1, column.centre, 1)
        if column.flag < 0:
            return
        fill = self.bins.fact(LOW, j)[last]
        if cumulative[(last - 1) * width] == node.total[<int>COUNT]:  # they follow the median
            cut.is_missing_left = goes_left(fill, self.plane.threshold)
        if cut.is_missing_left:
            table[last] = -ONE
            add_stats(left, node.total, 1, width)
            add_stats(left, cumulative + (last - 1) * width, -1, width)
        if cut.is_missing_left != goes_left(fill, self.plane.threshold):
            far = min(2 * (fabs(fill) + fabs(low) + fabs(high)), DBL_MAX)
            self._add_term(column.flag, -far if cut.is_missing_left else far, 0, 0)

    cdef void _set_levels(
        self, const NewtonNode* node, intp_t j, BinCut cut, int64_t* table, int32_t* left
    ) noexcept nogil:
        """The smaller side's levels are named and go right, so unseen ones join the larger."""
        cdef const int32_t* cumulative = self.histograms.of_column(node, j)
        cdef intp_t i, n_bins = self.bins.columns[j].n_bins
        cdef int k, width = self.units.width
        cdef uint8_t order[MAX_BINS]
        cdef float64_t weight[MAX_BINS]
        cdef float64_t count = 0
        cdef Span named = Span(0, cut.last_left + 1)
        cdef intp_t n = order_levels(cumulative, n_bins, node, self.units, order)
        for i in range(named.end):
            count += in_bin(cumulative, order[i], COUNT, width)
        if 2 * count > node.total[<int>COUNT]:
            named = Span(named.end, n)
        for i in range(n_bins):
            table[i], weight[i] = -ONE, 0
        memcpy(left, node.total, width * sizeof(int32_t))
        for i in range(named.start, named.end):
            table[order[i]], weight[order[i]] = ONE, 1
            for k in range(width):
                left[k] -= <int32_t>in_bin(cumulative, order[i], k, width)
        self._add_levels(node, j, weight, 1)
        self.plane.threshold = 0.5

    cdef void set_direction(self, const NewtonNode* node, StepFit direction) noexcept nogil:
        """Make it the direction's sum, whose buckets reach three standard deviations from 0."""
        cdef intp_t r = 0, end
        self._clear()
        while r < direction.n:  # one column has one regressor or two
            end = r + 1
            if end < direction.n and direction.regressors[end].is_flag:
                end += direction.regressors[end].column == direction.regressors[r].column
            if direction.regressors[r].slope or direction.regressors[end - 1].slope:
                self._add_column(node, direction, r, end)
            r = end

    cdef void _add_column(
        self, const NewtonNode* node, StepFit direction, intp_t first, intp_t end
    ) noexcept nogil:
        cdef intp_t r, bin, j = direction.regressors[first].column
        cdef Binning column = self.bins.columns[j]
        cdef const float64_t* mean = self.bins.fact(MEAN, j)
        cdef const float64_t* error = self.bins.fact(ERROR, j)
        cdef float64_t part[MAX_BINS]
        cdef float64_t weight = 0, centre, shift = 0, share = 0, own, bound
        cdef Covariate each
        memset(part, 0, column.n_bins * sizeof(float64_t))
        for r in range(first, end):
            each = direction.regressors[r]
            share += each.slope * each.deviation * each.slope * each.deviation
            if column.has_levels:
                for bin in range(column.n_bins):
                    part[bin] = each.slope * direction.values[r, bin]
                shift = each.slope * each.mean
                self._add_levels(node, j, part, fabs(each.slope) * each.deviation)
            elif each.is_flag:
                part[column.n_bins - 1] += each.slope
                shift += each.slope * each.mean
                self._add_term(column.flag, each.slope, each.mean, each.deviation)
            elif each.slope:
                weight, centre = each.slope / column.scale, column.centre + each.mean * column.scale
                for bin in range(column.n_bins):
                    part[bin] = weight * (mean[bin] - centre)
                self.origin += weight * centre
                self.sign |= column.sign != 0
                self._add_value(column, weight, centre, each.deviation * column.scale)
        self.origin += shift
        cdef int64_t* table = self._new_table(j, share)
        for bin in range(column.n_bins):
            own, bound = (part[bin] - shift) * DEVIATION, fabs(weight) * error[bin] * DEVIATION + 2
            bound = bound if fabs(own) + bound < LARGEST_PART else UNBOUNDED
            table[bin] = <int64_t>clip(own, -LARGEST_PART, LARGEST_PART) * ONE + <int64_t>bound

    cdef void set_last_bucket(self, intp_t bucket) noexcept nogil:
        """The last on the left."""
        self.limit = (bucket + 1 - BUCKETS // 2) * (1 << BUCKET_BITS)
        self.plane.threshold = self.origin + self.limit / DEVIATION
