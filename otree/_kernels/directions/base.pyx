"""What the builder asks of a splitter."""

import numpy as np


cdef class Direction:
    def __init__(self, Workspace work):
        self.work = work
        self.weights = np.zeros(work.moments.capacity)

    cdef int propose(self, intp_t attempt) except -1 nogil:
        """Set `weights` and `threshold` and return 1, or return 0 when out of proposals.

        The workspace holds an impure node with at least two candidates and their moments.
        `attempt` counts from 0 in each node. The weights must keep within `max_terms`.
        """
        return 0
