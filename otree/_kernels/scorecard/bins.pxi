"""Each cell's bin between the knots of its feature, for histograms."""

cimport cython

import numpy as np

from otree._kernels.common cimport Monitor, exceeds
from otree._kernels.simd cimport axpy


@cython.final
cdef class Bins:
    """A numeric feature has a bin up to each of its knots, and one beyond. A level has one bin.

    After those comes a bin for unseen levels, and last one for all rows. Histograms only choose
    what gets a closer look, so a model never depends on more of the bins than their knots.
    """

    def __init__(
        self, Table table, const int64_t[::1] start, const float64_t[::1] knots,
        const float64_t[::1] weight, Monitor monitor,
    ):
        cdef intp_t j, entry, width = table.n_numeric
        cdef int32_t row
        cdef float64_t[::1] buffer = np.empty(width)
        cdef const float64_t* x = NULL
        self.table, self.start, self.knots = table, start, knots
        self.n_bins = self.first_bin(table.n_features) + 2
        n_cells = table.data.shape[0] if table.is_sparse else table.n_rows * width
        self.codes, self.zero_code = np.empty(n_cells, np.uint8), np.empty(width, np.uint8)
        self.position = np.zeros(self.n_bins)
        cdef float64_t[::1] sizes = np.zeros(self.n_bins), zeros = np.full(width, np.sum(weight))
        with nogil:
            for row in range(table.n_rows):
                if table.is_sparse:
                    for entry in range(table.indptr[row], table.indptr[row + 1]):
                        j = table.indices[entry]
                        self.codes[entry] = self._code(j, table.data[entry])
                        self._note(j, self.codes[entry], table.data[entry], weight[row], &sizes[0])
                        zeros[j] -= weight[row]
                else:
                    if width:
                        table.find_rows(&row, 1, &buffer[0], &x)
                    for j in range(width):
                        entry = self.codes[row * width + j] = self._code(j, x[j])
                        self._note(j, entry, x[j], weight[row], &sizes[0])
                monitor.tick(10 * table.row_cost)
            for j in range(width if table.is_sparse else 0):
                self.zero_code[j] = self._code(j, 0)
                self._note(j, self.zero_code[j], 0, max(zeros[j], 0), &sizes[0])
            for j in range(self.n_bins):
                self.position[j] = self.position[j] / sizes[j] if sizes[j] > 0 else 1

    cdef inline intp_t first_bin(self, intp_t feature) noexcept nogil:
        return self.start[min(feature, self.table.n_numeric)] + feature

    cdef inline intp_t count_knots(self, intp_t feature) noexcept nogil:
        return self.start[feature + 1] - self.start[feature]

    cdef inline intp_t _code(self, intp_t feature, float64_t value) noexcept nogil:
        """How many of the feature's knots, of which it has at least one, lie below the value."""
        cdef const float64_t* knots = &self.knots[self.start[feature]]
        cdef intp_t first = 0, n = self.count_knots(feature), half
        while n > 1:
            half = n // 2
            first += half * (knots[first + half] < value)
            n -= half
        return first + (knots[first] < value)

    cdef inline void _note(
        self, intp_t feature, intp_t code, float64_t value, float64_t weight, float64_t* sizes
    ) noexcept nogil:
        cdef const float64_t* knots = &self.knots[self.start[feature]]
        cdef intp_t at = self.first_bin(feature) + code
        if 0 < code < self.count_knots(feature):
            sizes[at] += weight
            value = (value - knots[code - 1]) / (knots[code] - knots[code - 1])
            self.position[at] += weight * value

    cdef void add_row(
        self, intp_t row, const float64_t* numbers, intp_t width, float64_t* sums
    ) noexcept nogil:
        """Add `width` numbers to each of the row's bins. `add_zeros` must follow the last row."""
        cdef intp_t j, n = self.table.n_numeric, levels = self.start[n]
        cdef const int64_t* start = &self.start[0]
        if self.table.is_sparse:
            for n in range(self.table.indptr[row], self.table.indptr[row + 1]):
                j = self.table.indices[n]
                add(numbers, width, sums + (start[j] + j + self.codes[n]) * width)
        else:
            for j in range(n):
                add(numbers, width, sums + (start[j] + j + self.codes[row * n + j]) * width)
        for j in range(self.table.n_categorical):
            add(numbers, width, sums + (levels + self.table.codes[row, j]) * width)
        add(numbers, width, sums + (self.n_bins - 1) * width)

    cdef void add_zeros(self, float64_t[:, ::1] sums) noexcept nogil:
        """The zeros of a sparse feature are what its stored values leave of all the rows."""
        cdef intp_t j, k, at, first
        cdef float64_t rest
        for j in range(self.table.n_numeric if self.table.is_sparse else 0):
            first = self.first_bin(j)
            for k in range(sums.shape[1]):
                rest = sums[self.n_bins - 1, k]
                for at in range(first, first + self.count_knots(j) + 1):
                    rest -= sums[at, k]
                sums[first + self.zero_code[j], k] += rest


cdef inline void add(const float64_t* numbers, intp_t width, float64_t* out) noexcept nogil:
    cdef float64_t first = numbers[0], second = numbers[1]
    if width == 2:
        out[0] += first
        out[1] += second
    else:
        axpy(1, numbers, width, out)


def quantiles_of_runs(
    const float64_t[::1] levels, float64_t distinct_share, const float64_t[::1] values,
    const float64_t[::1] weight, const int64_t[::1] start, const int64_t[::1] stop,
):
    """Two sets of quantiles at the rising `levels`, for each sorted run `values[start:stop]`.

    In the second, `distinct_share` of the weight is spread evenly over the distinct values, so that
    a common value does not take all the quantiles. `weight` may be None.
    """
    result = np.zeros((start.shape[0], 2, levels.shape[0]))
    cdef float64_t[:, :, ::1] out = result
    cdef intp_t run, i, kind, n = levels.shape[0]
    cdef intp_t found[2]
    cdef float64_t total, n_distinct, below, rank, share
    with nogil:
        for run in range(start.shape[0]):
            total = n_distinct = below = rank = 0
            found[0] = found[1] = 0
            for i in range(start[run], stop[run]):
                total += 1 if weight is None else weight[i]
                n_distinct += i == start[run] or values[i] != values[i - 1]
            for i in range(start[run], stop[run]):
                below += 1 if weight is None else weight[i]
                if i + 1 < stop[run] and values[i + 1] == values[i]:
                    continue
                rank += 1
                share = below / total
                for kind in range(2):
                    while found[kind] < n and not exceeds(levels[found[kind]], share):
                        out[run, kind, found[kind]] = values[i]
                        found[kind] += 1
                    share += distinct_share * (rank / n_distinct - share)
    return result.reshape(start.shape[0], 2 * n)
