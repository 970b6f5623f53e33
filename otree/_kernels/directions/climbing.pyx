"""The exact line search that CART's linear combinations and OC1 share."""

cimport cython
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.string cimport memcpy, memset

import numpy as np

from otree._kernels.common cimport ENTROPY
from otree._kernels.sample cimport purity, xlogx
from otree._kernels.simd cimport axpy, dot
from otree._kernels.workspace cimport Workspace


cdef class HillClimb(DirectSearch):
    def __init__(self, Workspace work):
        DirectSearch.__init__(self, work)
        self.heading = np.zeros(work.moments.capacity + 1)
        self.rate = np.empty(work.capacity)
        self.high, self.low, self.terms = np.empty((3, work.node.targets.n_classes))

    cdef int start_from_best_axis(self) except -1 nogil:
        cdef intp_t j, best = 0
        cdef float64_t gain, floor = -INFINITY
        for j in range(self.support.size):
            memcpy(&self.values[0], self.support.column(j), self.node.n * sizeof(float64_t))
            gain = self.gain_of_values(floor)
            if gain > -INFINITY:
                best, floor = j, gain
        memset(&self.plane[0], 0, (self.support.size + 1) * sizeof(float64_t))
        self.plane[best] = 1
        return self.settle()

    cdef int settle(self) except -1 nogil:
        """Give the plane weights of length 1 and its best constant, and set `values` and `gain`."""
        cdef intp_t i, size = self.support.size
        cdef float64_t length = sqrt(dot(&self.plane[0], &self.plane[0], size))
        for i in range(size):
            self.plane[i] /= length if length > 0 else 1
        self.plane[size] = 0
        self.support.project(&self.plane[0], &self.values[0])
        self.gain = self.gain_of_values(-INFINITY)
        if self.gain > -INFINITY:
            self.plane[size] = -self.work.scanner.threshold
            for i in range(self.node.n):
                self.values[i] += self.plane[size]
        return 0

    cdef void head_along(self, intp_t place, float64_t constant) noexcept nogil:
        """Head for a change of one coefficient, with `constant` times as much in the last."""
        cdef intp_t i
        cdef const float64_t* column = self.support.column(place)
        memset(&self.heading[0], 0, (self.support.size + 1) * sizeof(float64_t))
        self.heading[self.support.size] = constant
        self.heading[place] += 1
        for i in range(self.node.n):
            self.rate[i] = column[i] + constant

    cdef float64_t best_step(self, float64_t* step) except? -1 nogil:
        """Find the best step along the heading and return its gain, or -inf if there is none.

        Each row changes sides at one step, so sorting those steps gives every split on the line.
        """
        cdef intp_t i, k, item, n = 0
        cdef bint is_entropy = self.node.criterion == ENTROPY
        cdef float64_t* keys = &self.work.sorter.keys[0]
        cdef float64_t weight = 0, count = 0, high_sum = 0, low_sum = 0, sign, mass, term, score
        cdef float64_t total = self.node.total_weight, best = -INFINITY
        memset(&self.high[0], 0, self.node.n_classes * sizeof(float64_t))
        for i in range(self.node.n):  # start from a step of minus infinity
            if fabs(self.rate[i]) > 1e-9:
                keys[n], self.work.sorter.index[n] = -self.values[i] / self.rate[i], i
                n += 1
                sign = 0.5 - copysign(0.5, self.rate[i])  # 1 if it is negative, with no branch
            else:
                sign = self.values[i] > 0
            self.high[self.node.label[i]] += sign * self.node.mass[i]
            weight += sign * self.node.weight[i]
            count += sign * self.node.count[i]
        self.work.sorter.sort(0, n)
        for k in range(self.node.n_classes):
            self.low[k] = self.node.totals[k] - self.high[k]
            self.terms[k] = xlogx(self.high[k]) + xlogx(self.low[k]) if is_entropy else 0
            high_sum += self.terms[k] if is_entropy else self.high[k] * self.high[k]
            low_sum += 0 if is_entropy else self.low[k] * self.low[k]
        for i in range(n - 1):
            item = self.work.sorter.index[i]
            k, sign = self.node.label[item], copysign(1, self.rate[item])
            mass = sign * self.node.mass[item]
            weight += sign * self.node.weight[item]
            count += sign * self.node.count[item]
            self.high[k] += mass
            self.low[k] -= mass
            if is_entropy:  # high_sum holds both sides
                term = xlogx(self.high[k]) + xlogx(self.low[k])
                high_sum += term - self.terms[k]
                self.terms[k] = term
            else:
                high_sum += mass * (2 * self.high[k] - mass)
                low_sum -= mass * (2 * self.low[k] + mass)
            score = self._purity(high_sum, weight) + self._purity(low_sum, total - weight)
            if (
                score > best + 1e-9 * self.node.cost
                and keys[i + 1] - keys[i] > 1e-7 * (1 + fabs(keys[i]))
                and self.work.scanner.allows(self.node, weight, count)
            ):
                best, step[0] = score, (keys[i] + keys[i + 1]) / 2
        self.work.pace.tick(20 * self.node.n)
        return best - purity(self.node.criterion, &self.node.totals[0], self.node.n_classes, total)

    @cython.final
    cdef inline float64_t _purity(self, float64_t total, float64_t weight) noexcept nogil:
        if self.node.criterion == ENTROPY:
            return total - xlogx(weight)
        return total / weight if weight > 1e-9 * self.node.total_weight else 0

    cdef int move(self, float64_t step, float64_t gain) except -1 nogil:
        axpy(step, &self.heading[0], self.support.size + 1, &self.plane[0])
        axpy(step, &self.rate[0], self.node.n, &self.values[0])
        self.gain = gain
        return 0

    cdef int try_heading(self) except -1 nogil:
        """Take the best step along the heading if it gains something, and return whether."""
        cdef float64_t step = 0, gain = self.best_step(&step)
        if not gain > self.gain + 1e-9 * self.node.cost:
            return 0
        self.move(step, gain)
        return 1
