"""The best of a splitter's hyperplanes, in the user's units and with its threshold."""

cdef intp_t CHUNK = 512  # rows that stay in the cache from projection to gathering
cdef float64_t NATS_FOR_A_PICK = constants.NATS_FOR_A_PICK
cdef float64_t HEAD_START = constants.HEAD_START


@cython.final
cdef class RowReader(BlockJob):
    """Projects a node's rows, and copies a few single features in the same pass over memory."""

    cdef Table table
    cdef Monitor monitor
    cdef Projector projector
    cdef intp_t n_features, n_to_gather
    cdef int32_t[::1] feature
    cdef float64_t[:, ::1] values  # by index in `feature`, and by row of the node
    cdef float64_t* sums  # where the pass under way writes the projection, or NULL

    def __init__(self, Context context, intp_t max_features):
        self.table, self.monitor = context.features.raw, context.monitor
        self.projector = Projector(self.table)
        self.feature = np.empty(max_features, np.int32)
        self.values = np.empty((min(max_features, self.table.n_features), context.max_rows))

    cdef void clear_features(self) noexcept nogil:
        self.n_features = self.n_to_gather = 0

    cdef void add_feature(self, intp_t feature) noexcept nogil:
        """Have the next pass copy this feature, unless it is listed already."""
        cdef intp_t r
        for r in range(self.n_features):
            if self.feature[r] == feature:
                return
        self.feature[self.n_features] = feature
        self.n_features = self.n_to_gather = self.n_features + 1

    cdef int project(self, Node node, Plane plane, float64_t[::1] out) except -1 nogil:
        """Write finite sums: one that overflows becomes the largest number of its side."""
        self.projector.aim(plane)
        self.sums = &out[0]
        self._read(node)
        self.projector.release()
        return 0

    cdef int gather(self, Node node) except -1 nogil:
        """Copy the listed features, if no projection has done so."""
        if self.n_to_gather:
            self.sums = NULL
            self._read(node)
        return 0

    cdef int _read(self, Node node) except -1 nogil:
        cdef intp_t r
        self.run_blocks(node, self.monitor, node.n * self.table.row_cost)
        if self.sums != NULL:
            node.repeat(self.sums)
        for r in range(self.n_to_gather):
            node.repeat(&self.values[r, 0])
        self.n_to_gather = 0
        return 0

    cdef int run_block(self, Node node, intp_t block) noexcept nogil:
        cdef intp_t start = block_start(node.n, block)
        cdef intp_t end = min(block_start(node.n, block + 1), node.n_rows)
        cdef intp_t n, r, i, width = self.table.n_numeric
        cdef bint is_fetched = width <= 128 and node.n * width > CACHED_NUMBERS
        cdef const int32_t* rows
        cdef float64_t* out
        while start < end:
            n, rows = min(32 if is_fetched else CHUNK, end - start), &node.rows[start]
            if self.sums != NULL:
                out = self.sums + start
                self.projector.project_run(rows, n, end - start if is_fetched else 0, out)
                if not all_finite(out, n):  # NaN goes right, like infinity
                    for i in range(n):
                        if not isfinite(out[i]):
                            out[i] = -DBL_MAX if out[i] < 0 else DBL_MAX
            for r in range(self.n_to_gather):
                self.table.gather_run(self.feature[r], rows, n, &self.values[r, start])
            start += n
        return 0


@cython.final
cdef class ObliqueSearch:
    """Simplifies each proposal of a splitter, finds its threshold, and keeps the best.

    Thresholds are sought on the sums that prediction will compute, bit for bit.
    """

    cdef Options options
    cdef const float64_t[::1] scale, shift
    cdef const int8_t[::1] sign
    cdef Direction direction
    cdef FeatureStatistics statistics
    cdef Shortlist shortlist
    cdef Simplifier simplifier
    cdef Scanner scanner
    cdef RowReader reader
    cdef SplitRecord trial, inherited
    cdef bint is_inherited  # whether the best plane is the inherited one
    # Of the best plane, and of the trial. Sums closer than the gap differ only by rounding.
    cdef float64_t[::1] projection, trial_projection
    cdef float64_t min_gap, trial_gap

    def __init__(
        self, Context context, Direction direction, Screening screening, Scanner scanner,
        RowReader reader,
    ):
        self.options, self.sign = context.options, context.sign
        self.scale, self.shift = context.features.scale, context.features.shift
        self.direction = direction
        self.statistics, self.shortlist = screening.statistics, screening.shortlist
        self.simplifier = Simplifier(context, direction.moments)
        self.scanner, self.reader = scanner, reader
        self.trial = SplitRecord(context.max_candidates)
        self.inherited = SplitRecord(context.max_candidates)
        self.projection, self.trial_projection = np.empty((2, context.max_rows))

    cdef void inherit(self, const SplitTerm* terms, intp_t n_terms) noexcept nogil:
        """Make the next search also try these weights, an ancestor's, with a new threshold."""
        cdef intp_t t
        for t in range(n_terms):
            self.inherited.feature[t], self.inherited.weight[t] = terms[t].feature, terms[t].weight
        self.inherited.plane.n_terms = n_terms

    cdef int search(self, Node node, SplitRecord best) except -1 nogil:
        """Replace `best` by each proposal of more merit. The node's moments must be filled."""
        cdef intp_t attempt = 0
        cdef float64_t noise, penalty, head_start = 0
        cdef float64_t term_nats = NATS_FOR_A_PICK * log(
            max(self.shortlist.n_varying / FREE_FEATURES, 1)
        )
        if self.options.selection == KEEP_ALL:
            term_nats, head_start = 0, HEAD_START
        while self.direction.propose(node, attempt):
            attempt += 1
            if self._take_proposal(node):
                penalty = term_nats * (self.trial.count_terms() - 1) - head_start
                self._offer_trial(node, penalty * node.nat, best)
        if self.options.has_short_splits and best.is_found():
            noise = max(1 - best.gain / node.cost, 0)
            best.merit -= NATS_FOR_A_TERM * (best.count_terms() - 1) * noise * node.nat
        self.is_inherited = self._take_inherited() and self._offer_trial(node, 0, best)
        return 0

    cdef int _offer_trial(self, Node node, float64_t penalty, SplitRecord best) except -1 nogil:
        """Find the trial's threshold, and return whether it has replaced `best`.

        Its merit is its gain, less the handicap and the penalty.
        """
        cdef float64_t gain, own_gain = -INFINITY, kept = 1 - self.options.handicap
        cdef float64_t floor = (best.merit + penalty) / kept
        cdef Plane plane = self.trial.plane
        cdef intp_t t
        cdef int sign = 0
        self.reader.project(node, plane, self.trial_projection)
        for t in range(plane.n_terms):
            if self.sign[plane.feature[t]]:
                sign = self.sign[plane.feature[t]] * (1 if plane.weight[t] > 0 else -1)
        gain = self.scanner.scan_monotone(
            node, self.trial_projection, floor, self.trial_gap, False, sign
        )
        if gain == -INFINITY:
            return 0
        if isfinite(plane.threshold):
            own_gain = self.scanner.gain_at(
                node, self.trial_projection, plane.threshold, self.trial_gap
            )
        # The method's own threshold rests on all the rows, and the best cut is one more fit.
        if own_gain < gain - NATS_FOR_A_TERM * node.nat:
            plane.threshold, own_gain = self.scanner.threshold, gain
        best.take(plane, own_gain, gain * kept - penalty)
        self.min_gap = self.trial_gap
        self.projection, self.trial_projection = self.trial_projection, self.projection
        return 1

    cdef bint _take_proposal(self, Node node) noexcept nogil:
        """Make `trial` from the splitter's weights, and return whether it can be used."""
        cdef intp_t s
        cdef float64_t divisor
        self.simplifier.take(self.direction.weights)
        if self.simplifier.size < 2:
            return False
        if self.options.has_short_splits or self.simplifier.is_constrained:
            if not self.simplifier.simplify(node.n_classes - 1):
                return False
        divisor = self.simplifier.to_user_units(self.options.weight_digits)
        self.trial.clear()
        for s in range(self.simplifier.size):
            if self.simplifier.user_weight[s] != 0:
                self.trial.append(self.simplifier.feature[s], self.simplifier.user_weight[s])
        return isfinite(divisor) and self._finish_trial(self.direction.threshold / divisor)

    cdef bint _take_inherited(self) noexcept nogil:
        """Make `trial` from the inherited terms that still vary."""
        cdef intp_t t
        self.trial.clear()
        for t in range(self.inherited.count_terms()):
            if self.statistics.variance[self.inherited.feature[t]] > 0:
                self.trial.append(self.inherited.feature[t], self.inherited.weight[t])
        return self._finish_trial(NAN)

    cdef bint _finish_trial(self, float64_t from_mean) noexcept nogil:
        """Set `trial_gap`, and the threshold at `from_mean` above the mean of the trial's sums.

        Returns whether the trial is usable: finite, and with at least two terms.
        """
        cdef intp_t t, feature
        cdef float64_t weight, centre, mean = 0, magnitude = 0, largest = 0
        for t in range(self.trial.count_terms()):
            feature = self.trial.feature[t]
            weight = self.trial.weight[t] / self.scale[feature]
            centre = weight * self.statistics.mean[feature]
            centre += self.trial.weight[t] * self.shift[feature]
            mean += centre
            magnitude += fabs(centre)
            largest = max(largest, fabs(weight) * sqrt(self.statistics.variance[feature]))
        self.trial.plane.threshold = mean + from_mean
        # Sums that are equal in exact arithmetic differ by rounding. No threshold may part them.
        # A close pair's sums are small beside its terms, and need all the digits that are sound.
        self.trial_gap = (ROUNDING if self.direction.moments.has_pairs else TIE) * largest
        self.trial_gap += 4 * DBL_EPSILON * magnitude
        return self.trial.count_terms() > 1 and isfinite(self.trial_gap)
