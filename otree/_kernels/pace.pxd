cimport cython

from otree._kernels.common cimport MAX_BLOCKS, float64_t, intp_t


cdef class BlockJob:
    cdef int run_block(self, intp_t block) noexcept nogil


@cython.final
cdef class Pace:
    cdef object report, pool_map
    cdef bint has_pool
    cdef intp_t work  # since the last look at the outside world
    cdef float64_t progress  # not yet reported

    cdef int tick(self, intp_t work) except -1 nogil
    cdef int run(self, BlockJob job, intp_t n_blocks, intp_t work) except -1 nogil
    cpdef int check(self) except -1


cdef inline intp_t count_blocks(intp_t n_rows) noexcept nogil:
    """Blocks depend on the rows alone, so that sums do not depend on the number of threads."""
    return min(1 + n_rows // 8192, MAX_BLOCKS)


cdef inline intp_t block_start(intp_t n_rows, intp_t block) noexcept nogil:
    return n_rows * block // count_blocks(n_rows)
