"""The training table with a byte for each cell."""

cdef struct Binning:
    int32_t first_bin, n_bins
    int32_t feature  # its value, or for levels the index among the categorical columns
    int32_t flag  # its missing indicator, whose rows have the last bin; or -1
    int32_t partner  # a later feature, which is added to the value times `factor`; or -1
    int32_t sign  # of its monotone constraint
    int32_t zero_bin  # of a sparse column
    int32_t drawn_with  # the column whose draw decides whether a node looks at this one
    int32_t key  # for random draws. That of a difference is negative
    int32_t has_levels
    float64_t factor, partner_centre
    float64_t centre, scale  # of `standard`. A scale of 0 keeps the column out of sums


cdef Binning _column
COLUMN = np.asarray(<Binning[:1]>&_column).dtype

cpdef enum:  # what is known of the values in a bin. For a level, the first three are its feature
    LOW
    HIGH
    MEAN
    ERROR  # a bound on their distance from the mean, with room for the rounding of a sum
    STANDARD  # what a direction is fitted on: (mean - centre) / scale, with the tails held back


@cython.final
cdef class ByteTable(Job):
    """The first `n_dense` columns have a byte in each row of `cells`.

    The others are mostly zero. Row i lists its bins for the rest in `entries[start[i]:start[i+1]]`,
    ascending and counted over all the columns.
    """

    cdef Table table
    cdef const Binning[::1] columns
    cdef const float64_t[:, ::1] facts  # LOW to STANDARD, by bin
    cdef uint8_t[::1] cells
    cdef const int64_t[::1] start
    cdef const int32_t[::1] entries
    cdef readonly intp_t n_rows, n_columns, n_bins
    cdef intp_t n_dense, stride, n_parts

    def __init__(self, Table table, columns, facts, intp_t n_dense, start, entries, Team team):
        self.table, self.columns, self.facts, self.n_dense = table, columns, facts, n_dense
        self.n_rows, self.n_columns, self.n_bins = table.n_rows, len(columns), facts.shape[1]
        self.start, self.entries, self.stride = start, entries, 1
        while self.stride < n_dense:  # so that a row crosses no more cache lines than it must
            self.stride += min(self.stride, 64)
        self.stride = n_dense if 3 * self.stride > 4 * n_dense > 0 else self.stride
        self.cells = aligned_zeros(self.n_rows * self.stride, np.uint8)
        self.n_parts = count_parts(self.n_rows, 4 * team.size)
        with nogil:
            team.run(self, 0, self.n_parts)

    cdef void run(self, int step, intp_t part) noexcept nogil:
        cdef Span own = part_of(Span(0, self.n_rows), part, self.n_parts)
        cdef int32_t rows[CHUNK]
        cdef intp_t i, j, n
        while own.start < own.end:
            n = min(<intp_t>CHUNK, own.end - own.start)
            for i in range(n):
                rows[i] = own.start + i
            for j in range(self.n_dense):
                self._fill(self.columns[j], rows, n, &self.cells[own.start * self.stride + j])
            own.start += n

    cdef void _fill(
        self, Binning column, const int32_t* rows, intp_t n, uint8_t* out
    ) noexcept nogil:
        cdef float64_t values[CHUNK]
        cdef float64_t others[CHUNK]
        cdef intp_t i, n_ordered = column.n_bins - (column.flag >= 0)
        if column.has_levels:
            for i in range(n):
                values[i] = self.table.codes[rows[i], column.feature]
        else:
            self.table.gather_run(column.feature, rows, n, values)
        if column.partner >= 0:
            self.table.gather_run(column.partner, rows, n, others)
            for i in range(n):
                values[i] += column.factor * others[i]
        find_bins(values, n, &self.facts[<int>HIGH, column.first_bin], n_ordered, out, self.stride)
        if column.flag >= 0:
            self.table.gather_run(column.flag, rows, n, others)
            for i in range(n):
                if others[i]:
                    out[i * self.stride] = n_ordered

    cdef inline const float64_t* fact(self, int which, intp_t j) noexcept nogil:
        return &self.facts[which, self.columns[j].first_bin]

    cdef inline intp_t first_entry(self, intp_t row, intp_t bin) noexcept nogil:
        """The position of the row's first entry from this bin on."""
        cdef intp_t first = self.start[row], end = self.start[row + 1], middle
        while first < end:
            middle = (first + end) // 2
            if self.entries[middle] < bin:
                first = middle + 1
            else:
                end = middle
        return first

    cdef inline intp_t cell(self, intp_t row, intp_t j) noexcept nogil:
        if j < self.n_dense:
            return self.cells[row * self.stride + j]
        cdef intp_t first = self.columns[j].first_bin, at = self.first_entry(row, first)
        if at < self.start[row + 1] and self.entries[at] < first + self.columns[j].n_bins:
            return self.entries[at] - first
        return self.columns[j].zero_bin


def group_values(
    const float64_t[::1] values, intp_t n_more_zeros, float64_t low, float64_t high, intp_t most
):
    """The least, greatest and mean value and the rows of at most `most` bins, of sorted values.

    The bins hold about equal rows, but a common value has its own, and none crosses `low` or
    `high`. A zero among the values stands for `n_more_zeros` more.
    """
    result = np.zeros((4, most))
    cdef float64_t[:, ::1] out = result
    cdef intp_t i, n_distinct = 1, n_common = 0, n_bins = 0, n_rows = values.shape[0] + n_more_zeros
    cdef intp_t run = 0, n_left = n_rows, n_spare
    cdef float64_t common = <float64_t>n_rows / most, value, room = 0
    cdef bint is_last
    with nogil:
        for i in range(values.shape[0]):
            run += 1
            if i + 1 == values.shape[0] or values[i] != values[i + 1]:
                run += n_more_zeros * (values[i] == 0)
                n_distinct += i + 1 < values.shape[0]
                n_common += run >= common
                n_left -= run * (run >= common)
                run = 0
        for i in range(values.shape[0]):
            run, value, is_last = run + 1, values[i], i + 1 == values.shape[0]
            if not is_last and value == values[i + 1]:
                continue
            run += n_more_zeros * (value == 0)
            if n_bins == 0 or n_bins < most and (
                room < 0.5 * run or run >= common or n_distinct <= most - n_bins
                or out[1, n_bins - 1] < low <= value or out[1, n_bins - 1] <= high < value
            ):
                n_spare = most - n_bins - n_common - (value <= high < values[values.shape[0] - 1])
                room = 0 if run >= common else <float64_t>n_left / max(n_spare, 1)
                out[0, n_bins] = value
                n_bins += 1
            out[1, n_bins - 1] = value
            out[2, n_bins - 1] += run * (value / n_rows)
            out[3, n_bins - 1] += run
            n_distinct, n_common = n_distinct - 1, n_common - (run >= common)
            n_left, room, run = n_left - run * (run < common), room - run, 0
        for i in range(n_bins):
            out[2, i] = clip(out[2, i] * (n_rows / out[3, i]), out[0, i], out[1, i])
    return result[:, :n_bins]
