"""The values of a scorecard's terms on some rows, and their sums of products."""

cimport cython
from libc.math cimport sqrt

import numpy as np

from otree._kernels.common cimport clip
from otree._kernels.predict cimport ALWAYS, CODE, RAMP, term_value
from otree._kernels.simd cimport LANES, add_gram, dot, padded

from otree._kernels.common import aligned

cdef Ramp _ramp
CANDIDATE = np.asarray(<Ramp[:1]>&_ramp).dtype


@cython.final
cdef class Design:
    """Terms are computed from the table for a few rows at a time, so no design matrix is stored.

    Arrays of scores and derivatives are by index in `rows`, and by output.
    """

    def __init__(self, Table table, Monitor monitor, SpecialValues special, flags, conditions):
        self.table, self.monitor, self.special = table, monitor, special
        self.flags, self.n_flags, self.conditions = flags, len(flags), conditions

    def add_group(self, const uint8_t[::1] has_level):
        """Return the number of a new group of these levels."""
        cdef intp_t i, group = self.new_group(has_level.shape[0])
        for i in range(has_level.shape[0]):
            self.flags[group + i] = has_level[i]
        return group

    cdef intp_t new_group(self, intp_t n_levels) except -1 nogil:
        """Make room for a flag for each level and one for unseen levels, all of them zero."""
        cdef intp_t start = self.n_flags
        self.n_flags += n_levels + 1
        if self.n_flags > self.flags.shape[0]:
            with gil:
                self.flags = np.pad(self.flags, (0, self.n_flags))
        return start

    cdef void gather(
        self, const Ramp* term, const int32_t* rows, intp_t n, float64_t* out
    ) noexcept nogil:
        """Of at most TILE_ROWS rows."""
        cdef float64_t holds[TILE_ROWS]
        cdef intp_t i
        self._own_values(term, rows, n, out)
        if term.condition != ALWAYS:
            self._own_values(&self.conditions[term.condition], rows, n, holds)
            for i in range(n):
                out[i] *= holds[i]

    cdef void _own_values(
        self, const Ramp* term, const int32_t* rows, intp_t n, float64_t* out
    ) noexcept nogil:
        cdef intp_t i, column, last, first = term.feature
        cdef float64_t low = term.low, high = term.high
        if term.feature == NO_FEATURE:
            for i in range(n):
                out[i] = 1
        elif term.group == NO_GROUP:
            self.table.gather_run(term.feature, rows, n, out)
            if term.kind != CODE:
                self.special.replace(term.feature, out, n)
            if term.kind == RAMP:  # a kind that the compiler knows gives vector code
                for i in range(n):
                    out[i] = term_value(RAMP, out[i], low, high)
            else:
                for i in range(n):
                    out[i] = term_value(term.kind, out[i], low, high)
        else:
            column = self.table.categorical_column(first)
            last = self.table.count_levels(column)
            for i in range(n):
                out[i] = self.flags[
                    term.group + min(self.table.codes[rows[i], column] - first, last)
                ]
        for i in range(n if term.is_falling else 0):
            out[i] = 1 - out[i]

    def scores(self, const int32_t[::1] rows, const Ramp[::1] terms, offset):
        """The offset plus the weighted terms."""
        result = offset.copy()
        cdef float64_t[:, ::1] scores = result
        cdef float64_t values[TILE_ROWS]
        cdef intp_t first = 0, n, i, t
        with nogil:
            while first < rows.shape[0]:
                n = min(TILE_ROWS, rows.shape[0] - first)
                for t in range(terms.shape[0]):
                    self.gather(&terms[t], &rows[first], n, values)
                    for i in range(n):
                        scores[first + i, terms[t].output] += terms[t].weight * values[i]
                first += n
                self.monitor.tick(4 * n * terms.shape[0])
        return result

    def moments(self, const int32_t[::1] rows, const Ramp[::1] terms, const float64_t[::1] weight):
        """The mean and the standard deviation of each term. `weight` is by row of the table."""
        result = np.zeros((2, terms.shape[0]))
        cdef float64_t[::1] mean = result[0], spread = result[1]
        cdef float64_t values[TILE_ROWS]
        cdef float64_t total = 0
        cdef intp_t first = 0, n, i, t
        with nogil:
            while first < rows.shape[0]:
                n = min(TILE_ROWS, rows.shape[0] - first)
                for i in range(n):
                    total += weight[rows[first + i]]
                for t in range(terms.shape[0]):
                    self.gather(&terms[t], &rows[first], n, values)
                    for i in range(n):
                        mean[t] += weight[rows[first + i]] * values[i]
                        spread[t] += weight[rows[first + i]] * values[i] * values[i]
                first += n
                self.monitor.tick(4 * n * terms.shape[0])
            for t in range(terms.shape[0]):
                mean[t] = clip(mean[t] / total, 0, 1)
                spread[t] = sqrt(max(spread[t] / total - mean[t] * mean[t], 0))
        return result

    def derivatives(
        self, const int32_t[::1] rows, const Ramp[::1] terms, const float64_t[:, ::1] row_gradient,
        const float64_t[:, ::1] row_hessian, const float64_t[:, ::1] coupling,
    ):
        """The gradient of the loss by the terms' weights, and its Hessian.

        The arguments are those of a `Derivatives`. Terms of different outputs meet in `coupling`.
        """
        cdef intp_t size = terms.shape[0], width = padded(size), n_outputs = row_gradient.shape[1]
        cdef intp_t first = 0, n, i, k, s, t, stride = width + LANES
        cdef bint is_coupled = n_outputs > 1
        gradient_array, hessian_array = np.zeros(size), np.empty((size, size))
        # The tiles have the terms in order of output, and each output has a Gram matrix of its own.
        cdef intp_t[::1] order = np.empty(size, np.intp)
        cdef intp_t[::1] start = order_by_output(terms, n_outputs, order)
        cdef intp_t[::1] at = np.zeros(n_outputs + 1, np.intp)
        for k in range(n_outputs):
            s = padded(start[k + 1] - start[k])
            at[k + 1] = at[k] + s * s
        cdef float64_t[::1] gradient = gradient_array
        cdef float64_t[:, ::1] hessian = hessian_array
        cdef float64_t[:, ::1] tiles = aligned(1 + is_coupled, (TILE_ROWS + 1) * stride)
        cdef float64_t[::1] own = aligned(1, at[n_outputs] + 1)[0]
        cdef float64_t[::1] shared = aligned(1, is_coupled * width * width + 1)[0]
        cdef float64_t[:, :, ::1] factors = np.empty((3, n_outputs, TILE_ROWS))
        cdef float64_t values[TILE_ROWS]
        cdef float64_t entry
        with nogil:
            while first < rows.shape[0]:
                n = min(TILE_ROWS, rows.shape[0] - first)
                for i in range(n):
                    for k in range(n_outputs):
                        factors[0, k, i] = sqrt(row_hessian[first + i, k])
                        factors[1, k, i] = coupling[first + i, k] if is_coupled else 0
                        factors[2, k, i] = row_gradient[first + i, k]
                for t in range(size):
                    k = terms[order[t]].output
                    self.gather(&terms[order[t]], &rows[first], n, values)
                    gradient[order[t]] += dot(values, &factors[2, k, 0], n)
                    for s in range(1 + is_coupled):
                        spread_out(values, &factors[s, k, 0], n, stride, &tiles[s, t])
                for k in range(n_outputs):
                    s = start[k + 1] - start[k]
                    add_gram(&tiles[0, start[k]], n, stride, s, padded(s), &own[at[k]], NULL, 0)
                if is_coupled:
                    add_gram(&tiles[1, 0], n, stride, size, width, &shared[0], NULL, 0)
                first += n
                self.monitor.tick(n * size * (4 + size // 8))
            for s in range(size):
                k = terms[order[s]].output
                i = at[k] + (s - start[k]) * padded(start[k + 1] - start[k]) - start[k]
                for t in range(s, size):
                    entry = own[i + t] if t < start[k + 1] else -shared[s * width + t]
                    hessian[order[s], order[t]] = hessian[order[t], order[s]] = entry
        return gradient_array, hessian_array


cdef object order_by_output(const Ramp[::1] terms, intp_t n_outputs, intp_t[::1] order):
    """Fill `order` by a counting sort, and return where each output's terms begin, and the end."""
    result = np.zeros(n_outputs + 2, np.intp)
    cdef intp_t[::1] start = result
    cdef intp_t t, k
    for t in range(terms.shape[0]):
        start[terms[t].output + 2] += 1
    for k in range(n_outputs):
        start[k + 2] += start[k + 1]
    for t in range(terms.shape[0]):
        order[start[terms[t].output + 1]] = t
        start[terms[t].output + 1] += 1
    return result


cdef inline void spread_out(
    const float64_t* values, const float64_t* factors, intp_t n, intp_t stride, float64_t* out
) noexcept nogil:
    cdef intp_t i
    for i in range(n):
        out[i * stride] = values[i] * factors[i]
