"""A node's linear trend. Linear leaves will fit it anyway, so splits should seek what it misses."""

cimport cython
from libc.math cimport INFINITY

import numpy as np

from otree._kernels.common cimport between, goes_left, intp_t
from otree._kernels.partition cimport Plane
from otree._kernels.simd cimport dot

cdef float64_t ROWS_FOR_A_SLOPE = 15
cdef float64_t NATS_TO_MOVE = 4


cdef inline float64_t saved_by_a_line(Sums s) noexcept nogil:
    """The squares of y that a line in x explains."""
    cdef float64_t scatter = s.xx - s.x * s.x / s.weight, product = s.xy - s.x * s.y / s.weight
    return s.y * s.y / s.weight + (product * product / scatter if scatter > 1e-9 * s.xx else 0)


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
        self.work.stepwise.fit_trend(&self.weight[0])
        for j in range(self.work.moments.size):
            if self.weight[j] != 0:
                self.feature[n] = self.work.moments.feature[j]
                self.weight[n] = self.weight[j] * self.work.moments.inverse_spread[j]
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

    cdef int move_to_bend(
        self, const float64_t* projection, float64_t min_gap, float64_t* threshold
    ) except -1 nogil:
        """Move a threshold to where a line on each side fits the residuals clearly better.

        It was found as if the sides were flat, which finds a step but not a bend.
        """
        cdef intp_t i, place = -1, n = self.node.n
        cdef float64_t* keys = &self.work.sorter.keys[0]
        cdef float64_t gain, best = -INFINITY, own = INFINITY, middle, scale, least
        cdef Sums left = Sums(0, 0, 0, 0, 0, 0), total = left
        for i in range(n):
            keys[i], self.work.sorter.index[i] = projection[i], i
        self.work.sorter.sort(0, n)
        middle, scale = threshold[0] / 2, 1 / (keys[n - 1] / 2 - keys[0] / 2)
        least = ROWS_FOR_A_SLOPE * self.node.total_weight / self.node.evidence * 0.999
        for i in range(n):
            self._add(&total, i, (projection[i] / 2 - middle) * scale)
        for i in range(n - 1):
            self._add(&left, self.work.sorter.index[i], (keys[i] / 2 - middle) * scale)
            gain = saved_by_a_line(left) + saved_by_a_line(Sums(
                total.weight - left.weight, 0, total.x - left.x, total.xx - left.xx,
                total.y - left.y, total.xy - left.xy,
            ))
            if goes_left(keys[i], threshold[0]):
                own = gain
            if (
                gain > best + 1e-9 * self.node.cost
                and keys[i + 1] - keys[i] > min_gap
                and min(left.weight, total.weight - left.weight) >= least
                and self.work.scanner.allows(self.node, left.weight, left.count)
            ):
                best, place = gain, i
        if best > own + NATS_TO_MOVE * self.node.nat:
            threshold[0] = between(keys[place], keys[place + 1])
        return 0

    cdef inline void _add(self, Sums* sums, intp_t i, float64_t x) noexcept nogil:
        sums.weight += self.node.weight[i]
        sums.count += self.node.count[i]
        sums.x += self.node.weight[i] * x
        sums.xx += self.node.weight[i] * x * x
        sums.y += self.node.mass[i]
        sums.xy += self.node.mass[i] * x
