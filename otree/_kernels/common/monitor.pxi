"""A kernel's link to the outside: Ctrl-C, progress, and other threads."""

# Work is counted in numbers touched. This much takes some tens of milliseconds.
cdef intp_t WORK_BETWEEN_CHECKS = 30_000_000


@cython.final
cdef class Monitor:
    """Counts the work of one thread, so that it takes the GIL seldom but never too seldom.

    `report(rows)` is called now and then with the rows settled since the last call, and may
    raise to stop the kernel. `pool_map(function, items)` runs row blocks on other threads.
    """

    def __init__(self, report=None, pool_map=None):
        self.report = report
        self.pool_map = pool_map
        self.has_pool = pool_map is not None

    def leave_pool(self):
        """Run all blocks on the calling thread from now on."""
        self.pool_map, self.has_pool = None, False

    cpdef int check(self) except -1:
        """Take signals and report progress now."""
        progress, self.progress, self.work = self.progress, 0, 0
        PyErr_CheckSignals()
        if self.report is not None:
            self.report(progress)
        return 0

    cdef int tick(self, intp_t work) except -1 nogil:
        """Count work done, and call `check` if enough has passed. It raises on Ctrl-C."""
        self.work += work
        if self.work > WORK_BETWEEN_CHECKS:
            with gil:
                self.check()
        return 0
