"""Ridge logistic regression between two groups of classes, by Newton steps."""

cimport cython
from libc.math cimport exp, fabs, log1p, sqrt

import numpy as np

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.directions.smooth cimport SmoothFit
from otree._kernels.simd cimport dot
from otree._kernels.workspace cimport Workspace


@cython.final
cdef class Logistic(SmoothFit):
    cdef float64_t[::1] curvature, scaled
    cdef float64_t[:, ::1] factor

    def __init__(self, Workspace work, float64_t regularization, intp_t max_iter):
        SmoothFit.__init__(self, work, regularization, max_iter, 1)
        self.curvature, self.scaled = np.empty((2, work.capacity))
        self.factor = np.empty((work.max_candidates + 1, work.max_candidates + 1))

    cdef float64_t loss(self) noexcept nogil:
        cdef intp_t i
        cdef float64_t total = 0, unit = self.node.evidence / self.node.total_weight
        cdef float64_t sign, margin, odds, wrong, weight
        for i in range(self.node.n):
            sign = 2 * <int>self.inside[self.node.label[i]] - 1
            margin, weight = sign * self.margin[i], unit * self.node.weight[i]
            odds = exp(-fabs(margin))
            wrong = (odds if margin > 0 else 1) / (1 + odds)
            total += weight * (log1p(odds) + max(-margin, 0))
            self.pull[i] = -sign * weight * wrong
            self.curvature[i] = weight * odds / ((1 + odds) * (1 + odds))
        return total

    cdef int minimise(self) except -1 nogil:
        cdef intp_t _iteration
        cdef float64_t value = self.evaluate(&self.plane[0]), before
        for _iteration in range(self.max_iter):
            self.differentiate()
            self._newton_step()
            before, value = value, self.descend(value)
            if before - value <= 1e-4 * value:
                break
        return 0

    cdef int _newton_step(self) except -1 nogil:
        """Factor the Hessian row by row as it is formed, and solve for `step`."""
        cdef intp_t i, j, k, n = self.node.n, size = self.support.size + 1
        cdef const float64_t* column
        cdef float64_t entry
        for j in range(size):
            column = self.support.column(j)
            for i in range(n):
                self.scaled[i] = self.curvature[i] * column[i]
            for k in range(j + 1):
                entry = dot(&self.scaled[0], self.support.column(k), n)
                entry -= dot(&self.factor[j, 0], &self.factor[k, 0], k)
                if k < j:
                    self.factor[j, k] = entry / self.factor[k, k]
                else:
                    entry += self.regularization if j < size - 1 else 0
                    self.factor[j, j] = sqrt(max(entry, 1e-9))
            entry = -self.gradient[j] - dot(&self.factor[j, 0], &self.step[0], j)
            self.step[j] = entry / self.factor[j, j]
            self.work.pace.tick(n * (j + 1))
        for j in range(size - 1, -1, -1):
            for k in range(j + 1, size):
                self.step[j] -= self.factor[k, j] * self.step[k]
            self.step[j] /= self.factor[j, j]
        return 0
