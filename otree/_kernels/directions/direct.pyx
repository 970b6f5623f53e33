"""What the splitters share that search for a hyperplane by its impurity alone."""

from libc.math cimport INFINITY, NAN, sqrt

import numpy as np

from otree._kernels.common cimport BACKWARD, KEEP_ALL, intp_t, mix
from otree._kernels.simd cimport dot
from otree._kernels.workspace cimport Workspace


cdef class DirectSearch(Direction):
    """Searches on all the candidates, and applies `feature_selection` to the result."""

    def __init__(self, Workspace work):
        Direction.__init__(self, work)
        self.support, self.node = Support(work), work.node
        self.plane, self.covariance = np.zeros((2, work.moments.capacity + 1))
        self.values = np.empty(work.capacity)

    cdef int propose(self, intp_t attempt) except -1 nogil:
        if attempt:
            return 0
        self.support.load()
        self.random_state = mix(self.node.seed, 2)
        self.best_gain, self.threshold = -INFINITY, NAN
        self.search()
        if self.best_gain > -INFINITY:
            self._thin()
        return self.best_gain > -INFINITY

    cdef int search(self) except -1 nogil:
        """Try hyperplanes in `plane`, and call `keep` on each."""
        return 0

    cdef float64_t gain_of_values(self, float64_t floor) except? -1 nogil:
        """The gain of the best threshold on `values`, or -inf if it is not above `floor`."""
        return self.work.scanner.scan(self.node, &self.values[0], floor, 1e-9, False)

    cdef void keep(self, float64_t gain) noexcept nogil:
        """Make `plane` the proposal if it has the most gain so far."""
        if gain > self.best_gain + 1e-9 * self.node.cost:
            self.best_gain = gain
            self.support.expand(&self.plane[0], &self.weights[0])

    cdef int _thin(self) except -1 nogil:
        """Imitate the hyperplane with fewer terms, and keep the best of the imitations.

        They come from a stepwise regression of its projection on its own terms. Each term must
        earn half of `f_to_enter` in nats, which is the same test as the F statistic's.
        """
        cdef intp_t j, size = self.support.size
        cdef float64_t variance
        if self.work.rules.selection == KEEP_ALL and self.work.rules.max_terms >= size:
            return 0
        for j in range(size):
            self.covariance[j] = dot(&self.work.moments.correlation[j, 0], &self.weights[0], size)
        variance = dot(&self.covariance[0], &self.weights[0], size)
        self.best_gain = -INFINITY
        if not variance > 0:
            return 0
        for j in range(size):
            self.covariance[j] /= sqrt(variance)
        self.work.stepwise.start(&self.covariance[0], 1, 1e-6)
        for j in range(size):
            if self.weights[j] == 0:
                self.work.stepwise.free_variance[j] = 0
        self.plane[size] = 0
        if self.work.rules.selection == BACKWARD:
            self.work.stepwise.add_all()
            self.work.stepwise.start_removing()
            while True:
                if self.work.stepwise.n_columns <= self.work.rules.max_terms:
                    self.work.stepwise.solve_remaining(&self.plane[0])
                    self._offer_thinned()
                if not self.work.stepwise.remove_worst(INFINITY):
                    return 0
        while self.work.stepwise.add_best(0):
            self.work.stepwise.solve(&self.plane[0])
            self._offer_thinned()
        return 0

    cdef int _offer_thinned(self) except -1 nogil:
        cdef float64_t charge = self.work.rules.f_to_enter / 2 * self.node.nat
        charge *= self.work.stepwise.n_chosen if self.work.rules.selection != KEEP_ALL else 0
        self.support.project(&self.plane[0], &self.values[0])
        self.keep(self.gain_of_values(self.best_gain + charge) - charge)
        return 0
