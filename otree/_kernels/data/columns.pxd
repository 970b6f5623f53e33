cdef struct ColumnSource:
    const char* data
    intp_t stride  # in bytes
    int type  # its value in TYPES
    bint has_rule


@cython.final
cdef class ColumnReader:
    cdef list arrays  # keeps the sources alive
    cdef ColumnSource* sources
    cdef const float64_t[:, ::1] rules
    cdef intp_t n_rows, width

    cdef void gather(
        self, intp_t feature, const int32_t* rows, intp_t n, float64_t* out
    ) noexcept nogil
    cdef void copy_rows(self, const int32_t* rows, intp_t n, float64_t* out) noexcept nogil
