"""Threads that share jobs of a few microseconds, which is too short for a pool's queue."""

cdef enum:
    MAX_PARTS = 64
    ROWS_IN_A_PART = 1024  # at least
    CHUNK = 256  # rows that stay in the cache from one loop to the next


cdef class Job:
    cdef void run(self, int step, intp_t part) noexcept nogil:
        """Do one part of a step. The parts of a step may run at the same time."""


cdef struct Span:
    intp_t start, end


cdef inline Span part_of(Span whole, intp_t part, intp_t n_parts) noexcept nogil:
    cdef intp_t size = whole.end - whole.start
    return Span(whole.start + size * part // n_parts, whole.start + size * (part + 1) // n_parts)


cdef inline intp_t count_parts(intp_t n_rows, intp_t most) noexcept nogil:
    return max(min(n_rows // ROWS_IN_A_PART, most, MAX_PARTS), 1)


@cython.final
cdef class Team:
    """One thread leads by `run`, and any number of others `help` until it calls `stop`.

    The leader takes parts too, and waits only for those that a helper has begun. So a helper that
    gets no core delays nothing. The leader works from the first part on and the helpers from the
    last, which keeps most rows in the cache of one core from step to step.
    """

    cdef readonly intp_t size
    cdef void* job
    cdef int step
    cdef long n_parts, n_helped
    cdef long n_unclaimed  # -1 tells the helpers to stop
    cdef char apart[64]  # keeps the two counters in separate cache lines
    cdef long n_done

    def __init__(self, intp_t size):
        self.size = size

    cdef void run(self, Job job, int step, intp_t n_parts) noexcept nogil:
        cdef intp_t part, n_waits = 0
        if self.size == 1 or n_parts < 2:
            for part in range(n_parts):
                job.run(step, part)
            return
        self.job, self.step, self.n_parts = <void*>job, step, n_parts
        self.n_done = self.n_helped = part = 0
        store(&self.n_unclaimed, n_parts)
        while self._claim() > 0:
            job.run(step, part)
            part += 1
        while load(&self.n_done) < n_parts - part:
            n_waits += 1
            wait(n_waits)

    cdef long _claim(self) noexcept nogil:
        """Return how many parts were unclaimed. If any was, one is now the caller's."""
        cdef long n = load(&self.n_unclaimed)
        while n > 0 and not replace(&self.n_unclaimed, n, n - 1):
            n = load(&self.n_unclaimed)
        return n

    def help(self):
        cdef intp_t n_waits = 0
        cdef long n = 0
        with nogil:
            while n >= 0:
                n, n_waits = self._claim(), n_waits + 1
                if n > 0:
                    (<Job>self.job).run(self.step, self.n_parts - increment(&self.n_helped))
                    increment(&self.n_done)
                    n_waits = 0
                wait(n_waits)

    def stop(self):
        store(&self.n_unclaimed, -1)


cdef object aligned_zeros(intp_t size, object dtype):
    """An array that begins at a cache line."""
    cdef uint8_t[::1] raw = np.zeros(size * np.dtype(dtype).itemsize + 64, np.uint8)
    cdef intp_t skipped = -<intp_t>&raw[0] & 63
    return raw.base[skipped:skipped + raw.shape[0] - 64].view(dtype)
