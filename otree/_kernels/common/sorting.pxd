@cython.final
cdef class Sorter:
    cdef float64_t[::1] keys, spare_keys  # the caller fills keys and index
    cdef int32_t[::1] index, spare_index
    cdef Monitor monitor

    cdef int sort(self, intp_t start, intp_t end) except -1 nogil
    cdef int sort_smallest(self, intp_t n, intp_t k) except -1 nogil
