"""The start of a round: every row's derivatives, a sample of the rows, and their statistics."""

cdef enum:
    DIFFERENTIATE
    QUANTISE

cdef enum:  # sums over the sampled rows of a part. The absolute gradients and Hessians follow
    N_SAMPLED = 2
    BY_SCORE = 3

cdef float64_t LARGEST_SUM = 2**30  # leaves room for every row to be rounded up


@cython.final
cdef class Gradients(Job):
    """Rows of zero weight are never sampled. Rows with the same key are sampled together.

    The parts depend on the number of rows alone, because their sums are not integers.
    """

    cdef Criterion criterion
    cdef RowBuffers rows
    cdef Team team
    cdef Settings options
    cdef const float64_t[::1] target, weight, count
    cdef const uint64_t[::1] key
    cdef float64_t[:, ::1] scores, sums, buffers
    cdef float[:, ::1] derivatives  # by row: the weighted gradient and Hessian of each score
    cdef uint8_t[::1] is_sampled
    cdef int32_t[:, ::1] totals  # of each part's statistics
    cdef intp_t n_rows, n_scores, n_parts, n_sampled, chunk
    cdef intp_t searched[MAX_SEARCHED]
    cdef float64_t unit[4]  # COUNT to HESSIAN
    cdef uint64_t seed

    def __init__(self, Criterion criterion, target, weight, count, key, scores, options, Team team):
        self.criterion, self.options, self.team = criterion, options, team
        self.target, self.weight, self.count, self.key = target, weight, count, key
        self.scores, (self.n_rows, self.n_scores) = scores, scores.shape
        self.rows = RowBuffers(self.n_rows, self.n_scores)
        self.n_parts = count_parts(self.n_rows // 4, MAX_PARTS)
        self.chunk = max(CHUNK // self.n_scores, 1)
        self.sums = np.empty((self.n_parts, BY_SCORE + 2 * self.n_scores + 8))
        self.buffers = np.empty((self.n_parts, 2 * self.chunk * self.n_scores))
        self.derivatives = np.empty((self.n_rows, 2 * self.n_scores), np.float32)
        self.is_sampled = np.empty(self.n_rows, np.uint8)
        self.totals = np.empty((self.n_parts, MAX_WIDTH), np.int32)

    cdef int update(self, uint64_t seed) except -1:
        """Put the sampled rows at the front of the first buffer, and the others after them."""
        self.seed = seed
        with nogil:
            self.team.run(self, DIFFERENTIATE, self.n_parts)
        self._choose_units(np.add.reduce(self.sums.base))
        with nogil:
            self.team.run(self, QUANTISE, self.n_parts)
        return 0

    cdef int _choose_units(self, float64_t[::1] total) except -1:
        cdef Units* units = &self.rows.units
        cdef intp_t k
        cdef int exponent
        cdef float64_t least, gradient = 1e-100, hessian = 1e-100
        chosen = range(self.n_scores)
        if self.n_scores > MAX_SEARCHED:  # by lot, in proportion to what is left to learn
            lots = np.random.default_rng(self.seed).exponential(size=self.n_scores)
            chosen = np.argsort(-total.base[BY_SCORE::2][:self.n_scores] / lots, kind="stable")
        for k in range(units.n_searched):
            self.searched[k] = chosen[k]
            gradient = max(gradient, total[BY_SCORE + 2 * self.searched[k]])
            hessian = max(hessian, total[BY_SCORE + 2 * self.searched[k] + 1])
        frexp(total[<int>COUNT], &exponent)
        self.unit[<int>COUNT] = ldexp(LARGEST_SUM, -exponent)  # a power of 2 keeps whole rows exact
        self.unit[<int>SQUARES] = LARGEST_SUM / max(total[<int>SQUARES], 1e-200)
        self.unit[<int>GRADIENT] = LARGEST_SUM / gradient
        self.unit[<int>HESSIAN] = LARGEST_SUM / hessian
        self.n_sampled = <intp_t>total[<int>N_SAMPLED]
        least = self.options.min_count_leaf * self.unit[<int>COUNT]
        units.min_count = <intp_t>clip(least + 0.5, 1, 2e9)
        gradient, hessian = self.unit[<int>GRADIENT], self.unit[<int>HESSIAN]
        units.squares = gradient / self.unit[<int>SQUARES] * gradient
        gradient *= self.options.gradient_scale
        hessian *= self.options.hessian_scale
        units.l2 = clip(self.options.l2 * hessian, ROUNDING, 1e100)
        units.loss = hessian / gradient / gradient / 2
        return 0

    cdef void run(self, int step, intp_t part) noexcept nogil:
        cdef Span own = part_of(Span(0, self.n_rows), part, self.n_parts)
        if step == QUANTISE:
            self._quantise(own, part)
            return
        memset(&self.sums[part, 0], 0, self.sums.shape[1] * sizeof(float64_t))
        while own.start < own.end:
            self._differentiate(own.start, min(self.chunk, own.end - own.start), part)
            own.start += self.chunk

    cdef inline float64_t _share(self, float64_t count) noexcept nogil:
        """A row that counts several observations is always sampled, but only a share of them."""
        return self.options.subsample if count >= 2 else 1

    cdef void _differentiate(self, intp_t first, intp_t n, intp_t part) noexcept nogil:
        cdef intp_t i, k, row, n_scores = self.n_scores, n_sampled = 0
        cdef float64_t* gradient = &self.buffers[part, 0]
        cdef float64_t* hessian = gradient + n * n_scores
        cdef float64_t* sums = &self.sums[part, 0]
        cdef float* out = &self.derivatives[first, 0]
        cdef float64_t share[CHUNK]
        cdef float64_t by_count[CHUNK]
        cdef float64_t count, total = 0, squares = 0, sizes, hessians, weight
        cdef float64_t gradient_scale = self.options.gradient_scale
        cdef float64_t hessian_scale = self.options.hessian_scale
        cdef uint64_t key
        cdef bint is_sampled, has_key = self.key is not None
        cdef bint takes_all = self.options.subsample == 1
        self.criterion.differentiate_rows(
            &self.target[first], &self.scores[first, 0], n, n_scores, gradient, hessian
        )
        for i in range(n):
            row, count = first + i, self.count[first + i]
            is_sampled = takes_all or count >= 2
            if not is_sampled:
                key = self.key[row] if has_key else row
                is_sampled = unit_interval(mix(self.seed, key)) < self.options.subsample
            is_sampled &= self.weight[row] > 0
            self.is_sampled[row] = is_sampled
            share[i] = is_sampled * self._share(count)
            by_count[i] = share[i] if count == 1 else share[i] / max(count, ROUNDING)
            n_sampled, total = n_sampled + is_sampled, total + share[i] * count
        for k in range(n_scores):
            sizes = hessians = 0
            for i in range(n):
                row = i * n_scores + k
                weight = self.weight[first + i]
                out[2 * row] = <float>clip(weight * gradient_scale * gradient[row], -1e30, 1e30)
                out[2 * row + 1] = <float>min(weight * hessian_scale * hessian[row], 1e30)
                sizes += share[i] * fabs(out[2 * row])
                hessians += share[i] * out[2 * row + 1]
                squares += by_count[i] * out[2 * row] * out[2 * row]
            sums[BY_SCORE + 2 * k] += sizes
            sums[BY_SCORE + 2 * k + 1] += hessians
        sums[<int>COUNT] += total
        sums[<int>SQUARES] += squares
        sums[<int>N_SAMPLED] += n_sampled

    cdef void _quantise(self, Span own, intp_t part) noexcept nogil:
        """Counts and Hessians are rounded up, so that no row's is zero."""
        cdef intp_t i, k, row, first = 0, to, other
        cdef int width = self.rows.units.width, n_searched = self.rows.units.n_searched
        cdef int32_t* index = self.rows.index_at(0, 0)
        cdef int32_t* out
        cdef int32_t total
        cdef const float* pair
        cdef float64_t share, count, squares, size
        cdef float64_t per_count = self.unit[<int>COUNT], per_square = self.unit[<int>SQUARES]
        cdef float64_t per_gradient = self.unit[<int>GRADIENT]
        cdef float64_t per_hessian = self.unit[<int>HESSIAN]
        for i in range(part):
            first += <intp_t>self.sums[i, <int>N_SAMPLED]
        to, other = first, self.n_sampled + own.start - first
        for row in range(own.start, own.end):
            k = self.is_sampled[row]
            index[other + ((to - other) & -k)] = row
            to, other = to + k, other + 1 - k
        out = self.rows.stats_at(0, first)
        for i in range(first, to):
            row, squares = index[i], 0
            count = self.count[row]
            share = self._share(count)
            for k in range(n_searched):
                pair = &self.derivatives[row, 2 * self.searched[k]]
                size = pair[0] * share * per_gradient
                # Casts round towards zero, so the number is made positive for a moment.
                out[GRADIENT + 2 * k] = <int32_t>(<int64_t>(size + (ONE + 0.5)) - ONE)
                out[HESSIAN + 2 * k] = <int32_t>(pair[1] * share * per_hessian) + 1
                squares += <float64_t>pair[0] * pair[0]
            squares = squares if count == 1 else squares * share / max(count, ROUNDING)
            out[<int>COUNT] = max(<int32_t>(count * share * per_count + (1 - COARSE)), 1)
            out[<int>SQUARES] = <int32_t>(squares * per_square + 0.5)
            out += width
        out = self.rows.stats_at(0, 0)
        for k in range(width):
            total = 0
            for i in range(first, to):
                total += out[i * width + k]
            self.totals[part, k] = total

    cdef void add_up(self, int32_t* total) noexcept nogil:
        """Write the statistics of all the sampled rows."""
        cdef intp_t part
        memset(total, 0, self.rows.units.width * sizeof(int32_t))
        for part in range(self.n_parts):
            add_stats(total, &self.totals[part, 0], 1, self.rows.units.width)
