cdef struct Matrix:
    # Rows of float64 that lie side by side.
    const float64_t* data  # NULL if there are none
    const int32_t* index  # where each row of the table is in `data`; NULL if all are, in order
    intp_t width


cdef inline const float64_t* row_of(Matrix matrix, intp_t row) noexcept nogil:
    return matrix.data + (row if matrix.index == NULL else matrix.index[row]) * matrix.width


@cython.final
cdef class Table:
    # Features below n_numeric are the numeric block, which is always finite.
    # The others are the levels of the categorical columns, column by column.
    cdef readonly intp_t n_rows, n_numeric, n_categorical, n_features
    cdef bint is_sparse
    cdef const float64_t[:, ::1] array
    cdef ColumnReader columns  # instead of an array, or None
    cdef Matrix matrix  # the array, or the rows that are held
    cdef float64_t[:, ::1] held
    cdef int32_t[::1] held_index
    cdef const float64_t[::1] data
    cdef const int32_t[::1] indices  # ascending within a row
    cdef const int64_t[::1] indptr
    cdef const int32_t[:, ::1] codes  # the feature that a cell turns on, or n_features for none
    cdef const int32_t[::1] level_start  # the first feature of each categorical column, and the end
    cdef intp_t row_cost  # about how many numbers a row holds

    cdef int hold(self, const int32_t[::1] rows) except -1 nogil
    cdef void find_rows(
        self, const int32_t* rows, intp_t n, float64_t* buffer, const float64_t** out
    ) noexcept nogil
    cdef void copy_cells(
        self, const int32_t* rows, intp_t n, const int32_t* features, intp_t width, float64_t* out
    ) noexcept nogil
    cdef bint varies(self, intp_t feature, const int32_t* rows, intp_t n) noexcept nogil
    cdef float64_t cell(self, int32_t row, intp_t feature) noexcept nogil
    cdef intp_t categorical_column(self, intp_t feature) noexcept nogil
    cdef intp_t count_levels(self, intp_t column) noexcept nogil
    cdef void gather(
        self, intp_t feature, const int32_t[::1] rows, float64_t[::1] out
    ) noexcept nogil
    cdef void gather_run(
        self, intp_t feature, const int32_t* rows, intp_t n, float64_t* out
    ) noexcept nogil
    cdef void gather_neighbours(
        self, intp_t first, intp_t size, const int32_t[::1] rows, float64_t[::1] out
    ) noexcept nogil


@cython.final
cdef class Features:
    cdef readonly Table raw, cleaned
    cdef const float64_t[::1] scale, shift  # by feature
    cdef const int32_t[::1] column_of  # the input column of each feature
    cdef const float64_t[::1] unit  # by feature: a weight is printed times this
    cdef const int32_t[::1] family  # by feature: levels of a family may share a weight; or -1
    cdef const int32_t[::1] suspects  # features whose outliers may predict the target
    cdef Table outliers  # flags them, with a column for each suspect
    cdef readonly intp_t n_columns
