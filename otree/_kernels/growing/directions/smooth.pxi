"""The base of the splitters that minimise a smooth loss, starting from the discriminant."""

cdef float64_t STEEPEST_START = constants.STEEPEST_START


cdef class SmoothFit(Discriminant):
    """The discriminant selects the features. Losses are in nats, with a ridge on the weights."""

    cdef Support support
    cdef float64_t regularization
    cdef intp_t max_iter
    cdef float64_t[::1] plane, gradient, step, trial
    cdef float64_t[::1] margin  # of each row, under the plane that was last evaluated
    cdef float64_t[::1] row_gradient  # the derivative of the loss by each row's margin

    def __init__(
        self, Context context, Moments moments, float64_t regularization, intp_t max_iter,
        intp_t groupings,
    ):
        Discriminant.__init__(self, context, moments, groupings)
        self.support = Support(context, moments)
        self.regularization, self.max_iter = regularization, max_iter
        self.plane, self.gradient, self.step, self.trial = np.zeros((4, moments.capacity + 1))
        self.margin, self.row_gradient = np.empty((2, context.max_rows))

    cdef int propose(self, Node node, intp_t attempt) except -1 nogil:
        cdef intp_t j, size
        cdef float64_t variance = 0, slope
        if not Discriminant.propose(self, node, attempt):
            return 0
        if attempt == 0:
            self.support.load(node)
        self.support.restrict(self.weights, self.plane)
        size = self.support.size
        for j in range(self.moments.size):
            variance += self.weights[j] * dot(
                &self.moments.correlation[j, 0], &self.weights[0], self.moments.size
            )
        if size < 2 or not variance > 0:
            return 1
        slope = STEEPEST_START / sqrt(variance)
        if isnan(self.threshold):
            self.threshold = 0
        else:
            slope = min(slope, self.slope)
        self.plane[size] = -self.threshold
        for j in range(size + 1):
            self.plane[j] *= slope
        self.minimise(node)
        self.support.expand(self.plane, self.weights)
        self.threshold = -self.plane[size]
        return 1

    cdef float64_t loss(self, Node node) noexcept nogil:
        """Return the loss of `margin`, and fill `row_gradient`."""
        return 0

    cdef int minimise(self, Node node) except -1 nogil:
        """Improve `plane`."""
        return 0

    cdef float64_t evaluate(self, Node node, const float64_t[::1] plane) except? -1 nogil:
        """Fill `margin` from this plane, and return its loss plus the ridge penalty."""
        cdef intp_t j
        cdef float64_t penalty = 0
        self.support.project(plane, self.margin)
        for j in range(self.support.size):
            penalty += self.ridge(j) * plane[j] * plane[j]
        return self.loss(node) + penalty / 2

    cdef float64_t ridge(self, intp_t j) noexcept nogil:
        """On one weight of the support. A close pair needs large weights, and gets little."""
        return self.regularization * self.moments.own_variance[self.support.candidate[j]]

    cdef void differentiate(self) noexcept nogil:
        """Fill `gradient` at `plane`, which was the last to be evaluated."""
        cdef intp_t j, n = self.support.n_rows
        for j in range(self.support.size + 1):
            self.gradient[j] = dot(self.support.column(j), &self.row_gradient[0], n)
            if j < self.support.size:
                self.gradient[j] += self.ridge(j) * self.plane[j]

    cdef float64_t descend(self, Node node, float64_t value) except? -1 nogil:
        """Move `plane` by `step`, halved until the loss falls, and return the new loss.

        Once a step promises too little to count, the plane stays and `value` is returned.
        """
        cdef intp_t j, size = self.support.size + 1
        cdef float64_t slope = dot(&self.gradient[0], &self.step[0], size), reached
        while CONVERGED * fabs(value) < -slope < INFINITY:
            for j in range(size):
                self.trial[j] = self.plane[j] + self.step[j]
            reached = self.evaluate(node, self.trial)
            if exceeds(value, reached):
                for j in range(size):
                    self.plane[j] = self.trial[j]
                return reached
            slope /= 2
            for j in range(size):
                self.step[j] /= 2
        return value
