@cython.final
cdef class Monitor:
    cdef object report, pool_map
    cdef bint has_pool
    cdef intp_t work  # since the last look at the outside world
    cdef float64_t progress  # not yet reported

    cdef int tick(self, intp_t work) except -1 nogil
    cpdef int check(self) except -1
