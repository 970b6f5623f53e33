"""Numeric columns of any type and stride, read as float64 where they lie."""

cdef enum:
    CHUNK = 128  # rows that stay in the cache from one column to the next

ctypedef fused cell_t:
    float64_t
    float
    int64_t
    int32_t
    int16_t
    int8_t
    uint64_t
    uint32_t
    uint16_t
    uint8_t

TYPES = {np.dtype(name): i for i, name in enumerate("f8 f4 i8 i4 i2 i1 u8 u4 u2 u1".split())}
TYPES[np.dtype(bool)] = TYPES[np.dtype("u1")]


cdef inline void load(
    const cell_t* data, intp_t stride, const int32_t* rows, intp_t n, float64_t* out
) noexcept nogil:
    cdef intp_t i
    cdef int32_t n_jumps = 0
    if stride == sizeof(cell_t) and n > 1 and rows[n - 1] - rows[0] == n - 1:
        for i in range(n - 1):
            n_jumps += rows[i + 1] - rows[i] != 1
        if not n_jumps:  # then vectors can read them
            data += rows[0]
            for i in range(n):
                out[i] = data[i]
            return
    for i in range(n):
        out[i] = (<const cell_t*>(<const char*>data + rows[i] * stride))[0]


cdef inline intp_t next_chunk(intp_t first, intp_t n_rows, int32_t* rows) noexcept nogil:
    """List the rows from `first` on, and return how many."""
    cdef intp_t i, n = min(<intp_t>CHUNK, n_rows - first)
    for i in range(n):
        rows[i] = first + i
    return n


@cython.final
cdef class ColumnReader:
    """Reads the arrays of a `ColumnBlock`. It never writes to them, so threads may share it.

    Each must be aligned and of one of `TYPES`. Its row of `rules` replaces its missing values and
    outliers, and scales it.
    """

    def __init__(self, arrays, intp_t n_rows, rules, const uint8_t[::1] has_rule):
        cdef Py_buffer view
        cdef intp_t j
        self.arrays, self.rules = list(arrays), rules
        self.n_rows, self.width = n_rows, len(self.arrays)
        self.sources = <ColumnSource*>malloc((self.width + 1) * sizeof(ColumnSource))
        if self.sources == NULL:
            raise MemoryError()
        for j, array in enumerate(self.arrays):
            if array.shape != (n_rows,):
                raise ValueError("The columns differ in length.")
            self.sources[j].type, self.sources[j].has_rule = TYPES[array.dtype], has_rule[j]
            PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
            self.sources[j].data, self.sources[j].stride = <const char*>view.buf, view.strides[0]
            PyBuffer_Release(&view)

    def __dealloc__(self):
        free(self.sources)

    cdef void gather(
        self, intp_t feature, const int32_t* rows, intp_t n, float64_t* out
    ) noexcept nogil:
        """Write one column of n rows to `out`, as float64 and after its rule."""
        cdef ColumnSource source = self.sources[feature]
        if source.type == 0:
            load(<const float64_t*>source.data, source.stride, rows, n, out)
        elif source.type == 1:
            load(<const float*>source.data, source.stride, rows, n, out)
        elif source.type == 2:
            load(<const int64_t*>source.data, source.stride, rows, n, out)
        elif source.type == 3:
            load(<const int32_t*>source.data, source.stride, rows, n, out)
        elif source.type == 4:
            load(<const int16_t*>source.data, source.stride, rows, n, out)
        elif source.type == 5:
            load(<const int8_t*>source.data, source.stride, rows, n, out)
        elif source.type == 6:
            load(<const uint64_t*>source.data, source.stride, rows, n, out)
        elif source.type == 7:
            load(<const uint32_t*>source.data, source.stride, rows, n, out)
        elif source.type == 8:
            load(<const uint16_t*>source.data, source.stride, rows, n, out)
        else:
            load(<const uint8_t*>source.data, source.stride, rows, n, out)
        if source.has_rule:
            apply_rule(&self.rules[feature, 0], out, n)

    cdef void copy_rows(self, const int32_t* rows, intp_t n, float64_t* out) noexcept nogil:
        """Write all columns of n rows to `out`, row after row."""
        cdef float64_t values[CHUNK]
        cdef intp_t i, j, size, first = 0
        while first < n:
            size = min(<intp_t>CHUNK, n - first)
            for j in range(self.width):
                self.gather(j, rows + first, size, values)
                for i in range(size):
                    out[(first + i) * self.width + j] = values[i]
            first += size

    def read_rows(self, const int32_t[::1] rows):
        result = np.empty((rows.shape[0], self.width))
        cdef float64_t[:, ::1] out = result
        if result.size:
            with nogil:
                self.copy_rows(&rows[0], rows.shape[0], &out[0, 0])
        return result

    def read_columns(self, intp_t start, float64_t[:, ::1] out):
        """Copy the columns from `start` on to the rows of `out`."""
        cdef int32_t rows[CHUNK]
        cdef intp_t j, n, first = 0
        with nogil:
            while first < self.n_rows:
                n = next_chunk(first, self.n_rows, rows)
                for j in range(out.shape[0]):
                    self.gather(start + j, rows, n, &out[j, first])
                first += n

    def count_missing(self, Monitor monitor):
        """The NaNs of each column, and the row and column of the first infinity or None."""
        result = np.zeros(self.width, np.int64)
        cdef int64_t[::1] n_missing = result
        cdef float64_t values[CHUNK]
        cdef int32_t rows[CHUNK]
        cdef intp_t i, j, n, n_found, first = 0, bad_row = self.n_rows, bad_column = 0
        with nogil:
            while first < bad_row:
                n = next_chunk(first, self.n_rows, rows)
                for j in range(self.width):
                    if self.sources[j].type > 1:  # whole numbers
                        continue
                    self.gather(j, rows, n, values)
                    n_found = 0
                    for i in range(0 if all_finite(values, n) else n):
                        n_found += values[i] != values[i]
                        if isinf(values[i]) and first + i < bad_row:
                            bad_row, bad_column = first + i, j
                    n_missing[j] += n_found
                first += n
                monitor.tick(n * self.width)
        return result, (bad_row, bad_column) if bad_row < self.n_rows else None
