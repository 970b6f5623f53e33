"""OC1 (Murthy, Kasif and Salzberg, 1994): hill climbing with random jumps and restarts."""

cimport cython
from libc.math cimport fabs

from otree._kernels.common cimport float64_t, intp_t, uniform
from otree._kernels.directions.climbing cimport HillClimb
from otree._kernels.workspace cimport Workspace


@cython.final
cdef class Perturbation(HillClimb):
    cdef intp_t restarts, jumps
    cdef float64_t stagnation  # the chance of taking a step that gains nothing

    def __init__(self, Workspace work, intp_t restarts, intp_t jumps):
        HillClimb.__init__(self, work)
        self.restarts, self.jumps = restarts, jumps

    cdef int search(self) except -1 nogil:
        cdef intp_t start, j
        if self.node.total_count < 2 * self.support.size:
            return 0  # too few rows to fix a hyperplane
        for start in range(self.restarts + 1):
            if start == 0:
                self.start_from_best_axis()
            else:
                for j in range(self.support.size):
                    self.plane[j] = 2 * uniform(&self.random_state) - 1
                self.settle()
            self.stagnation = 1
            while not self._is_perfect() and (self._perturb_each() or self._jump()):
                pass
            self.keep(self.gain)
            if self._is_perfect():
                break
        return 0

    cdef inline bint _is_perfect(self) noexcept nogil:
        return self.gain >= self.node.cost * (1 - 1e-9)

    cdef int _perturb_each(self) except -1 nogil:
        """Set each coefficient in turn to its best value, and return whether that was worth it."""
        cdef intp_t place
        cdef float64_t step = 0, gain, before = self.gain, tolerance = 1e-9 * self.node.cost
        for place in range(self.support.size + 1):
            self.head_along(place, 0)
            gain = self.best_step(&step)
            if gain > self.gain + tolerance:
                self.move(step, gain)
                self.stagnation = 1
            elif fabs(gain - self.gain) <= tolerance:
                if uniform(&self.random_state) < self.stagnation:
                    self.move(step, gain)
                self.stagnation -= 0.1
        return self.gain > before + 1e-3 * self.node.cost

    cdef int _jump(self) except -1 nogil:
        """Try random headings until one leads out of the local minimum, and return whether."""
        cdef intp_t _attempt, j
        cdef float64_t before = self.gain
        for _attempt in range(self.jumps):
            for j in range(self.support.size + 1):
                self.heading[j] = 2 * uniform(&self.random_state) - 1
            self.support.project(&self.heading[0], &self.rate[0])
            if self.try_heading() and self.gain > before + 1e-3 * self.node.cost:
                return 1
        return 0
