"""What a column pays to enter a split, for having been of little use so far.

Among many columns of noise, one beats the real ones in most small nodes. So a column's prior
probability follows its recent gains, and it pays the logarithm of its odds against the best.
"""

cdef float64_t CLEAR_GAIN = constants.CLEAR_Z**2, FORGOTTEN = constants.FORGOTTEN_SHARE


@cython.final
cdef class Relevance:
    cdef float64_t strength
    cdef float64_t[::1] use
    cdef float64_t[::1] penalty  # by column, in units of what one fitted number gains by chance

    def __init__(self, intp_t n_columns, float64_t strength):
        self.strength, (self.use, self.penalty) = strength, np.zeros((2, n_columns))

    cdef void credit(self, intp_t column, float64_t share, float64_t gain) noexcept nogil:
        """For its share of a split that gained so many times what chance would."""
        self.use[column] += share * sqrt(clip(gain - CLEAR_GAIN, 0, 1e100))

    cdef void update(self) noexcept nogil:
        """Before each tree. What is forgotten also keeps a chance open for the unused columns."""
        cdef intp_t j, n = self.use.shape[0]
        cdef float64_t most = 0, floor = ROUNDING
        for j in range(n):
            floor += FORGOTTEN * self.use[j] / n
            self.use[j] *= 1 - FORGOTTEN
            most = max(most, self.use[j])
        for j in range(n):
            self.penalty[j] = self.strength * log((most + floor) / (self.use[j] + floor))
