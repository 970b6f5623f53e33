"""The encoded data, as the kernels read it."""

cdef intp_t ROWS_FOR_A_HELD_ROW = 16
cdef float64_t[2] ZERO_OR_ONE = [0, 1]  # a compiler would branch


@cython.final
cdef class Table:
    """A numeric block beside the codes of the categorical columns.

    The block is a C-ordered float64 array, a CSR matrix or a `ColumnBlock`.
    """

    def __init__(self, numeric, codes=None, level_start=None):
        self.n_rows, self.n_numeric = numeric.shape
        self.is_sparse = hasattr(numeric, "indptr")
        if self.is_sparse:
            self.data = numeric.data
            self.indices = numeric.indices.astype("int32", copy=False)
            self.indptr = numeric.indptr.astype("int64", copy=False)
            self.row_cost = 1 + 4 * self.data.shape[0] // max(self.n_rows, 1)
        else:
            self.row_cost, self.matrix.width = 1 + self.n_numeric, self.n_numeric
            if not isinstance(numeric, np.ndarray):
                self.columns = numeric.kernel()
            elif numeric.size:
                self.array = numeric
                self.matrix.data = &self.array[0, 0]
        self.n_features = self.n_numeric
        if codes is not None and codes.shape[1]:
            self.codes = codes
            self.level_start = level_start
            self.n_categorical = self.codes.shape[1]
            self.n_features = self.level_start[self.n_categorical]
            self.row_cost += 4 * self.n_categorical

    cdef int hold(self, const int32_t[::1] rows) except -1 nogil:
        """Copy these rows of a `ColumnBlock` into one matrix and return 1, or 0 if too many.

        After a copy, no other row may be read until the next call. A small node's cells lie far
        apart in the columns, and this way its whole subtree fetches them once.
        """
        cdef intp_t i, n = rows.shape[0], capacity = self.n_rows // ROWS_FOR_A_HELD_ROW
        if self.columns is None:
            return 0
        self.matrix.data = NULL
        if not 0 < n <= capacity:
            return 0
        if self.matrix.index == NULL:
            with gil:
                self.held = np.empty((capacity, self.n_numeric + 1))
                self.held_index = np.empty(self.n_rows, np.int32)
        self.columns.copy_rows(&rows[0], n, &self.held[0, 0])
        for i in range(n):
            self.held_index[rows[i]] = i
        self.matrix.data, self.matrix.index = &self.held[0, 0], &self.held_index[0]
        return 1

    cdef void find_rows(
        self, const int32_t* rows, intp_t n, float64_t* buffer, const float64_t** out
    ) noexcept nogil:
        """Set `out[i]` to dense row `rows[i]`, which is copied to `buffer` if need be."""
        cdef intp_t i
        if self.matrix.data != NULL:
            for i in range(n):
                out[i] = row_of(self.matrix, rows[i])
            return
        self.columns.copy_rows(rows, n, buffer)
        for i in range(n):
            out[i] = buffer + i * self.n_numeric

    cdef void copy_cells(
        self, const int32_t* rows, intp_t n, const int32_t* features, intp_t width, float64_t* out
    ) noexcept nogil:
        """Copy some dense features of at most `CHUNK` rows, row after row."""
        cdef intp_t i, j
        cdef float64_t values[CHUNK]
        cdef const float64_t* x
        cdef Matrix matrix = self.matrix
        if matrix.data != NULL:
            for i in range(n):
                x = row_of(matrix, rows[i])
                for j in range(width):
                    out[i * width + j] = x[features[j]]
            return
        for j in range(width):
            self.columns.gather(features[j], rows, n, values)
            for i in range(n):
                out[i * width + j] = values[i]

    cdef bint varies(self, intp_t feature, const int32_t* rows, intp_t n) noexcept nogil:
        """Whether these rows differ in a numeric feature, or in the column of a level."""
        cdef intp_t i, column
        cdef float64_t first
        if feature >= self.n_numeric:
            column = self.categorical_column(feature)
            for i in range(n - 1, 0, -1):
                if self.codes[rows[i], column] != self.codes[rows[0], column]:
                    return True
            return False
        if self.matrix.data != NULL:
            first = row_of(self.matrix, rows[0])[feature]
            for i in range(n - 1, 0, -1):
                if row_of(self.matrix, rows[i])[feature] != first:
                    return True
            return False
        first = self.cell(rows[0], feature)
        for i in range(n - 1, 0, -1):
            if self.cell(rows[i], feature) != first:
                return True
        return False

    cdef float64_t cell(self, int32_t row, intp_t feature) noexcept nogil:
        cdef float64_t value = 0
        self.gather_run(feature, &row, 1, &value)
        return value

    cdef intp_t categorical_column(self, intp_t feature) noexcept nogil:
        """The categorical column that has this level."""
        cdef intp_t first = 0, n = self.n_categorical, half
        while n > 1:
            half = n // 2
            first += half if self.level_start[first + half] <= feature else 0
            n -= half
        return first

    cdef intp_t count_levels(self, intp_t column) noexcept nogil:
        return self.level_start[column + 1] - self.level_start[column]

    cdef void gather(
        self, intp_t feature, const int32_t[::1] rows, float64_t[::1] out
    ) noexcept nogil:
        """Copy one feature of the given rows, of which there is at least one."""
        self.gather_run(feature, &rows[0], rows.shape[0], &out[0])

    cdef void gather_run(
        self, intp_t feature, const int32_t* rows, intp_t n, float64_t* out
    ) noexcept nogil:
        """`gather` for inner loops, where making views of a few rows would cost more."""
        cdef intp_t i, first, size, half
        cdef const int32_t* codes
        cdef Matrix matrix = self.matrix
        if feature >= self.n_numeric:
            codes, size = &self.codes[0, self.categorical_column(feature)], self.n_categorical
            for i in range(n):
                out[i] = ZERO_OR_ONE[codes[rows[i] * size] == feature]
        elif matrix.data != NULL:
            for i in range(n):
                out[i] = row_of(matrix, rows[i])[feature]
        elif not self.is_sparse:
            self.columns.gather(feature, rows, n, out)
        else:
            for i in range(n):
                first = self.indptr[rows[i]]
                size = self.indptr[rows[i] + 1] - first
                while size > 1:
                    half = size // 2
                    first += half if self.indices[first + half] <= feature else 0
                    size -= half
                out[i] = self.data[first] if size and self.indices[first] == feature else 0

    cdef void gather_neighbours(
        self, intp_t first, intp_t size, const int32_t[::1] rows, float64_t[::1] out
    ) noexcept nogil:
        """Copy `size` dense features from `first` on: out[j * n + i] is feature j of row i."""
        cdef intp_t i, j, start = 0, end, n = rows.shape[0]
        cdef Matrix matrix = self.matrix
        cdef const float64_t* x[16]
        while start < n and matrix.data == NULL:
            end = min(start + 128, n)
            for j in range(size):
                self.columns.gather(first + j, &rows[start], end - start, &out[j * n + start])
            start = end
        while start < n:
            end = min(start + 16, n)
            for i in range(end, min(end + 16, n)):
                prefetch(row_of(matrix, rows[i]) + first)
                prefetch(row_of(matrix, rows[i]) + first + size - 1)
            for i in range(end - start):
                x[i] = row_of(matrix, rows[start + i]) + first
            for j in range(size):
                for i in range(end - start):
                    out[j * n + start + i] = x[i][j]
            start = end


@cython.final
cdef class Features:
    """A training table, with what a fit needs to know about its features.

    Weights are fitted on `cleaned`, whose numeric features are (raw - shift) * scale with far
    outliers replaced. Thresholds are always found and applied on `raw`.
    """

    def __init__(
        self, Table raw, Table cleaned, scale, shift, column_of, unit, family, suspects,
        Table outliers, intp_t n_columns,
    ):
        self.raw, self.cleaned = raw, cleaned
        self.scale, self.shift = scale, shift
        self.column_of, self.unit, self.family = column_of, unit, family
        self.suspects, self.outliers = suspects, outliers
        self.n_columns = n_columns


def is_finite(const float64_t[::1] values):
    """Whether no value is infinite or NaN, in one pass and with no temporary array."""
    cdef bint result = True
    if values.shape[0]:
        with nogil:
            result = all_finite(&values[0], values.shape[0])
    return result
