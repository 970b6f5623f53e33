"""The split of one node: hyperplanes, single features and subsets compete."""

cdef intp_t N_RIVALS = constants.N_RIVALS
cdef float64_t CLEAR_GAIN = constants.CLEAR_GAIN
cdef float64_t GAIN_OVER_R2 = constants.GAIN_OVER_R2
cdef float64_t NATS_FOR_A_CLASS = constants.NATS_FOR_A_CLASS
# As a share of the node's cost. It is well above the scanner's tolerance, so that one column wins
# a tie with a hyperplane.
cdef float64_t NO_GAIN = 10 * TIE
cdef intp_t FEW_ROWS = 32  # more are seldom parted by one column


@cython.final
cdef class SplitSearch:
    """Finds one node's split. `make_direction(context, moments)` gives the splitter, or is None.

    The splitter's hyperplane competes with a few single features, its rivals, and with subsets of a
    categorical column's levels. While a search runs, `best` holds the best split on one column, and
    its merit is what the next such split must beat. The hyperplane replaces it at the end if no
    column has beaten it.
    """

    cdef Features features
    cdef Table table
    cdef Scanner scanner
    cdef Lookahead lookahead  # None if the whole tree is grown
    cdef IndicatorGroups groups  # None unless a sparse table is to be pruned automatically
    cdef FarRows far_rows  # None unless the loss is absolute error
    cdef Criterion criterion
    cdef Options options
    cdef Monitor monitor
    cdef const int32_t[::1] suspects
    cdef Screening screening
    cdef FeatureStatistics statistics
    cdef FeatureStatistics outliers  # of the suspects' flags, or None
    cdef Sorter sorter
    cdef Shortlist shortlist
    cdef RowReader reader
    cdef Projector projector
    cdef ObliqueSearch oblique  # None for univariate splits only
    cdef UnivariateSearch univariate
    cdef LinearResiduals residuals  # None for constant leaves
    cdef bint is_oblique, has_classes, has_residuals
    cdef bint knows_levels  # a level's R^2 tells what it gains as a split
    cdef SplitRecord hyperplane, best
    cdef bint is_inherited  # whether `best` cuts an ancestor's sum again
    cdef intp_t winner  # the index in `reader` of the feature that `best` cuts, or -1
    cdef float64_t[::1] projection  # of the best split, by row of the node
    cdef float64_t[::1] own_projection

    def __init__(self, Context context, make_direction):
        cdef Scanner scanner = Scanner(context)
        self.features, self.scanner = context.features, scanner
        self.table, self.suspects = context.features.raw, context.features.suspects
        self.options, self.monitor = context.options, context.monitor
        self.screening, self.has_classes = Screening(context), context.criterion.has_classes
        self.statistics, self.shortlist = self.screening.statistics, self.screening.shortlist
        self.reader = RowReader(context, 2 * N_RIVALS)
        self.projector = Projector(self.table)
        self.univariate = UnivariateSearch(context, self.statistics, self.shortlist, scanner)
        self.hyperplane = SplitRecord(context.max_candidates)
        self.best = SplitRecord(self.table.n_features)
        self.own_projection = np.empty(context.max_rows)
        moments = self.screening.moments
        self.is_oblique = make_direction is not None and self.options.max_terms > 1
        if self.is_oblique:
            direction = make_direction(context, moments)
            self.oblique = ObliqueSearch(context, direction, self.screening, scanner, self.reader)
        self.knows_levels = self.is_oblique and not self.options.has_linear_leaves and (
            context.criterion.mass_is_weight or context.criterion.has_residual_masses()
        )
        if self.is_oblique and self.suspects.shape[0]:
            self.outliers = FeatureStatistics(context, context.features.outliers)
            self.sorter = Sorter(self.suspects.shape[0], context.monitor)
        if self.options.has_linear_leaves:
            self.residuals = LinearResiduals(context, moments, scanner)
        if isinstance(context.criterion, AbsoluteError):
            self.far_rows, self.criterion = FarRows(context), context.criterion
        if self.options.penalty.base:
            self.lookahead = Lookahead(context, self.statistics, self.shortlist)
            if self.table.is_sparse and self.is_oblique and self.options.has_short_splits:
                self.groups = IndicatorGroups(context, self.shortlist)

    cdef int find(self, Node node, bint may_look_further, bint is_root) except -1 nogil:
        """Find an impure node's split, leave it in `best` and `projection`, and return 1.

        Return 0 only if no split on any column keeps to the limits. If the promising features
        fail, `may_look_further` allows a scan of them all, and a search for close pairs. The root
        always looks for those.
        """
        if self.far_rows is not None:
            self._search_far_rows(node, may_look_further, is_root)
        if not self._search(node, may_look_further, is_root):
            return 0
        if self.far_rows is not None:
            self._try_far_split(node)
        if self.groups is not None:
            self._try_indicator_group(node)
        return 1

    cdef int _search(self, Node node, bint may_look_further, bint is_root) except -1 nogil:
        """Find the best split of the node's masses, and return whether there is one."""
        self._screen_columns(node, is_root)
        if self._has_perfect_rival(node):
            return self._settle(node)
        self._find_moments(node)
        self._try_hyperplanes(node)
        if self.options.sampled_rows and self.hyperplane.gain > (1 - NO_GAIN) * node.cost:
            self.winner = -1  # a forest need not prefer one column
            return self._settle(node)
        self._try_rivals(node)
        if (
            may_look_further and self.is_oblique and not (is_root or self.has_residuals)
            and self._could_be_chance(node) and self.screening.add_close_pairs(node)
        ):
            self.screening.find_moments(node)
            self._try_hyperplanes(node)
            self._try_rivals(node)
        self._try_other_columns(node, may_look_further)
        return self._settle(node)

    cdef int _search_far_rows(self, Node node, bint may_look_further, bint is_root) except -1 nogil:
        """Leave in `far_rows` the best split that gathers far rows beyond chance, if any does."""
        cdef int side
        cdef float64_t nats, gain
        cdef bint is_flagged = False
        self.far_rows.start(node)
        for side in range(-1, 2, 2):
            if not self.far_rows.flag(node, side):
                continue
            is_flagged = True
            if not self._search(node, may_look_further, is_root):
                break
            nats = self.far_rows.nats(node, side, self.projection, self.best.plane.threshold)
            gain = node.cost * nats / self.far_rows.entropy
            if (
                nats > self._chance_nats(node, self.best.count_terms()) + self.options.penalty.base
                and exceeds(gain, max(self.far_rows.split.gain, 0))
            ):
                self.far_rows.split.take(self.best.plane, gain, gain)
                self.far_rows.is_inherited = self.is_inherited
        if is_flagged:
            self.criterion.describe(node)
        return 0

    cdef int _try_far_split(self, Node node) except -1 nogil:
        """Take the far rows' split if it saves more than `best` does of the others' error."""
        cdef float64_t gain = self.far_rows.split.gain
        if exceeds(gain, self.best.gain * self.far_rows.ordinary_error / node.error):
            self.best.take(self.far_rows.split.plane, gain, gain)
            self.projection, self.is_inherited = self.own_projection, self.far_rows.is_inherited
            self.projector.project(self.best.plane, &node.rows[0], node.n, &self.projection[0])
        return 0

    cdef float64_t clarity(self, Node node) noexcept nogil:
        """The gain of the split that was found, over the gain at which it is clear.

        The less of a perfect split's gain it has, the more its weights suffer from noise.
        """
        cdef float64_t perfect = node.cost
        if node.mass_is_weight:
            perfect = min(perfect, log(2) * node.evidence * node.nat)
        cdef float64_t noise = max(1 - self.best.gain / perfect, 0)
        cdef float64_t nats = self._chance_nats(node, self.best.count_terms())
        nats *= 1 + CLEAR_GAIN * noise * noise
        nats += NATS_FOR_A_CLASS * max(node.n_classes - 2, 0)
        return self.best.gain / (nats * node.nat)

    cdef int apply_to(self, Node node) except -1 nogil:
        """Fill `projection` for other rows than those that were searched."""
        self.projection = self.own_projection
        return self.reader.project(node, self.best.plane, self.projection)

    cdef bint is_idle(self, Node node) noexcept nogil:
        """Whether the split that was found gains so little that pruning would surely remove it."""
        if not self.options.penalty.base:
            return False
        cdef intp_t n_outputs = 1 if node.mass_is_weight else node.n_classes
        if self.has_classes and not exceeds(IDLE_COST * node.cost / n_outputs, self.best.gain):
            return False
        # Several outputs pay at least what two classes do.
        cdef float64_t penalty = node.nat * split_penalty(
            self.options.penalty, self.best.count_terms(),
            node.n_classes if node.mass_is_weight else 2, node.evidence, self.is_inherited,
        )
        if not exceeds(penalty, self.best.gain):
            return False
        return exceeds(IDLE_PENALTY * penalty, self.best.gain) or self._is_lopsided(node)

    cdef bint _is_lopsided(self, Node node) noexcept nogil:
        """Whether `best` sends only a small share of the weight to one side."""
        cdef float64_t weight[2]
        sum_sides(&self.projection[0], self.best.plane.threshold, &node.weight[0], node.n, weight)
        return exceeds(LOPSIDED * node.total_weight, min(weight[0], weight[1]))

    cdef int _try_indicator_group(self, Node node) except -1 nogil:
        """If `best` cuts off few rows, replace it by a group of indicators that gains more."""
        cdef float64_t gain, extra
        if not (self._is_lopsided(node) and self.groups.find(node)):
            return 0
        self.projector.project(
            self.groups.split.plane, &node.rows[0], node.n, &self.groups.projection[0]
        )
        gain = self.scanner.gain_at(node, self.groups.projection, 0.5, 0)
        extra = self.groups.split.count_terms() - self.best.count_terms()
        if gain > self.best.gain + extra * self.options.penalty.term * node.nat:
            self.best.take(self.groups.split.plane, gain, gain)
            self.projection, self.is_inherited = self.groups.projection, False
        return 0

    cdef int open_interaction(self, Node node) except -1 nogil:
        """If some columns matter only together, cut one of them at its mean, and return 1.

        That gains nothing by itself, but lets the children see the others.
        """
        cdef intp_t feature = self.lookahead.find_feature(node, self.own_projection)
        cdef float64_t threshold, below, above, gain
        if feature < 0:
            return 0
        threshold = self.statistics.mean[feature] + COARSE * sqrt(self.statistics.variance[feature])
        threshold = threshold / self.features.scale[feature] + self.features.shift[feature]
        self.projection, self.is_inherited = self.own_projection, False
        self.table.gather(feature, node.rows, self.projection)
        neighbours(&self.projection[0], node.n, threshold, &below, &above)
        threshold = between(below, above)
        gain = self.scanner.gain_at(node, self.projection, threshold, -1)
        self.best.take_feature(feature, threshold, gain, gain)
        return gain > -INFINITY

    cdef int _screen_columns(self, Node node, bint is_root) except -1 nogil:
        """Choose the candidates and the rivals."""
        self.screening.choose_candidates(node)
        if is_root and self.is_oblique:
            self.screening.add_close_pairs(node)
        self._choose_rivals()
        if self.outliers is not None:
            self._choose_suspects(node)
        return 0

    cdef int _has_perfect_rival(self, Node node) except -1 nogil:
        """Whether the first rival parts a few rows of two classes. Nothing could then beat it."""
        if not (
            self.is_oblique and self.options.selection != KEEP_ALL and node.mass_is_weight
            and node.n_classes == 2 and node.n <= FEW_ROWS and self.shortlist.n_ranked
            and self.statistics.score[self.shortlist.ranked[0]] > 0.5
        ):
            return 0
        self.best.clear()
        self.best.merit, self.winner, self.has_residuals = (1 - NO_GAIN) * node.cost, 0, False
        self.reader.gather(node)
        return self.univariate.try_feature(
            node, self.reader.feature[0], self.reader.values[0], False, self.best
        )

    cdef int _find_moments(self, Node node) except -1 nogil:
        """If anything will read them."""
        self.has_residuals = self.residuals is not None and self.shortlist.n_ranked > 0
        if self.has_residuals or (self.is_oblique and self.shortlist.n_ranked > 1):
            self.screening.find_moments(node)
        if self.has_residuals:
            self.residuals.subtract_fit(node)
        return 0

    cdef void _choose_rivals(self) noexcept nogil:
        """Have `reader` copy the top features of the shortlist, to compete with the hyperplane."""
        cdef intp_t i, feature
        self.reader.clear_features()
        for i in range(min(self.shortlist.n_ranked, N_RIVALS)):
            feature = self.shortlist.ranked[i]
            if self.is_oblique or feature >= self.table.n_numeric:
                self.reader.add_feature(feature)

    cdef int _choose_suspects(self, Node node) except -1 nogil:
        """Add as rivals the features whose outliers, unseen by the moments, predict best."""
        cdef intp_t i, index, n = 0
        self.outliers.compute(node)
        for i in range(self.outliers.n_varying):
            index = self.outliers.varying[i]
            self.sorter.keys[n] = falling_key(self.outliers.score[index], index)
            self.sorter.index[n] = self.suspects[index]
            n += self.shortlist.is_drawn(self.suspects[index])
        self.sorter.sort_smallest(n, min(n, N_RIVALS))
        for i in range(min(n, N_RIVALS)):
            self.reader.add_feature(self.sorter.index[i])
        return 0

    cdef int _try_hyperplanes(self, Node node) except -1 nogil:
        self.hyperplane.clear()
        if self.is_oblique and self.shortlist.n_ranked > 1:
            self.oblique.search(node, self.hyperplane)
        self.best.clear()
        self.best.merit = self.hyperplane.merit
        if self.options.selection != KEEP_ALL:  # a perfect cut on one column always wins
            self.best.merit = min(self.best.merit, node.cost)
        self.best.merit -= NO_GAIN * node.cost
        return 0

    cdef int _try_rivals(self, Node node) except -1 nogil:
        cdef intp_t r
        self.winner = -1
        self.reader.gather(node)
        for r in range(self.reader.n_features):
            if self._may_win(node, self.reader.feature[r]) and self.univariate.try_feature(
                node, self.reader.feature[r], self.reader.values[r], False, self.best
            ):
                self.winner = r
        return 0

    cdef bint _may_win(self, Node node, intp_t feature) noexcept nogil:
        """False for a level whose R^2 shows that it cannot beat `best`.

        A number's R^2 can miss a bend. Only a forest, which tries it again and again, goes by it.
        """
        if not self.knows_levels or (
            feature < self.table.n_numeric
            and (self.outliers is not None or not self.options.sampled_rows)
        ):
            return True
        cdef float64_t factor = GAIN_OVER_R2 if feature < self.table.n_numeric else 1
        return exceeds(factor * self.statistics.score[feature], self._least_share(node))

    cdef float64_t _least_share(self, Node node) noexcept nogil:
        """The R^2 that levels need to have a chance against `best`."""
        if not (self.knows_levels and self.best.merit > 0):
            return 0
        return -expm1(-2 * self.best.merit / (GAIN_OVER_R2 * node.nat * node.evidence))

    cdef int _try_other_columns(self, Node node, bint may_look_further) except -1 nogil:
        cdef float64_t before = self.best.merit
        if not self.is_oblique:
            self.univariate.try_everything(node, True, True, self.best)
        elif self.has_residuals:
            self.univariate.try_everything(node, True, False, self.best)
        else:
            if may_look_further and self._could_be_chance(node):
                # Means say little here. The classes may still differ in the middle of a range.
                self.univariate.try_other_numbers(node, self.reader, self.best)
            self.univariate.try_promising_subset(node, self._least_share(node), self.best)
        if self.best.merit == -INFINITY:  # as a last resort, also the columns that were not drawn
            self.screening.widen(node)
            self.univariate.try_everything(node, False, True, self.best)
        elif self.is_oblique and self.best.merit <= NO_GAIN * node.cost:
            self.univariate.try_everything(node, True, True, self.best)
        if self.best.merit != before:
            self.winner = -1
        return 0

    cdef bint _could_be_chance(self, Node node) noexcept nogil:
        """Whether noise could have given the best gain."""
        cdef intp_t n_terms = 1 if self.best.is_found() else self.hyperplane.count_terms()
        return self.best.merit < self._chance_nats(node, n_terms) * node.nat

    cdef float64_t _chance_nats(self, Node node, intp_t n_terms) noexcept nogil:
        """About the most that a search gains on noise, with a split of so many terms."""
        cdef float64_t n_tries = node.evidence * max(self.shortlist.n_varying / FREE_FEATURES, 1)
        return log(n_tries) + (NATS_FOR_A_TERM + 1) * n_terms

    cdef int _settle(self, Node node) except -1 nogil:
        """Put the winner in `best`, with its projection. Return whether there is one."""
        cdef bint is_projected = self.winner >= 0
        self.is_inherited = False
        if is_projected:
            self.projection = self.reader.values[self.winner]
        elif not self.best.is_found():
            if not self.hyperplane.is_found():
                return 0
            self.best.take(self.hyperplane.plane, self.hyperplane.gain, self.hyperplane.merit)
            self.projection = self.oblique.projection
            is_projected = not self.best.to_subset(self.table)
            self.is_inherited = self.oblique.is_inherited
        if not is_projected:
            self.projection = self.own_projection
            self.projector.project(self.best.plane, &node.rows[0], node.n, &self.projection[0])
            self.monitor.tick(10 * node.n)
        if self.has_residuals and self.best.feature[0] < self.table.n_numeric:
            self.best.plane.threshold = self.residuals.find_bend(
                node, self.projection, self.oblique.min_gap if self.best.count_terms() > 1 else 0,
                self.best.plane.threshold,
            )
        return 1
