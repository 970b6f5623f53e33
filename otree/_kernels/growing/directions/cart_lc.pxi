"""The linear combination search of CART (Breiman, Friedman, Olshen and Stone, 1984)."""

cdef float64_t SHIFT = constants.CART_SHIFT


@cython.final
cdef class LinearCombination(HillClimb):
    """Starts from the best single feature, and improves each weight in turn. Deterministic."""

    cdef intp_t max_iter

    def __init__(self, Context context, Moments moments, intp_t max_iter):
        HillClimb.__init__(self, context, moments)
        self.max_iter = max_iter

    cdef int search(self, Node node) except -1 nogil:
        cdef intp_t _cycle, j
        cdef float64_t before
        self.start_from_best_axis(node)
        for _cycle in range(self.max_iter):
            before = self.gain
            for j in range(self.support.size):
                self._improve(node, j)
            self.keep(node, self.gain)
            self.settle(node)
            if not self.gain > before + CONVERGED * node.cost:
                break
        return 0

    cdef int _improve(self, Node node, intp_t index) except -1 nogil:
        """Change one coefficient, turning the plane about the best of three pivots."""
        cdef intp_t pivot, best_pivot = 0
        cdef float64_t gain, step = 0, best_step = 0, best = -INFINITY
        for pivot in range(-1, 2):
            self.head_along(index, pivot * SHIFT)
            gain = self.best_step(node, &step)
            if gain > max(best, self.gain) + TIE * node.cost:
                best, best_step, best_pivot = gain, step, pivot
        if best > -INFINITY:
            self.head_along(index, best_pivot * SHIFT)
            self.move(best_step, best)
        return 0
