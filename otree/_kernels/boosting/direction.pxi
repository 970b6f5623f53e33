"""A node's direction: a stepwise ridge regression of the Newton step on a few columns.

The histograms give each regressor's mean, variance and covariance with the step, on all the rows.
Only the correlations between regressors need the rows themselves, and a sample of them will do.
"""

cdef enum:
    SPARE_CANDIDATES = 2  # columns beyond `max_terms` that the selection chooses from
    MAX_CANDIDATES = MAX_TERMS + SPARE_CANDIDATES
    MAX_REGRESSORS = 40  # two for each, with its missing indicator, in whole vectors
    MAX_SAMPLE = 256

cdef float64_t RIDGE = constants.BOOSTED_RIDGE, RIDGE_ROWS = constants.RIDGE_ROWS


cdef struct Covariate:
    intp_t column
    bint is_flag
    float64_t mean, deviation  # weighted by the Hessians
    float64_t freedom  # the numbers that it fits
    float64_t slope  # in a direction with a standard deviation of 1; or 0


@cython.final
cdef class StepFit:
    cdef ByteTable bins
    cdef RowBuffers rows
    cdef Histograms histograms
    cdef Relevance relevance
    cdef intp_t n, max_terms
    cdef Covariate regressors[MAX_REGRESSORS]
    cdef float64_t[:, ::1] values  # of each regressor, by bin
    cdef float64_t[::1] tile, gram
    cdef float64_t covariance[MAX_REGRESSORS]  # of each standardised regressor with the step
    cdef float64_t contrast[MAX_SEARCHED]  # the step is this sum of those of the scores
    cdef float64_t freedom, penalty  # of all that entered

    def __init__(self, Histograms histograms, Relevance relevance, intp_t max_terms):
        self.relevance = relevance
        self.bins, self.rows, self.histograms = histograms.bins, histograms.rows, histograms
        self.max_terms, self.values = max_terms, np.zeros((MAX_REGRESSORS, MAX_BINS))
        self.tile = np.zeros(MAX_SAMPLE * MAX_REGRESSORS)
        self.gram = np.zeros(MAX_REGRESSORS * MAX_REGRESSORS)

    cdef bint fit(
        self, const NewtonNode* node, const intp_t* columns, intp_t n_columns, const int32_t* left
    ) noexcept nogil:
        """Return whether two columns or more entered.

        With several classes, the direction is to part them as the cut does whose left side this is.
        """
        cdef intp_t i
        self._set_contrast(node, left)
        self.n = 0
        for i in range(n_columns):
            if self.bins.columns[columns[i]].scale:
                self._add_column(node, columns[i])
        if self.n < 2:
            return False
        self._correlate(node)
        return self._select(node.chance_gain) > 1

    cdef void _set_contrast(self, const NewtonNode* node, const int32_t* left) noexcept nogil:
        cdef const Units* units = &self.rows.units
        cdef int32_t right[MAX_WIDTH]
        cdef float64_t largest = 1e-300
        cdef int k
        memcpy(right, node.total, units.width * sizeof(int32_t))
        add_stats(right, left, -1, units.width)
        for k in range(units.n_searched):
            self.contrast[k] = newton_step(right, GRADIENT + 2 * k, units.l2)
            self.contrast[k] -= newton_step(left, GRADIENT + 2 * k, units.l2)
            largest = max(largest, fabs(self.contrast[k]))
        for k in range(units.n_searched):
            self.contrast[k] = 1 if units.n_searched == 1 else self.contrast[k] / largest

    cdef void _add_column(self, const NewtonNode* node, intp_t j) noexcept nogil:
        cdef Binning column = self.bins.columns[j]
        cdef const int32_t* cumulative = self.histograms.of_column(node, j)
        cdef float64_t g[MAX_BINS]
        cdef float64_t h[MAX_BINS]
        cdef float64_t* z = &self.values[self.n, 0]
        cdef float64_t c, mean, freedom = 1, l2 = self.rows.units.l2 * LEVEL_SHRINKAGE
        cdef intp_t bin, n = column.n_bins
        cdef int k, width = self.rows.units.width
        memset(g, 0, padded(n) * sizeof(float64_t))
        memset(h, 0, padded(n) * sizeof(float64_t))
        for k in range(self.rows.units.n_searched):
            add_bins(cumulative + GRADIENT + 2 * k, n, width, self.contrast[k], g, h)
        if column.has_levels:  # each level stands for its own step, shrunk towards the node's
            mean = c = 0
            for bin in range(n):
                mean, c = mean + g[bin], c + h[bin]
            mean, freedom = mean / c if c else 0, 0
            for bin in range(n):
                z[bin] = -(g[bin] - mean * h[bin]) / (h[bin] + l2)
                freedom += h[bin] / (h[bin] + l2) * (1 - h[bin] / c if c else 0)
        else:
            memcpy(z, self.bins.fact(STANDARD, j), n * sizeof(float64_t))
        self._add_regressor(Covariate(j, False, 0, 0, max(freedom, 1), 0), g, h, n)
        if column.flag >= 0 and h[n - 1]:
            memset(&self.values[self.n, 0], 0, n * sizeof(float64_t))
            self.values[self.n, n - 1] = 1
            self._add_regressor(Covariate(j, True, 0, 0, 1, 0), g, h, n)

    cdef void _add_regressor(
        self, Covariate new, const float64_t* g, const float64_t* h, intp_t n
    ) noexcept nogil:
        """Its values are the next row of `values`. One that is constant in the node is left out."""
        cdef float64_t sums[5]
        add_moments(&self.values[self.n, 0], g, h, padded(n), sums)
        cdef float64_t total = sums[0], first = sums[1], second = sums[2], variance
        new.mean = first / total if total else 0
        variance = second - first * new.mean
        if variance > TIE * second:
            new.deviation = sqrt(variance / total)
            self.covariance[self.n] = (sums[3] * new.mean - sums[4]) / sqrt(variance)
            self.regressors[self.n] = new
            self.n += 1

    cdef void _correlate(self, const NewtonNode* node) noexcept nogil:
        """Fill `gram` with the correlations, on rows at even steps through the node."""
        cdef intp_t n_rows = node.sampled.end - node.sampled.start, size = padded(self.n)
        cdef intp_t i, r, s, at, step = 1 + (n_rows - 1) // <intp_t>MAX_SAMPLE, m = 0
        cdef const int32_t* index = self.rows.index_at(node.depth, node.sampled.start)
        cdef const int32_t* stats = self.rows.stats_at(node.depth, node.sampled.start)
        cdef const uint8_t* cells
        cdef const float64_t* z
        cdef float64_t* gram = &self.gram[0]
        cdef float64_t* tile = &self.tile[0]
        cdef float64_t root[MAX_SAMPLE]
        cdef intp_t row[MAX_SAMPLE]
        cdef float64_t weight, mean
        cdef intp_t stride = self.bins.stride
        at = 0
        while at < n_rows:
            weight = 0
            for r in range(self.rows.units.n_searched):
                mean = self.contrast[r] * self.contrast[r]
                weight += mean * stats[at * self.rows.units.width + HESSIAN + 2 * r]
            root[m], row[m], m, at = sqrt(<float>weight), index[at], m + 1, at + step
        memset(tile, 0, m * size * sizeof(float64_t))
        for r in range(self.n):
            s, z, mean = self.regressors[r].column, &self.values[r, 0], self.regressors[r].mean
            if s < self.bins.n_dense:
                cells = &self.bins.cells[s]
                for i in range(m):
                    tile[i * size + r] = root[i] * (z[cells[row[i] * stride]] - mean)
            else:
                for i in range(m):
                    tile[i * size + r] = root[i] * (z[self.bins.cell(row[i], s)] - mean)
        memset(gram, 0, size * MAX_REGRESSORS * sizeof(float64_t))
        add_gram(tile, m, size, self.n, MAX_REGRESSORS, gram, NULL, 0)
        for r in range(self.n):
            weight = gram[r * MAX_REGRESSORS + r]
            root[r] = 1 / sqrt(weight) if weight > 0 else 0
        for r in range(self.n):
            gram[r * MAX_REGRESSORS + r] = 1 + RIDGE + RIDGE_ROWS / n_rows
            for s in range(r + 1, self.n):
                gram[r * MAX_REGRESSORS + s] *= root[r] * root[s]
                gram[s * MAX_REGRESSORS + r] = gram[r * MAX_REGRESSORS + s]

    cdef intp_t _select(self, float64_t chance_gain) noexcept nogil:
        """Add the regressor that gains most beyond chance, while any does. Returns their columns.

        Gauss-Jordan elimination leaves the weights of those that have entered in `weight`, and
        what they leave unexplained of the others there and on the diagonal of `gram`.
        """
        cdef float64_t* gram = &self.gram[0]
        cdef float64_t weight[MAX_REGRESSORS]
        cdef uint8_t has_entered[MAX_REGRESSORS]
        cdef float64_t gain, most, factor, explained = 0
        cdef intp_t r, s, best, n_terms = 0, n_columns = 0, n = self.n
        memcpy(weight, self.covariance, n * sizeof(float64_t))
        memset(has_entered, 0, n)
        self.freedom = self.penalty = 0
        while True:
            best, most = -1, 0
            for r in range(n):
                if has_entered[r] or n_terms + self._new_terms(r, has_entered) > self.max_terms:
                    continue
                gain = weight[r] * weight[r] / gram[r * MAX_REGRESSORS + r]
                gain -= (self.regressors[r].freedom + self._penalty(r)) * chance_gain
                if gain > most and self._keeps_signs(r, weight, has_entered):
                    best, most = r, gain
            if best < 0:
                break
            n_terms += self._new_terms(best, has_entered)
            n_columns += self._new_terms(best, has_entered) > 0
            has_entered[best], factor = True, 1 / gram[best * MAX_REGRESSORS + best]
            self.freedom += self.regressors[best].freedom
            self.penalty += self._penalty(best)
            weight[best] *= factor
            for s in range(n):
                gram[best * MAX_REGRESSORS + s] *= factor
            for r in range(n):
                factor = 0 if r == best else gram[r * MAX_REGRESSORS + best]
                weight[r] -= factor * weight[best]
                for s in range(n):
                    gram[r * MAX_REGRESSORS + s] -= factor * gram[best * MAX_REGRESSORS + s]
        for r in range(n):
            explained += has_entered[r] * weight[r] * self.covariance[r]
        if not explained > 0:
            return 0
        for r in range(n):
            factor = sqrt(explained) * self.regressors[r].deviation
            self.regressors[r].slope = weight[r] / factor if has_entered[r] else 0
        return n_columns

    cdef inline float64_t _penalty(self, intp_t r) noexcept nogil:
        return self.relevance.penalty[self.regressors[r].column]

    cdef inline intp_t _new_terms(self, intp_t r, const uint8_t* has_entered) noexcept nogil:
        """How many input columns it would add. A value and its missing indicator are neighbours."""
        cdef intp_t j = self.regressors[r].column
        cdef intp_t other = r - 1 if self.regressors[r].is_flag else r + 1
        if 0 <= other < self.n and has_entered[other] and self.regressors[other].column == j:
            return 0
        return 1 + (self.bins.columns[j].partner >= 0)

    cdef inline int _sign(self, intp_t r) noexcept nogil:
        cdef Covariate* own = &self.regressors[r]
        return 0 if own.is_flag else self.bins.columns[own.column].sign

    cdef bint _keeps_signs(
        self, intp_t new, const float64_t* weight, const uint8_t* has_entered
    ) noexcept nogil:
        """Whether every weight would agree with its monotone constraint, if this one entered."""
        cdef float64_t own = weight[new] / self.gram[new * MAX_REGRESSORS + new]
        cdef intp_t r
        for r in range(self.n):
            if has_entered[r] and self._sign(r):
                if self._sign(r) * (weight[r] - self.gram[r * MAX_REGRESSORS + new] * own) < 0:
                    return False
        return self._sign(new) * own >= 0
