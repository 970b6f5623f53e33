"""OC1 (Murthy, Kasif and Salzberg, 1994): hill climbing with random jumps and restarts."""

cdef float64_t STAGNATION = constants.OC1_STAGNATION


@cython.final
cdef class Perturbation(HillClimb):
    """Climbs from the best single feature, then from random planes drawn by the node's seed."""

    cdef intp_t restarts, jumps
    cdef float64_t stagnation  # the chance of taking a step that gains nothing

    def __init__(self, Context context, Moments moments, intp_t restarts, intp_t jumps):
        HillClimb.__init__(self, context, moments)
        self.restarts, self.jumps = restarts, jumps

    cdef int search(self, Node node) except -1 nogil:
        cdef intp_t start, j
        if node.total_count < 2 * self.support.size:
            return 0  # too few rows to fix a hyperplane
        for start in range(self.restarts + 1):
            if start == 0:
                self.start_from_best_axis(node)
            else:
                for j in range(self.support.size):
                    self.plane[j] = 2 * uniform(&self.random_state) - 1
                self.settle(node)
            self.stagnation = 1
            while not self._is_perfect(node) and (self._perturb_each(node) or self._jump(node)):
                pass
            self.keep(node, self.gain)
            if self._is_perfect(node):
                break
        return 0

    cdef inline bint _is_perfect(self, Node node) noexcept nogil:
        return self.gain >= node.cost * (1 - TIE)

    cdef int _perturb_each(self, Node node) except -1 nogil:
        """Set each coefficient in turn to its best value. Return whether the gain rose enough."""
        cdef intp_t index
        cdef float64_t step = 0, gain, before = self.gain, tolerance = TIE * node.cost
        for index in range(self.support.size + 1):
            self.head_along(index, 0)
            gain = self.best_step(node, &step)
            if gain > self.gain + tolerance:
                self.move(step, gain)
                self.stagnation = 1
            elif fabs(gain - self.gain) <= tolerance:
                if uniform(&self.random_state) < self.stagnation:
                    self.move(step, gain)
                self.stagnation -= STAGNATION
        return self.gain > before + CONVERGED * node.cost

    cdef int _jump(self, Node node) except -1 nogil:
        """Try random directions, and return 1 as soon as one leads out of the local optimum."""
        cdef intp_t _attempt, j
        cdef float64_t step = 0, gain, before = self.gain
        for _attempt in range(self.jumps):
            for j in range(self.support.size + 1):
                self.heading[j] = 2 * uniform(&self.random_state) - 1
            self.support.project(self.heading, self.rate)
            gain = self.best_step(node, &step)
            if gain > self.gain + TIE * node.cost:
                self.move(step, gain)
                if gain > before + CONVERGED * node.cost:
                    return 1
        return 0
