"""The linear combination search of CART (Breiman, Friedman, Olshen and Stone, 1984)."""

cimport cython
from libc.math cimport INFINITY

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.directions.climbing cimport HillClimb
from otree._kernels.workspace cimport Workspace

# The book shifts a variable by a quarter of its interquartile range: about this many deviations.
cdef float64_t SHIFT = 0.3372


@cython.final
cdef class LinearCombination(HillClimb):
    cdef intp_t max_iter

    def __init__(self, Workspace work, intp_t max_iter):
        HillClimb.__init__(self, work)
        self.max_iter = max_iter

    cdef int search(self) except -1 nogil:
        cdef intp_t _cycle, j
        cdef float64_t before
        self.start_from_best_axis()
        for _cycle in range(self.max_iter):
            before = self.gain
            for j in range(self.support.size):
                self._improve(j)
            self.keep(self.gain)
            self.settle()
            if not self.gain > before + 1e-3 * self.node.cost:
                break
        return 0

    cdef int _improve(self, intp_t place) except -1 nogil:
        """Change one coefficient, turning the plane about the best of three pivots."""
        cdef intp_t pivot, best_pivot = 0
        cdef float64_t gain, step = 0, best_step = 0, best = -INFINITY
        for pivot in range(-1, 2):
            self.head_along(place, pivot * SHIFT)
            gain = self.best_step(&step)
            if gain > max(best, self.gain) + 1e-9 * self.node.cost:
                best, best_step, best_pivot = gain, step, pivot
        if best > -INFINITY:
            self.head_along(place, best_pivot * SHIFT)
            self.move(best_step, best)
        return 0
