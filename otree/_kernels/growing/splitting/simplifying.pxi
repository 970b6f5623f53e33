"""A splitter's weights as people can read them: few, shared, round, and in the user's units."""

cdef intp_t MAX_WEIGHTS = constants.MAX_WEIGHTS
cdef float64_t TERM_SHARE = constants.TERM_SHARE
cdef float64_t RIDGE_ROWS = constants.RIDGE_ROWS
cdef int LEAST_EXPONENT = constants.WEIGHT_EXPONENTS[0]
cdef int GREATEST_EXPONENT = constants.WEIGHT_EXPONENTS[1]
cdef float64_t LEAST_WEIGHT = DBL_MIN / DBL_EPSILON  # a smaller one has no digits to spare
cdef intp_t DROPPED = -1


@cython.final
cdef class Simplifier:
    """Approximates a weighted sum by a simpler one, from the node's moments alone.

    The cost of a change is the part of the sum's variance that the simpler sum no longer explains.
    """

    cdef Moments moments
    cdef const int32_t[::1] family_of
    cdef const float64_t[::1] scale, unit
    cdef const int8_t[::1] sign  # by feature
    cdef bint shortens, is_constrained, follows_target
    cdef intp_t size, n_groups
    # By term, which is a candidate that had a weight.
    cdef int32_t[::1] candidate, feature
    cdef int32_t[::1] leader  # the first term with which it shares its weight, or -1 if dropped
    cdef float64_t[::1] weight  # of the standardised candidate
    cdef float64_t[::1] factor  # from that to a weight in the user's units
    cdef float64_t[::1] user_weight, spare
    cdef float64_t[:, ::1] inverse

    def __init__(self, Context context, Moments moments):
        cdef intp_t size = moments.capacity
        self.moments, self.family_of = moments, context.features.family
        self.scale, self.unit = context.features.scale, context.features.unit
        self.candidate, self.feature, self.leader = np.empty((3, size), np.int32)
        self.weight, self.factor, self.user_weight, self.spare = np.empty((4, size))
        self.sign, self.shortens = context.sign, context.options.has_short_splits
        self.follows_target = context.options.monotone == UPHILL
        self.is_constrained = self.follows_target or context.options.monotone == ALIGNED
        if self.shortens or self.is_constrained:
            self.inverse = np.empty((size, size))

    cdef void take(self, const float64_t[::1] weights) noexcept nogil:
        """Start from these weights of the standardised candidates."""
        cdef intp_t j, n = 0
        cdef float64_t largest = 0
        for j in range(self.moments.size):
            largest = max(largest, fabs(weights[j]))
        for j in range(self.moments.size):
            if fabs(weights[j]) > TIE * largest:
                self.candidate[n], self.feature[n] = j, self.moments.feature[j]
                self.leader[n], self.weight[n] = n, weights[j]
                self.factor[n] = self.moments.inverse_spread[j] * self.scale[self.feature[n]]
                n += 1
        self.size = self.n_groups = n

    cdef bint simplify(self, intp_t response) noexcept nogil:
        """Drop the terms that break a constraint, and shorten the sum. Return whether any is left.

        The other weights make up for each change as far as they can. `response` is the class whose
        sums show the way in which the target rises.
        """
        cdef float64_t variance = self._covariance(&self.weight[0], &self.weight[0])
        cdef int orientation = self._orientation(response) if self.is_constrained else 0
        self._invert()
        while self._drop_misaligned(orientation) or (
            self.shortens and self._make_cheapest_change(variance)
        ):
            pass
        return self.n_groups > 0

    cdef int _orientation(self, intp_t response) noexcept nogil:
        """1 if the sum is to rise with the prediction, and -1 if it is to fall."""
        cdef intp_t s
        cdef float64_t total = 0
        for s in range(self.size):
            if self.follows_target:
                total += self.weight[s] * self.moments.class_sums[response, self.candidate[s]]
            else:
                total += self.weight[s] * self.sign[self.feature[s]]
        return 1 if total >= 0 else -1

    cdef bint _drop_misaligned(self, int orientation) noexcept nogil:
        """Drop one term whose sign breaks a monotone constraint. Return False if none does."""
        cdef intp_t s
        for s in range(self.size if orientation else 0):
            if self.weight[s] * self.sign[self.feature[s]] * orientation < 0:
                self._constrain(s, s)
                return True
        return False

    cdef bint _make_cheapest_change(self, float64_t variance) noexcept nogil:
        """Drop a term, or tie two levels to one weight, if that costs little or the sum is long."""
        cdef intp_t s, t, family, first = 0, second = 0
        cdef float64_t cost, least = INFINITY
        for s in range(self.size - 1 if self.n_groups > 1 else -1, -1, -1):
            if self.leader[s] != s:
                continue
            family = self.family_of[self.feature[s]]
            for t in range(s, -1, -1):  # a term with itself stands for dropping it
                if t < s and (family < 0 or self.family_of[self.feature[t]] != family):
                    break
                cost = self._cost(s, t) if self.leader[t] == t else INFINITY
                if exceeds(least, cost + TIE * variance):
                    least, first, second = cost, s, t
        if least == INFINITY or (
            self.n_groups <= MAX_WEIGHTS and exceeds(least, TERM_SHARE * variance)
        ):
            return False
        self._constrain(first, second)
        return True

    cdef float64_t _covariance(self, const float64_t* a, const float64_t* b) noexcept nogil:
        """The covariance of two sums, given by their weights on the terms."""
        cdef intp_t s, t
        cdef float64_t total = 0
        for s in range(self.size):
            for t in range(self.size):
                total += (
                    a[s] * b[t] * self.moments.correlation[self.candidate[s], self.candidate[t]]
                )
        return total

    cdef void _invert(self) noexcept nogil:
        """Invert the terms' correlations in place, by Gauss-Jordan elimination."""
        cdef intp_t s, t, j, n = self.size
        cdef float64_t pivot, factor, ridge = max(RIDGE_ROWS / self.moments.evidence, COARSE)
        for s in range(n):
            for t in range(n):
                self.inverse[s, t] = self.moments.correlation[self.candidate[s], self.candidate[t]]
            self.inverse[s, s] += ridge * self.moments.own_variance[self.candidate[s]]
        for s in range(n):
            pivot, self.inverse[s, s] = 1 / self.inverse[s, s], 1
            for j in range(n):
                self.inverse[s, j] *= pivot
            for t in range(n):
                if t != s:
                    factor, self.inverse[t, s] = self.inverse[t, s], 0
                    for j in range(n):
                        self.inverse[t, j] -= factor * self.inverse[s, j]

    cdef inline float64_t _cost(self, intp_t s, intp_t t) noexcept nogil:
        """The variance lost if term s must share the weight of term t, or is dropped if s == t."""
        cdef float64_t ratio = 0 if s == t else self.factor[t] / self.factor[s]
        cdef float64_t miss = self.weight[s] - ratio * self.weight[t]
        cdef float64_t spread = (
            self.inverse[s, s] - 2 * ratio * self.inverse[s, t] + ratio * ratio * self.inverse[t, t]
        )
        return miss * miss / spread if spread > 0 else 0

    cdef void _constrain(self, intp_t s, intp_t t) noexcept nogil:
        """Make the change that `_cost` prices, by least squares under one more constraint."""
        cdef intp_t i, j
        cdef float64_t ratio = 0 if s == t else self.factor[t] / self.factor[s]
        cdef float64_t miss = self.weight[s] - ratio * self.weight[t], spread, step
        for i in range(self.size):
            self.spare[i] = self.inverse[s, i] - ratio * self.inverse[t, i]
        spread = self.spare[s] - ratio * self.spare[t]
        for i in range(self.size):
            if self.leader[i] == s:
                self.leader[i] = DROPPED if s == t else t
            if self.leader[i] == DROPPED:
                self.weight[i] = 0
            elif spread > 0:
                step = self.spare[i] / spread
                self.weight[i] -= step * miss
                for j in range(self.size):
                    self.inverse[i, j] -= step * self.spare[j]
        self.n_groups -= 1

    cdef float64_t to_user_units(self, int digits) noexcept nogil:
        """Set `user_weight`, and return the number by which the sum was divided for that.

        The term that matters most gets a weight of 1. With `digits`, the others are rounded, and
        all are scaled by a power of ten. Columns that nearly cancel get the digits that they need.
        """
        cdef intp_t s, lead = 0
        cdef float64_t divisor, largest = 0, most
        cdef int shift
        for s in range(self.size):
            if self.leader[s] == s:
                self.user_weight[s] = self.weight[s] * self.factor[s]
            else:
                self.user_weight[s] = 0 if self.leader[s] < 0 else self.user_weight[self.leader[s]]
            if exceeds(fabs(self.weight[s]), largest):
                lead, largest = s, fabs(self.weight[s])
        divisor = self.user_weight[lead] * (self.unit[self.feature[lead]] if digits else 1)
        for s in range(self.size):
            if self.leader[s] == s and not (
                LEAST_WEIGHT < fabs(self.user_weight[s] / divisor) < 1 / LEAST_WEIGHT
            ):
                divisor = 1 if divisor > 0 else -1
        for s in range(self.size):
            self.user_weight[s] /= divisor
            if not isfinite(self.user_weight[s]):
                return INFINITY
        if not digits:
            return divisor
        shift = self._choose_shift()
        divisor /= times_ten_to(1, shift)
        # So few digits lose a share of their own, even where no columns cancel.
        most = max(TERM_SHARE, times_ten_to(1, 1 - 2 * digits))
        while not self._round(digits, shift, divisor, most):
            digits += 1
        return divisor

    cdef int _choose_shift(self) noexcept nogil:
        """The power of ten that brings the printed weights into range, the smallest above all."""
        cdef intp_t s
        cdef int exponent, least = INT_MAX, greatest = INT_MIN
        for s in range(self.size):
            if self.user_weight[s] != 0:
                exponent = decimal_exponent(self.user_weight[s] * self.unit[self.feature[s]])
                least, greatest = min(least, exponent), max(greatest, exponent)
        if greatest - <float64_t>least > 15:  # no scale would help, and the sum might overflow
            return 0
        return max(LEAST_EXPONENT - least, min(GREATEST_EXPONENT - greatest, 0))

    cdef bint _round(self, int digits, int shift, float64_t divisor, float64_t most) noexcept nogil:
        """Round `user_weight`, unless that would cost more than the share `most`."""
        cdef intp_t s
        cdef float64_t unit, shared, variances
        cdef float64_t* rounded = &self.spare[0]
        cdef const float64_t* exact = &self.weight[0]
        for s in range(self.size):
            unit = self.unit[self.feature[s]]
            rounded[s] = to_digits(self.user_weight[s] * unit, digits, shift) / unit
            rounded[s] = rounded[s] * divisor / self.factor[s]
        shared = self._covariance(rounded, exact)
        variances = self._covariance(rounded, rounded) * self._covariance(exact, exact)
        if digits < 16 and not (shared > 0 and shared * shared >= (1 - most) * variances):
            return False
        for s in range(self.size):
            unit = self.unit[self.feature[s]]
            self.user_weight[s] = to_digits(self.user_weight[s] * unit, digits, shift) / unit
        return True
