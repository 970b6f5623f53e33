"""Stepwise ridge regression on a node's moments, with no pass over the rows."""

# A candidate with less variance of its own than this is a combination of the chosen ones.
cdef float64_t COLLINEAR = TIE
cdef float64_t NO_GAIN = ROUNDING / 100  # as a share of the residual
cdef float64_t RIDGE_ROWS = constants.RIDGE_ROWS
cdef float64_t F_TO_ENTER = constants.F_TO_ENTER


@cython.final
cdef class Stepwise:
    """Regresses a response, known by its covariances with the candidates, on some of them.

    With the indicator of a group of classes as the response, the weights are Fisher's.
    """

    def __init__(self, Moments moments, Options options):
        cdef intp_t size = moments.capacity
        self.moments, self.options = moments, options
        self.chosen = np.empty(size, np.int32)
        self.factor = aligned(size, size)
        self.free_variance, self.free_covariance, self.coordinates, self.spare = aligned(4, size)
        if options.selection == BACKWARD:
            self.inverse = np.empty((size, size))

    cdef intp_t fit(
        self, const float64_t[::1] covariance, float64_t variance, float64_t[::1] weights
    ) noexcept nogil:
        """Regress a response, given its variance and its covariances with the candidates.

        Features are selected as the options say. Writes a weight for each candidate, and returns
        the number chosen.
        """
        self.start(covariance, variance, self.usual_ridge())
        if self.options.selection == BACKWARD:
            self.add_all()
            self.start_removing()
            while self.remove_worst(self.options.f_to_enter):
                pass
            self.solve_remaining(weights)
            return self.n_chosen
        if self.options.selection == FORWARD:
            while self.add_best(self.options.f_to_enter if self.n_chosen else 0):
                pass
        elif self.options.max_terms < self.moments.size:
            while self.add_best(0):
                pass
        else:
            self.add_all()
        self.solve(weights)
        return self.n_chosen

    cdef void fit_slopes(self, float64_t variance, float64_t[::1] weights) noexcept nogil:
        """Regress a numeric target by forward selection, in order to predict it.

        The ridge is one row's worth of the noise that a first fit leaves. A fixed ridge would
        leave part of a clean trend behind, and that would hide all smaller effects.
        """
        cdef intp_t _fit
        cdef float64_t noise = 1
        for _fit in range(2):
            self.start(self.moments.class_sums[0], variance, noise / self.moments.evidence)
            while self.add_best(F_TO_ENTER):
                pass
            noise = self.residual / variance if variance else 1
        self.solve(weights)

    cdef float64_t usual_ridge(self) noexcept nogil:
        return RIDGE_ROWS / self.moments.evidence

    cdef void start(
        self, const float64_t[::1] covariance, float64_t variance, float64_t ridge
    ) noexcept nogil:
        """Begin a regression with no candidate chosen."""
        cdef intp_t j
        self.ridge, self.residual = max(ridge, 2 * COLLINEAR), variance
        self.n_chosen = self.n_columns = 0
        for j in range(self.moments.size):
            self.free_variance[j] = self.moments.correlation[j, j]
            self.free_variance[j] += self.ridge * self.moments.own_variance[j]
            self.free_covariance[j] = covariance[j]

    cdef inline float64_t _f_statistic(
        self, float64_t gain, float64_t residual, intp_t n_terms
    ) noexcept nogil:
        """The partial F of a term that explains `gain`, among `n_terms` that leave `residual`."""
        cdef float64_t degrees_of_freedom = max(self.moments.evidence - n_terms - 1, 0)
        return gain * degrees_of_freedom / residual if residual > 0 else INFINITY

    cdef inline bint _shares_column(self, intp_t j) noexcept nogil:
        """Whether another chosen candidate comes from the input column of candidate j."""
        cdef intp_t s, column = self.moments.column[j]
        for s in range(self.n_chosen):
            if self.chosen[s] != j and self.moments.column[self.chosen[s]] == column:
                return True
        return False

    cdef bint add_best(self, float64_t f_to_enter) noexcept nogil:
        """Add the candidate that explains most, if its F and `max_terms` allow. Return success.

        A close pair enters together, and competes by its gain for each of its two terms.
        """
        cdef intp_t j, best = -1, partner = -1
        cdef float64_t best_gain = NO_GAIN * self.residual, shared_gain
        cdef const float64_t* own = &self.moments.own_variance[0]
        cdef float64_t* gain = &self.spare[0]
        cdef bint is_full = self.n_columns >= self.options.max_terms
        # What the ridge alone leaves of a copy of a chosen feature is no reason to enter.
        cdef float64_t least = COLLINEAR + self.ridge * (1 + 1 / (1 + self.ridge))
        for j in range(self.moments.size):
            gain[j] = (
                self.free_covariance[j] * self.free_covariance[j]
                / max(self.free_variance[j], COLLINEAR * own[j])
            )
        for j in range(self.moments.size):
            if exceeds(gain[j], best_gain) and self.free_variance[j] > least * own[j]:
                if not is_full or self._shares_column(j):
                    best, best_gain = j, gain[j]
        for j in range(self.moments.n_numeric if self.moments.has_pairs else 0):
            if self.moments.partner[j] >= 0 and self.n_columns + 2 <= self.options.max_terms:
                shared_gain = self._pair_gain(self.moments.partner[j], j) / 2
                if exceeds(shared_gain, max(best_gain, 0)):
                    best, partner, best_gain = j, self.moments.partner[j], shared_gain
        if best < 0:
            return False
        if self._f_statistic(best_gain, self.residual - best_gain, self.n_chosen + 1) < f_to_enter:
            return False
        if partner >= 0:
            self._add(partner)
        self._add(best)
        return True

    cdef float64_t _pair_gain(self, intp_t i, intp_t j) noexcept nogil:
        """What two candidates would explain together; 0 if either adds nothing to the chosen."""
        cdef intp_t s
        cdef float64_t shared = self.moments.correlation[i, j], slope, variance, covariance
        if not self.free_variance[i] > COLLINEAR:
            return 0
        for s in range(self.n_chosen):
            shared -= self.factor[s, i] * self.factor[s, j]
        slope = shared / self.free_variance[i]
        variance = self.free_variance[j] - slope * shared
        if not variance > self.ridge * self.moments.own_variance[j]:
            return 0
        covariance = self.free_covariance[j] - slope * self.free_covariance[i]
        return self.free_covariance[i] ** 2 / self.free_variance[i] + covariance ** 2 / variance

    cdef void add_all(self) noexcept nogil:
        cdef intp_t j
        for j in range(self.moments.size):
            if self.free_variance[j] > COLLINEAR * self.moments.own_variance[j]:
                self._add(j)

    cdef void _add(self, intp_t j) noexcept nogil:
        """One step of a pivoted Cholesky factorisation."""
        cdef intp_t i, s = self.n_chosen, width = self.moments.width
        cdef float64_t* column = &self.factor[s, 0]
        cdef float64_t pivot = sqrt(self.free_variance[j]), inverse = 1 / pivot
        cdef float64_t coordinate = self.free_covariance[j] * inverse
        memcpy(column, &self.moments.correlation[j, 0], width * sizeof(float64_t))
        for i in range(s):
            self.spare[i] = -self.factor[i, j]
        add_rows(&self.factor[0, 0], s, self.factor.shape[1], &self.spare[0], width, column)
        for i in range(self.moments.size):
            column[i] *= inverse
            self.free_variance[i] -= column[i] * column[i]
            self.free_covariance[i] -= column[i] * coordinate
        column[j] = pivot
        self.free_variance[j] = self.free_covariance[j] = 0
        self.residual -= coordinate * coordinate
        self.coordinates[s] = coordinate
        if self.options.max_terms < self.moments.size:
            self.n_columns += not self._shares_column(j)
        self.chosen[s] = j
        self.n_chosen += 1

    cdef void solve(self, float64_t[::1] weights) noexcept nogil:
        """The weights of the candidates added so far; zero for the others."""
        cdef intp_t s, t
        cdef float64_t total
        memset(&weights[0], 0, self.moments.width * sizeof(float64_t))
        for s in range(self.n_chosen - 1, -1, -1):
            total = self.coordinates[s]
            for t in range(s + 1, self.n_chosen):
                total -= self.factor[s, self.chosen[t]] * weights[self.chosen[t]]
            weights[self.chosen[s]] = total / self.factor[s, self.chosen[s]]

    cdef void start_removing(self) noexcept nogil:
        """Invert the matrix of the chosen candidates, and keep their weights in `spare`."""
        cdef intp_t s, t, i, j
        cdef float64_t pivot, factor
        self.solve(self.spare)
        for s in range(self.n_chosen):
            for t in range(self.n_chosen):
                i, j = self.chosen[s], self.chosen[t]
                self.inverse[i, j] = self.moments.correlation[i, j]
            self.inverse[i, i] += self.ridge * self.moments.own_variance[i]
        for s in range(self.n_chosen):  # Gauss-Jordan, in place
            j = self.chosen[s]
            pivot, self.inverse[j, j] = 1 / self.inverse[j, j], 1
            for t in range(self.n_chosen):
                self.inverse[j, self.chosen[t]] *= pivot
            for t in range(self.n_chosen):
                if t != s:
                    factor, self.inverse[self.chosen[t], j] = self.inverse[self.chosen[t], j], 0
                    for i in range(self.n_chosen):
                        self.inverse[self.chosen[t], self.chosen[i]] -= (
                            factor * self.inverse[j, self.chosen[i]]
                        )

    cdef bint remove_worst(self, float64_t f_to_stay) noexcept nogil:
        """Drop the weakest term if its F is too low or `max_terms` is exceeded. Return success."""
        cdef intp_t s, t, j, worst = -1
        cdef float64_t loss, least = INFINITY, factor
        if self.n_chosen <= 1:
            return False
        for s in range(self.n_chosen - 1, -1, -1):
            j = self.chosen[s]
            loss = self.spare[j] * self.spare[j] / self.inverse[j, j]
            if worst < 0 or exceeds(least, loss + NO_GAIN * self.residual):
                worst, least = s, loss
        if (
            self.n_columns <= self.options.max_terms
            and self._f_statistic(least, self.residual, self.n_chosen) >= f_to_stay
        ):
            return False
        j = self.chosen[worst]
        if self.options.max_terms < self.moments.size:
            self.n_columns -= not self._shares_column(j)
        self.n_chosen -= 1
        for s in range(worst, self.n_chosen):
            self.chosen[s] = self.chosen[s + 1]
        for s in range(self.n_chosen):
            factor = self.inverse[self.chosen[s], j] / self.inverse[j, j]
            self.spare[self.chosen[s]] -= factor * self.spare[j]
            for t in range(self.n_chosen):
                self.inverse[self.chosen[s], self.chosen[t]] -= (
                    factor * self.inverse[j, self.chosen[t]]
                )
        self.spare[j] = 0
        self.residual += least
        return True

    cdef void solve_remaining(self, float64_t[::1] weights) noexcept nogil:
        """The weights of the candidates not yet removed; zero for the others."""
        memcpy(&weights[0], &self.spare[0], self.moments.width * sizeof(float64_t))
