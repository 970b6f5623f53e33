"""The base of the splitters that search for a hyperplane by its impurity alone."""


cdef class DirectSearch(Direction):
    """Searches on all the candidates, and applies `feature_selection` to the result."""

    cdef Support support
    cdef Scanner scanner
    cdef Options options
    cdef uint64_t random_state
    cdef float64_t[::1] plane, values  # a hyperplane on all the candidates, and its row sums
    cdef float64_t[::1] covariance
    cdef float64_t best_gain

    def __init__(self, Context context, Moments moments):
        Direction.__init__(self, context, moments)
        self.support, self.scanner = Support(context, moments), Scanner(context)
        self.options = context.options
        self.plane, self.covariance = np.zeros((2, moments.capacity + 1))
        self.values = np.empty(context.max_rows)

    cdef int propose(self, Node node, intp_t attempt) except -1 nogil:
        if attempt:
            return 0
        self.support.load(node)
        self.random_state = mix(node.seed, 2)
        self.best_gain, self.threshold = -INFINITY, NAN
        self.search(node)
        if self.best_gain > -INFINITY:
            self._thin(node)
        return self.best_gain > -INFINITY

    cdef int search(self, Node node) except -1 nogil:
        """Try hyperplanes in `plane`, and call `keep` on each."""
        return 0

    cdef float64_t gain_of_values(self, Node node, float64_t floor) except? -1 nogil:
        """The gain of the best threshold on `values`, or -inf if it is not above `floor`."""
        return self.scanner.scan(node, self.values, floor, TIE, False)

    cdef void keep(self, Node node, float64_t gain) noexcept nogil:
        """Make `plane` the proposal if it has the most gain so far."""
        if gain > self.best_gain + TIE * node.cost:
            self.best_gain = gain
            self.support.expand(self.plane, self.weights)

    cdef int _thin(self, Node node) except -1 nogil:
        """Select features: replace `weights` by the best approximation with fewer terms.

        The approximations come from a stepwise regression of the projection on its own terms. Each
        term has a penalty of half of `f_to_enter` in nats, which is the same test as the F
        statistic's.
        """
        cdef intp_t j, size = self.support.size
        cdef float64_t variance
        if self.options.selection == KEEP_ALL and self.options.max_terms >= size:
            return 0
        for j in range(size):
            self.covariance[j] = dot(&self.moments.correlation[j, 0], &self.weights[0], size)
        variance = dot(&self.covariance[0], &self.weights[0], size)
        self.best_gain = -INFINITY
        if not variance > 0:
            return 0
        for j in range(size):
            self.covariance[j] /= sqrt(variance)
        self.stepwise.start(self.covariance, 1, COARSE)
        for j in range(size):
            if self.weights[j] == 0:
                self.stepwise.free_variance[j] = 0
        self.plane[size] = 0
        if self.options.selection == BACKWARD:
            self.stepwise.add_all()
            self.stepwise.start_removing()
            while True:
                if self.stepwise.n_columns <= self.options.max_terms:
                    self.stepwise.solve_remaining(self.plane)
                    self._offer_thinned(node)
                if not self.stepwise.remove_worst(INFINITY):
                    return 0
        while self.stepwise.add_best(0):
            self.stepwise.solve(self.plane)
            self._offer_thinned(node)
        return 0

    cdef int _offer_thinned(self, Node node) except -1 nogil:
        """Call `keep` on `plane`, with its gain less the penalty for its terms."""
        cdef float64_t penalty = self.options.f_to_enter / 2 * node.nat
        penalty *= self.stepwise.n_chosen if self.options.selection != KEEP_ALL else 0
        self.support.project(self.plane, self.values)
        self.keep(node, self.gain_of_values(node, self.best_gain + penalty) - penalty)
        return 0
