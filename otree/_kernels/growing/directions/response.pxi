"""One direction for several outputs: reduced-rank regression, of rank one."""


@cython.final
cdef class Response:
    """Finds the weighted sum of the outputs that the candidates explain best, and regresses it.

    Power iteration finds the outputs' loadings, as their covariances with the last projection. The
    candidates' weights are then fitted to those loadings.
    """

    cdef Moments moments
    cdef Stepwise stepwise
    cdef float64_t[::1] loading  # by class
    cdef float64_t[::1] covariance  # by candidate
    cdef float64_t[::1] masses  # by row

    def __init__(self, Context context, Moments moments, Stepwise stepwise):
        self.moments, self.stepwise = moments, stepwise
        self.loading, self.masses = np.empty(context.max_classes), np.empty(context.max_rows)
        self.covariance = np.zeros(moments.capacity)

    cdef intp_t fit(self, Node node, float64_t[::1] weights) noexcept nogil:
        """Write a weight for each candidate, and count those that were chosen."""
        cdef intp_t k, _step, strongest = 0, width = self.moments.width
        cdef float64_t size, largest = 0
        for k in range(node.n_classes):
            size = dot(&self.moments.class_sums[k, 0], &self.moments.class_sums[k, 0], width)
            if exceeds(size, largest):
                strongest, largest = k, size
        memcpy(&weights[0], &self.moments.class_sums[strongest, 0], width * sizeof(float64_t))
        for _step in range(POWER_STEPS):  # these ignore the candidates' correlations
            if not self._follow(node, weights):
                return 0
            memcpy(&weights[0], &self.covariance[0], width * sizeof(float64_t))
        if not self._follow(node, weights):
            return 0
        return self.stepwise.fit(self.covariance, self._variance(node), weights)

    cdef bint _follow(self, Node node, const float64_t[::1] weights) noexcept nogil:
        """Set `loading` from these weights, and `covariance` from that. False if it is zero."""
        cdef intp_t k, width = self.moments.width
        cdef float64_t length
        for k in range(node.n_classes):
            self.loading[k] = dot(&self.moments.class_sums[k, 0], &weights[0], width)
        length = sqrt(dot(&self.loading[0], &self.loading[0], node.n_classes))
        if not length > 0:
            return False
        for k in range(node.n_classes):
            self.loading[k] /= length
        memset(&self.covariance[0], 0, width * sizeof(float64_t))
        add_rows(
            &self.moments.class_sums[0, 0], node.n_classes, self.moments.class_sums.shape[1],
            &self.loading[0], width, &self.covariance[0],
        )
        return True

    cdef float64_t _variance(self, Node node) noexcept nogil:
        """The variance of the response. Outputs are correlated, so it needs the rows."""
        cdef intp_t i
        cdef float64_t squares = 0
        cdef float64_t mean = dot(&self.loading[0], &node.totals[0], node.n_classes)
        mean /= node.total_weight
        for i in range(node.n_rows):
            self.masses[i] = self.loading[0] * node.mass[i] - mean * node.weight[i]
        for i in range(node.n_rows, node.n):
            self.masses[node.source[i]] += self.loading[node.label[i]] * node.mass[i]
        for i in range(node.n_rows):
            squares += self.masses[i] * self.masses[i] / node.weight[i]
        return squares / node.total_weight
