"""The split of one node: hyperplanes, single features and subsets compete."""

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, fabs, isfinite, log

import numpy as np

from otree._kernels.common cimport CACHED_NUMBERS, KEEP_ALL, exceeds
from otree._kernels.pace cimport block_start, count_blocks
from otree._kernels.simd cimport all_finite

cdef intp_t CHUNK = 512  # rows that stay in the cache from projection to gathering
cdef intp_t MAX_SCANNED = 500  # with more varying features, a scan of them all is too dear
cdef float64_t FREE_FEATURES = 32  # with more to pick from, each term of a hyperplane is charged
# Of a hyperplane, in nats, because the best of several single features is flattered by that choice.
cdef float64_t HEAD_START = 1
# A method's own threshold rests on all the rows, and is worth this much gain.
cdef float64_t OWN_THRESHOLD_NATS = 2


@cython.final
cdef class SplitSearch(BlockJob):
    def __init__(self, Workspace work, Direction direction):
        cdef intp_t n_features = work.features.raw.n_features
        self.work, self.node, self.direction = work, work.node, direction
        self.is_oblique = direction is not None and work.rules.max_terms > 1
        self.univariate = UnivariateSearch(work)
        self.projector = Projector(work.features.raw)
        if work.rules.has_linear_leaves:
            self.trend = Trend(work)
        self.best = Split(n_features)
        self.oblique, self.trial = Split(work.max_candidates), Split(work.max_candidates)
        self.rival_values = np.empty((min(MAX_RIVALS, n_features), work.capacity))
        self.projections = np.empty((2, work.capacity))
        cdef float64_t[:, ::1] projections = self.projections
        self.projection, self.spare_projection = &projections[0, 0], &projections[1, 0]

    cdef int find(self, bint may_look_further) except -1 nogil:
        """Find the loaded node's split, leave it in `best` and `projection`, and return 1.

        Return 0 only if no split on any column keeps to the limits. If the promising features
        fail, `may_look_further` allows a scan of them all. The builder allows it once each time
        the rows have halved, so that a chain of small cuts through noise stays cheap.
        """
        cdef intp_t r, winner = -1
        cdef float64_t before
        self.best.clear()
        self.oblique.clear()
        self.work.screen()
        self._choose_rivals()
        cdef bint has_plane = self.is_oblique and self.work.shortlist.n_ranked > 1
        cdef bint has_trend = self.work.rules.has_linear_leaves and self.work.shortlist.n_ranked
        if has_plane or has_trend:
            self.work.accumulate()
        if has_trend:
            self.trend.subtract()
        if has_plane:
            self._try_hyperplanes()
        if self.n_to_gather:
            self.trial.clear()
            self._project_trial()

        self.best.merit = self.oblique.merit
        if self.work.rules.selection != KEEP_ALL:  # a perfect cut on one column always wins
            self.best.merit = min(self.best.merit, self.node.cost)
        self.best.merit -= 1e-8 * self.node.cost
        for r in range(self.n_rivals):
            before = self.best.merit
            self.univariate.try_feature(
                self.rivals[r], self.node, &self.rival_values[r, 0], False, self.best
            )
            if self.best.merit != before:
                winner = r
        before = self.best.merit
        if not self.is_oblique:
            self.univariate.try_everything(True, True, self.best)
        elif self.work.survey.n_varying <= MAX_SCANNED and (
            has_trend or (may_look_further and self._is_like_chance())
        ):
            # Means say little here. The classes may still differ in the middle of a range.
            self.univariate.try_everything(True, False, self.best)
        else:
            self.univariate.try_promising_subsets(self.best)
        if self.best.merit <= 1e-8 * self.node.cost and (
            self.is_oblique or self.best.merit == -INFINITY
        ):
            self.univariate.try_everything(self.best.merit > -INFINITY, True, self.best)

        if self.best.plane.n_terms == 0:
            if self.oblique.plane.n_terms == 0:
                return 0
            self.best.take(self.oblique.plane, self.oblique.gain, self.oblique.merit)
            self.projection, self.spare_projection = self.spare_projection, self.projection
            if self.best.to_subset(self.work.features.raw):
                self._project_best()
        elif winner >= 0 and self.best.merit == before:
            for r in range(self.node.n):
                self.projection[r] = self.rival_values[winner, r]
        else:
            self._project_best()
        if has_trend and self.best.feature[0] < self.work.features.raw.n_numeric:
            self.trend.move_to_bend(
                self.projection, self.oblique_gap if self.best.plane.n_terms > 1 else 0,
                &self.best.plane.threshold,
            )
        return 1

    cdef bint _is_like_chance(self) noexcept nogil:
        """Whether noise could have given the best gain, in a node that is worth a wider search."""
        cdef intp_t n_terms = 1 if self.best.plane.n_terms else self.oblique.plane.n_terms
        cdef float64_t chance = (log(self.node.evidence) + 3 * n_terms) * self.node.nat
        return self.node.evidence > 99.5 and self.best.merit < min(chance, 0.2 * self.node.cost)

    cdef void _choose_rivals(self) noexcept nogil:
        cdef intp_t i, r, feature
        cdef bint is_new
        self.n_rivals = 0
        for i in range(min(self.work.shortlist.n_ranked, N_BEST_RIVALS)):
            feature = self.work.shortlist.ranked[i]
            if self.is_oblique or feature >= self.work.features.raw.n_numeric:
                self.rivals[self.n_rivals] = feature
                self.n_rivals += 1
        for i in range(self.work.features.suspects.shape[0] if self.is_oblique else 0):
            feature = self.work.features.suspects[i]
            is_new = self.n_rivals < MAX_RIVALS and self.work.shortlist.is_drawn(feature)
            for r in range(self.n_rivals):
                is_new &= self.rivals[r] != feature
            if is_new:
                self.rivals[self.n_rivals] = feature
                self.n_rivals += 1
        self.n_to_gather = self.n_rivals

    cdef int _try_hyperplanes(self) except -1 nogil:
        """Leave the best proposal in `oblique`, and its projection in `spare_projection`."""
        cdef intp_t attempt = 0
        cdef float64_t gain, own_gain, charge, floor, kept = 1 - self.work.rules.handicap
        cdef float64_t head_start = 0 if self.work.rules.handicap else HEAD_START
        # Among many features, some always fit by chance. Each term pays for being picked, but
        # never with over half the gain, or wide sparse data is peeled one feature at a time.
        cdef float64_t term_nats = 0.7 * log(max(self.work.survey.n_varying / FREE_FEATURES, 1))
        if self.work.rules.selection == KEEP_ALL:
            term_nats = 0
        while self.direction.propose(attempt):
            attempt += 1
            if not self._to_user_units():
                continue
            self._project_trial()
            charge = self.node.nat * (term_nats * (self.trial.plane.n_terms - 1) - head_start)
            floor = min(self.oblique.merit + charge, 2 * self.oblique.merit) / kept
            gain = self.work.scanner.scan(self.node, self.projection, floor, self.min_gap, False)
            if gain == -INFINITY:
                continue
            own_gain = self.work.scanner.gain_at(
                self.node, self.projection, self.trial.plane.threshold, self.min_gap
            )
            if own_gain < max(gain - OWN_THRESHOLD_NATS * self.node.nat, 0.7 * gain):
                self.trial.plane.threshold, own_gain = self.work.scanner.threshold, gain
            gain *= kept
            self.oblique.take(self.trial.plane, own_gain, max(gain - charge, gain / 2))
            self.oblique_gap = self.min_gap
            self.projection, self.spare_projection = self.spare_projection, self.projection
        return 0

    cdef bint _to_user_units(self) noexcept nogil:
        """Make `trial` from the proposal, with a weight of 1 on the term that matters most."""
        cdef intp_t j, t, feature, n = 0, lead = 0
        cdef const float64_t* weights = &self.direction.weights[0]
        cdef float64_t weight, centre, unit = 1, offset = 0, magnitude = 0, largest = 0
        for j in range(self.work.moments.size):
            if exceeds(fabs(weights[j]), largest):
                lead, largest = j, fabs(weights[j])
        for j in range(self.work.moments.size):
            if fabs(weights[j]) > 1e-9 * largest:
                feature = self.work.moments.feature[j]
                weight = weights[j] * self.work.moments.inverse_spread[j]
                centre = weight * self.work.moments.mean[j]
                weight *= self.work.features.scale[feature]
                centre += weight * self.work.features.shift[feature]
                offset += centre
                magnitude += fabs(centre)
                if j == lead:
                    unit = weight
                self.trial.feature[n], self.trial.weight[n] = feature, weight
                n += 1
        if n < 2:
            return False
        for t in range(n):
            if not 1e-290 < fabs(self.trial.weight[t] / unit) < 1e290:
                unit = 1 if unit > 0 else -1
        for t in range(n):
            self.trial.weight[t] /= unit
        self.trial.plane.n_terms = n
        self.trial.plane.threshold = (self.direction.threshold + offset) / unit
        # Rows that tie on paper differ by rounding, and no threshold may come between them.
        self.min_gap = (1e-9 * largest + 4 * DBL_EPSILON * magnitude) / fabs(unit)
        return all_finite(&self.trial.weight[0], n) and isfinite(self.min_gap)

    cdef int run_block(self, intp_t block) noexcept nogil:
        cdef intp_t start = block_start(self.node.n, block)
        cdef intp_t end = block_start(self.node.n, block + 1), n, r, i
        cdef intp_t width = self.work.features.raw.n_numeric
        cdef bint is_fetched = width <= 128 and self.node.n * width > CACHED_NUMBERS
        cdef float64_t* out
        while start < end:
            n, out = min(32 if is_fetched else CHUNK, end - start), self.projection + start
            if self.projector.plane.n_terms:
                self.projector.project_aimed(
                    self.node.rows + start, n, end - start if is_fetched else 0, out
                )
                if not all_finite(out, n):  # an overflow; NaN goes right, like infinity
                    for i in range(n):
                        if not isfinite(out[i]):
                            out[i] = -DBL_MAX if out[i] < 0 else DBL_MAX
            for r in range(self.n_to_gather):
                self.work.features.raw.gather(
                    self.rivals[r], self.node.rows + start, n, &self.rival_values[r, start]
                )
            start += n
        return 0

    cdef int _project_trial(self) except -1 nogil:
        """Project the rows, and the first time also gather the rivals while they are at hand."""
        self.projector.aim(self.trial.plane)
        self.work.pace.run(
            self, count_blocks(self.node.n), self.node.n * self.work.features.raw.row_cost
        )
        self.projector.release()
        self.n_to_gather = 0
        return 0

    cdef int _project_best(self) except -1 nogil:
        self.projector.project(self.best.plane, self.node.rows, self.node.n, self.projection)
        return self.work.pace.tick(10 * self.node.n)
