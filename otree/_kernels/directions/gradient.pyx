"""L-BFGS on the impurity of a soft split, in which a sigmoid shares each row between the sides."""

cimport cython
from libc.math cimport exp, log, sqrt

import numpy as np

from otree._kernels.common cimport GINI, SQUARED_ERROR, float64_t, intp_t
from otree._kernels.directions.smooth cimport SmoothFit
from otree._kernels.simd cimport axpy, dot
from otree._kernels.workspace cimport Workspace

cdef enum:
    MEMORY = 8


@cython.final
cdef class Gradient(SmoothFit):
    cdef float64_t[::1] high, low  # the mass of each class on the two sides
    cdef float64_t[:, ::1] moves, changes  # the last steps, and what they did to the gradient

    def __init__(self, Workspace work, float64_t regularization, intp_t max_iter, intp_t groupings):
        SmoothFit.__init__(self, work, regularization, max_iter, groupings)
        self.high, self.low = np.empty((2, work.node.targets.n_classes))
        self.moves, self.changes = np.empty((2, MEMORY, work.max_candidates + 1))

    cdef float64_t loss(self) noexcept nogil:
        cdef intp_t i, k
        cdef float64_t tiny = 1e-12 * self.node.total_weight, up, total = 0
        cdef float64_t high_weight = tiny, low_weight = tiny, by_weight = 0, high, low
        cdef bint is_quadratic = self.node.criterion == GINI or self.node.criterion == SQUARED_ERROR
        cdef float64_t unit = (
            1 / self.node.nat if is_quadratic else self.node.evidence / self.node.total_weight
        )
        for k in range(self.node.n_classes):
            high = low = 0
            for i in range(self.node.class_start[k], self.node.class_start[k + 1]):
                up = 1 / (1 + exp(min(-self.margin[i], 500)))
                self.pull[i] = up * (1 - up)
                high += self.node.mass[i] * up
                low += self.node.mass[i] * (1 - up)
                high_weight += self.node.weight[i] * up
                low_weight += self.node.weight[i] * (1 - up)
            self.high[k], self.low[k] = high, low
        for k in range(self.node.n_classes):  # `high` ends as the derivative by the mass
            if is_quadratic:
                high, low = self.high[k] / high_weight, self.low[k] / low_weight
                total -= high * self.high[k] + low * self.low[k]
                by_weight += high * high - low * low
                self.high[k] = 2 * (low - high)
            else:
                high = log((self.high[k] + tiny) / high_weight)
                low = log((self.low[k] + tiny) / low_weight)
                total -= high * self.high[k] + low * self.low[k]
                self.high[k] = low - high
        for i in range(self.node.n):
            self.pull[i] *= unit * (
                self.node.mass[i] * self.high[self.node.label[i]] + self.node.weight[i] * by_weight
            )
        if is_quadratic:
            total += self.node.cost if self.node.targets.is_numeric else self.node.total_weight
        return unit * total

    cdef int minimise(self) except -1 nogil:
        cdef intp_t _iteration, j, slot, n_pairs = 0, size = self.support.size + 1
        cdef float64_t value = self.evaluate(&self.plane[0]), before, bend
        self.differentiate()
        for _iteration in range(self.max_iter):
            self._quasi_newton_step(n_pairs)
            before, value = value, self.descend(value)
            if before - value <= 1e-5 * value:
                break
            for j in range(size):
                self.trial[j] = self.gradient[j]
            self.differentiate()
            bend = dot(&self.step[0], &self.gradient[0], size)
            bend -= dot(&self.step[0], &self.trial[0], size)
            if bend > 1e-9 * (before - value):  # the loss is not convex; other pairs mislead
                slot = n_pairs % MEMORY
                for j in range(size):
                    self.moves[slot, j] = self.step[j]
                    self.changes[slot, j] = self.gradient[j] - self.trial[j]
                n_pairs += 1
        return 0

    cdef void _quasi_newton_step(self, intp_t n_pairs) noexcept nogil:
        """The two-loop recursion (Nocedal, 1980)."""
        cdef intp_t j, pair, size = self.support.size + 1, first = max(n_pairs - MEMORY, 0)
        cdef float64_t share[MEMORY]
        cdef float64_t scale
        cdef float64_t* step = &self.step[0]
        cdef float64_t* move
        cdef float64_t* change
        for j in range(size):
            step[j] = -self.gradient[j]
        for pair in range(n_pairs - 1, first - 1, -1):
            move, change = &self.moves[pair % MEMORY, 0], &self.changes[pair % MEMORY, 0]
            share[pair % MEMORY] = dot(move, step, size) / dot(move, change, size)
            axpy(-share[pair % MEMORY], change, size, step)
        if n_pairs:
            pair = (n_pairs - 1) % MEMORY
            move, change = &self.moves[pair, 0], &self.changes[pair, 0]
            scale = dot(move, change, size) / dot(change, change, size)
        else:
            scale = 1 / sqrt(max(dot(step, step, size), 1))
        for j in range(size):
            step[j] *= scale
        for pair in range(first, n_pairs):
            move, change = &self.moves[pair % MEMORY, 0], &self.changes[pair % MEMORY, 0]
            scale = share[pair % MEMORY] - dot(change, step, size) / dot(move, change, size)
            axpy(scale, move, size, step)
