"""Cuts on one feature across which a scorecard's strongest terms act differently.

This is the score test of model-based recursive partitioning (Zeileis, Hothorn and Hornik, 2008),
taken for each term by itself.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t

import numpy as np

from otree._kernels.common cimport COARSE, Monitor, exceeds, float64_t, intp_t
from otree._kernels.data cimport Table, Targets
from otree._kernels.simd cimport axpy, padded

cdef enum:  # the sums of a bin: two sizes, two for each output, and three for each term
    COUNT = 0
    WEIGHT = 1
    OUTPUTS = 2


@cython.final
cdef class Interactions:
    """A side may shift each output, and change the weight of each term for which that pays."""

    cdef Table table
    cdef Bins bins
    cdef Design design
    cdef Targets targets
    cdef Monitor monitor
    cdef float64_t min_count, min_weight
    # The state of one call.
    cdef const Ramp[::1] terms
    cdef intp_t n_outputs
    cdef float64_t penalty, ridge
    cdef float64_t[:, ::1] sums
    cdef float64_t[::1] right

    def __init__(
        self, Bins bins, Design design, Targets targets, float64_t min_count, float64_t min_weight,
        Monitor monitor,
    ):
        self.table, self.bins, self.design, self.targets = bins.table, bins, design, targets
        self.min_count, self.min_weight, self.monitor = min_count, min_weight, monitor

    def find(
        self, const int32_t[::1] rows, const float64_t[:, ::1] gradient,
        const float64_t[:, ::1] hessian, terms, const uint8_t[::1] is_allowed, float64_t penalty,
        float64_t ridge,
    ):
        """Return for each feature twice the loss that its best cut would save, and the threshold.

        `penalty` is that of one term, in the same unit.
        """
        self.terms, self.n_outputs = terms, gradient.shape[1]
        self.penalty, self.ridge = penalty, ridge
        cdef intp_t j, b, first, width = padded(OUTPUTS + 2 * self.n_outputs + 3 * len(terms))
        result = np.zeros((2, self.table.n_features))
        cdef float64_t[::1] most = result[0], threshold = result[1], left = np.empty(width)
        cdef float64_t[:, ::1] tile = np.zeros((TILE_ROWS, width))
        cdef float64_t saved
        self.sums, self.right = np.zeros((self.bins.n_bins, width)), np.empty(width)
        with nogil:
            self._add_rows(rows, gradient, hessian, tile)
            for j in range(self.table.n_features):
                if not is_allowed[j]:
                    continue
                first = self.bins.first_bin(j)
                if j >= self.table.n_numeric:
                    most[j], threshold[j] = self._saved_by_cut(&self.sums[first, 0]), 0.5
                    continue
                left[:] = 0
                for b in range(self.bins.count_knots(j)):
                    axpy(1, &self.sums[first + b, 0], width, &left[0])
                    saved = self._saved_by_cut(&left[0])
                    if exceeds(saved, most[j]):
                        most[j], threshold[j] = saved, self.bins.knots[self.bins.start[j] + b]
                self.monitor.tick(10 * width * self.bins.count_knots(j))
        return result

    cdef int _add_rows(
        self, const int32_t[::1] rows, const float64_t[:, ::1] gradient,
        const float64_t[:, ::1] hessian, float64_t[:, ::1] tile,
    ) except -1 nogil:
        cdef intp_t first = 0, n, i, k, t, at
        cdef float64_t values[TILE_ROWS]
        while first < rows.shape[0]:
            n = min(TILE_ROWS, rows.shape[0] - first)
            for t in range(self.terms.shape[0]):
                self.design.gather(&self.terms[t], &rows[first], n, values)
                k, at = self.terms[t].output, OUTPUTS + 2 * self.n_outputs + 3 * t
                for i in range(n):
                    tile[i, at] = -gradient[first + i, k] * values[i]
                    tile[i, at + 1] = hessian[first + i, k] * values[i]
                    tile[i, at + 2] = tile[i, at + 1] * values[i]
            for i in range(n):
                tile[i, COUNT] = self.targets.count[rows[first + i]]
                tile[i, WEIGHT] = self.targets.weight[rows[first + i]]
                for k in range(self.n_outputs):
                    tile[i, OUTPUTS + 2 * k] = -gradient[first + i, k]
                    tile[i, OUTPUTS + 2 * k + 1] = hessian[first + i, k]
                self.bins.add_row(rows[first + i], &tile[i, 0], tile.shape[1], &self.sums[0, 0])
            first += n
            self.monitor.tick(n * tile.shape[1] * self.table.row_cost)
        self.bins.add_zeros(self.sums)
        return 0

    cdef float64_t _saved_by_cut(self, const float64_t* left) noexcept nogil:
        cdef const float64_t* total = &self.sums[self.bins.n_bins - 1, 0]
        cdef intp_t i
        if (
            min(left[COUNT], total[COUNT] - left[COUNT]) < self.min_count
            or min(left[WEIGHT], total[WEIGHT] - left[WEIGHT]) < self.min_weight
        ):
            return 0
        for i in range(self.right.shape[0]):
            self.right[i] = total[i] - left[i]
        return self._saved(left) + self._saved(&self.right[0])

    cdef float64_t _saved(self, const float64_t* side) noexcept nogil:
        cdef intp_t k, t
        cdef const float64_t* output
        cdef const float64_t* term
        cdef float64_t saved = 0, mean, residual
        for k in range(self.n_outputs):
            output = side + OUTPUTS + 2 * k
            saved += output[0] * output[0] / (max(output[1], 0) + self.ridge)
        for t in range(self.terms.shape[0]):
            output = side + OUTPUTS + 2 * self.terms[t].output
            term = side + OUTPUTS + 2 * self.n_outputs + 3 * t
            mean = term[1] / (max(output[1], 0) + self.ridge)
            residual = term[0] - mean * output[0]
            residual *= residual / (max(term[2] * (1 + COARSE) - mean * term[1], 0) + self.ridge)
            saved += max(residual - self.penalty, 0)
        return saved
