"""A node's linear trend. Linear leaves will fit it anyway, so splits should seek what it misses."""

cimport cython

import numpy as np

from otree._kernels.common cimport intp_t
from otree._kernels.partition cimport Plane
from otree._kernels.simd cimport dot

cdef float64_t F_TO_ENTER = 4
# Part of the trend stays, because a column with a strong effect tends to change the others' slopes.
cdef float64_t SHARE = 0.8


@cython.final
cdef class Trend:
    def __init__(self, Workspace work):
        self.work, self.node = work, work.node
        self.projector = Projector(work.features.tame)
        self.feature = np.empty(work.moments.capacity, np.int32)
        self.weight = np.empty(work.moments.capacity)
        self.fitted = np.empty(work.capacity)

    cdef int subtract(self) except -1 nogil:
        """Replace the node's targets by their residuals. Its moments stay those of the targets."""
        cdef intp_t i, j, n = 0
        cdef float64_t mean
        self.work.stepwise.start(
            &self.work.moments.class_sums[0, 0], self.node.cost / self.node.total_weight,
            self.work.stepwise.usual_ridge(),
        )
        while self.work.stepwise.add_best(F_TO_ENTER):
            pass
        self.work.stepwise.solve(&self.weight[0])
        for j in range(self.work.moments.size):
            if self.weight[j] != 0:
                self.feature[n] = self.work.moments.feature[j]
                self.weight[n] = SHARE * self.weight[j] * self.work.moments.inverse_spread[j]
                n += 1
        self.projector.project(
            Plane(n, &self.feature[0], &self.weight[0], 0), self.node.rows, self.node.n,
            &self.fitted[0],
        )
        for i in range(self.node.n - 1, -1, -1):
            self.fitted[i] -= self.fitted[0]
        mean = dot(&self.fitted[0], &self.node.weight[0], self.node.n) / self.node.total_weight
        self.node.cost = self.node.totals[0] = 0
        for i in range(self.node.n):
            self.node.mass[i] -= self.node.weight[i] * (self.fitted[i] - mean)
            self.node.totals[0] += self.node.mass[i]
            self.node.cost += self.node.mass[i] * self.node.mass[i] / self.node.weight[i]
        self.node.nat = 2 * self.node.cost / self.node.evidence
        return self.work.pace.tick(self.node.n * self.work.features.raw.row_cost)
