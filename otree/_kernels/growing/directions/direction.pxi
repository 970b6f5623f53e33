"""What the split search asks of a splitter."""


cdef inline void fill_power_start(float64_t* vector, intp_t n) noexcept nogil:
    """Write a fixed start for power iteration, which no symmetry of the data can cancel."""
    cdef intp_t j
    for j in range(n):
        vector[j] = (j + 1) * PLASTIC_FRACTION
        vector[j] -= <intp_t>vector[j]


cdef class Direction:
    """The base of all splitters, which propose weights for a node's standardised candidates.

    `ObliqueSearch` turns each proposal into the user's units, finds its threshold and scores it.
    """

    cdef Moments moments
    cdef Stepwise stepwise
    cdef Monitor monitor
    cdef float64_t[::1] weights  # of the standardised candidates
    cdef float64_t threshold  # the method's own, on weights . z; NaN if it has none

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
