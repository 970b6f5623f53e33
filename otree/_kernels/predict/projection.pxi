"""The one projection and the one partition that both fitting and prediction use."""

cdef enum:
    CHUNK = 256  # rows that stay in the cache from one term to the next


@cython.final
cdef class Projector:
    """Computes w . x from left to right, so a row's result never depends on its batch."""

    def __init__(self, Table table):
        self.table = table
        if table.is_sparse or table.n_categorical:
            self.weight_of = np.zeros(table.n_features + 1)
            self.columns = np.empty(table.n_categorical, np.int32)

    cdef void aim(self, Plane plane) noexcept nogil:
        """Set the plane for `project_run`, which several threads may then call until `release`."""
        cdef intp_t t, column, column_end = 0, n = plane.n_terms
        while n and plane.feature[n - 1] >= self.table.n_numeric:
            n -= 1
        self.plane = plane
        self.n_numeric_terms = n
        self.n_columns = 0
        for t in range(0 if self.table.is_sparse else n, plane.n_terms):
            self.weight_of[plane.feature[t]] = plane.weight[t]
            if t >= n and plane.feature[t] >= column_end:
                column = self.table.categorical_column(plane.feature[t])
                column_end = self.table.level_start[column + 1]
                self.columns[self.n_columns] = column
                self.n_columns += 1

    cdef void release(self) noexcept nogil:
        cdef intp_t t
        for t in range(0 if self.table.is_sparse else self.n_numeric_terms, self.plane.n_terms):
            self.weight_of[self.plane.feature[t]] = 0

    cdef void project_run(
        self, const int32_t* rows, intp_t n, intp_t n_wanted, float64_t* out
    ) noexcept nogil:
        """Write the weighted sums of n rows. Dense rows are prefetched up to `rows[n_wanted]`."""
        cdef intp_t i, c, k
        cdef float64_t total
        if self.n_numeric_terms == 0:
            memset(out, 0, n * sizeof(float64_t))
        elif self.table.matrix.data != NULL:
            project_dense(
                self.table.matrix, self.plane, self.n_numeric_terms, rows, n, n_wanted, out
            )
        elif not self.table.is_sparse:
            project_columns(self.table, self.plane, self.n_numeric_terms, rows, n, out)
        elif self.n_numeric_terms == 1:
            self.table.gather_run(self.plane.feature[0], rows, n, out)
            for i in range(n):
                out[i] *= self.plane.weight[0]
        else:
            # A term with a zero factor leaves a sum as it is, so this equals the dense sum.
            for i in range(n):
                total = 0
                for k in range(self.table.indptr[rows[i]], self.table.indptr[rows[i] + 1]):
                    total += self.weight_of[self.table.indices[k]] * self.table.data[k]
                out[i] = total
        for c in range(self.n_columns):
            k = self.columns[c]
            for i in range(n):
                out[i] += self.weight_of[self.table.codes[rows[i], k]]

    cdef inline void project(
        self, Plane plane, const int32_t* rows, intp_t n, float64_t* out
    ) noexcept nogil:
        """Write the weighted sum of `rows[i]` to `out[i]`, for n rows."""
        self.aim(plane)
        self.project_run(rows, n, 0, out)
        self.release()


cdef void project_columns(
    Table table, Plane plane, intp_t n_terms, const int32_t* rows, intp_t n, float64_t* out
) noexcept nogil:
    cdef float64_t values[CHUNK]
    cdef intp_t t, size, first = 0
    memset(out, 0, n * sizeof(float64_t))
    while first < n:
        size = min(<intp_t>CHUNK, n - first)
        for t in range(n_terms):
            table.columns.gather(plane.feature[t], rows + first, size, values)
            axpy(plane.weight[t], values, size, out + first)
        first += size


cdef inline void project_dense(
    Matrix matrix, Plane plane, intp_t n_terms, const int32_t* rows, intp_t n, intp_t n_wanted,
    float64_t* out,
) noexcept nogil:
    # Four rows at a time, because one row's additions must wait for each other.
    cdef intp_t i = 0, t, j, width = matrix.width
    cdef const float64_t *xa
    cdef const float64_t *xb
    cdef const float64_t *xc
    cdef const float64_t *xd
    cdef float64_t a, b, c, d, w
    while i + 4 <= n:
        if i + 20 <= n_wanted:
            for t in range(i + 16, i + 20):
                xa = row_of(matrix, rows[t])
                for j in range(0, width, 8):
                    prefetch(xa + j)
                prefetch(xa + width - 1)
        xa, xb = row_of(matrix, rows[i]), row_of(matrix, rows[i + 1])
        xc, xd = row_of(matrix, rows[i + 2]), row_of(matrix, rows[i + 3])
        a = b = c = d = 0
        for t in range(n_terms):
            j, w = plane.feature[t], plane.weight[t]
            a += w * xa[j]
            b += w * xb[j]
            c += w * xc[j]
            d += w * xd[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = a, b, c, d
        i += 4
    while i < n:
        xa = row_of(matrix, rows[i])
        a = 0
        for t in range(n_terms):
            a += plane.weight[t] * xa[plane.feature[t]]
        out[i] = a
        i += 1


cdef intp_t partition(
    int32_t* rows, intp_t n, const float64_t* projection, float64_t threshold, int32_t* scratch
) noexcept nogil:
    """Move the rows that go left to the front, and return how many they are.

    `projection[i]` belongs to `rows[i]`. The order within each side is kept, so rows that were
    grouped by class stay so.
    """
    cdef intp_t i, n_left = 0
    cdef int32_t row
    for i in range(n):
        row = rows[i]  # written to both sides, which is faster than a branch
        rows[n_left] = row
        scratch[i - n_left] = row
        n_left += goes_left(projection[i], threshold)
    memcpy(rows + n_left, scratch, (n - n_left) * sizeof(int32_t))
    return n_left
