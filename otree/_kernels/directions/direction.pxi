"""What the split search asks of a splitter."""

import numpy as np

from otree._kernels.moments cimport Context


cdef class Direction:
    """Proposes weights for a node's candidates. The search finds the threshold and judges them."""

    def __init__(self, Context context, Moments moments):
        self.moments, self.monitor = moments, context.monitor
        self.stepwise = Stepwise(moments, context.options)
        self.weights = np.zeros(moments.capacity)

    cdef int propose(self, Node node, intp_t attempt) except -1 nogil:
        """Set `weights` and `threshold` and return 1, or return 0 when out of proposals.

        The node is impure, and `moments` has those of at least two candidates. `attempt` counts
        from 0 in each node. The weights must keep within `max_terms`.
        """
        return 0
