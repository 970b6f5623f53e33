"""What the splitters share that descend a smooth loss from the discriminant."""

from libc.math cimport isnan, sqrt

import numpy as np

from otree._kernels.simd cimport dot
from otree._kernels.workspace cimport Workspace

cdef float64_t STEEPEST_START = 4  # the standard deviation of the first margins, at most


cdef class SmoothFit(Discriminant):
    """The discriminant selects the features. Losses are in nats, with a ridge on the weights."""

    def __init__(self, Workspace work, float64_t regularization, intp_t max_iter, intp_t groupings):
        Discriminant.__init__(self, work, groupings)
        self.support, self.node = Support(work), work.node
        self.regularization, self.max_iter = regularization, max_iter
        self.plane, self.gradient, self.step, self.trial = np.zeros((4, work.max_candidates + 1))
        self.margin, self.pull = np.empty((2, work.capacity))

    cdef int propose(self, intp_t attempt) except -1 nogil:
        cdef intp_t j, size
        cdef float64_t variance = 0, slope
        if not Discriminant.propose(self, attempt):
            return 0
        if attempt == 0:
            self.support.load()
        self.support.restrict(&self.weights[0], &self.plane[0])
        size = self.support.size
        for j in range(self.work.moments.size):
            variance += self.weights[j] * dot(
                &self.work.moments.correlation[j, 0], &self.weights[0], self.work.moments.size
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
        self.minimise()
        self.support.expand(&self.plane[0], &self.weights[0])
        self.threshold = -self.plane[size]
        return 1

    cdef float64_t loss(self) noexcept nogil:
        """The loss of `margin`. Also fills `pull`."""
        return 0

    cdef int minimise(self) except -1 nogil:
        """Improve `plane`."""
        return 0

    cdef float64_t evaluate(self, const float64_t* plane) except? -1 nogil:
        self.support.project(plane, &self.margin[0])
        return self.loss() + self.regularization / 2 * dot(plane, plane, self.support.size)

    cdef void differentiate(self) noexcept nogil:
        """Fill `gradient` at `plane`, which was the last to be evaluated."""
        cdef intp_t j
        for j in range(self.support.size + 1):
            self.gradient[j] = dot(self.support.column(j), &self.pull[0], self.node.n)
            if j < self.support.size:
                self.gradient[j] += self.regularization * self.plane[j]

    cdef float64_t descend(self, float64_t value) except? -1 nogil:
        """Move `plane` by `step`, halved until the loss falls enough, and return the new loss.

        If it never does, the plane stays and `value` is returned.
        """
        cdef intp_t j, _halving, size = self.support.size + 1
        cdef float64_t slope = dot(&self.gradient[0], &self.step[0], size), reached
        if not slope < 0:
            return value
        for _halving in range(20):
            for j in range(size):
                self.trial[j] = self.plane[j] + self.step[j]
            reached = self.evaluate(&self.trial[0])
            if reached <= value + 1e-4 * slope:
                for j in range(size):
                    self.plane[j] = self.trial[j]
                return reached
            slope /= 2
            for j in range(size):
                self.step[j] /= 2
        return value
