"""Fisher's discriminant between two groups of classes; least squares for a numeric target."""

from libc.math cimport NAN, log

import numpy as np

from otree._kernels.grouping cimport MAX_GROUPINGS
from otree._kernels.simd cimport dot
from otree._kernels.workspace cimport Workspace


cdef class Discriminant(Direction):
    def __init__(self, Workspace work, intp_t groupings=1):
        Direction.__init__(self, work)
        self.n_groupings = min(groupings, MAX_GROUPINGS)
        self.grouping = Grouping(work.stepwise)
        self.covariance = np.zeros(work.moments.capacity)

    cdef int propose(self, intp_t attempt) except -1 nogil:
        cdef float64_t variance, explained, high, low, within
        self.threshold = NAN
        if self.work.node.targets.is_numeric:
            variance = self.work.node.cost / self.work.node.total_weight
            return attempt == 0 and self.work.stepwise.fit(
                &self.work.moments.class_sums[0, 0], variance, &self.weights[0]
            ) > 0
        if attempt == 0:
            self.grouping.find(max(self.n_groupings, 2))
        if attempt >= min(self.grouping.n_found, self.n_groupings):
            return 0
        self.inside = self.grouping.ranked(attempt)
        self.share = self.grouping.response(self.inside, &self.covariance[0])
        variance = self.share * (1 - self.share)
        if not variance > 0:
            return 0
        if not self.work.stepwise.fit(&self.covariance[0], variance, &self.weights[0]):
            return 0
        # The projection has mean 0, and a variance of about `explained`.
        explained = dot(&self.covariance[0], &self.weights[0], self.work.moments.size)
        high, low = explained / self.share, -explained / (1 - self.share)
        within = explained * max(1 - explained / variance, 1e-6)
        self.slope = (high - low) / within
        self.threshold = (high + low) / 2 - log(self.share / (1 - self.share)) / self.slope
        return 1
