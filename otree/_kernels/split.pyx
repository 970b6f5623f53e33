"""The best split that the searches of a node have found."""

cimport cython
from libc.math cimport INFINITY

import numpy as np


@cython.final
cdef class Split:
    def __init__(self, intp_t max_terms):
        self.feature = np.empty(max_terms + 1, np.int32)
        self.weight = np.empty(max_terms + 1)
        self.plane = Plane(0, &self.feature[0], &self.weight[0], 0)

    cdef void clear(self) noexcept nogil:
        self.plane.n_terms = 0
        self.gain = self.merit = -INFINITY

    cdef void take(self, Plane plane, float64_t gain, float64_t merit) noexcept nogil:
        cdef intp_t t
        for t in range(plane.n_terms):
            self.feature[t], self.weight[t] = plane.feature[t], plane.weight[t]
        self.plane.n_terms, self.plane.threshold = plane.n_terms, plane.threshold
        self.gain, self.merit = gain, merit

    cdef void take_feature(
        self, intp_t feature, float64_t threshold, float64_t gain, float64_t merit
    ) noexcept nogil:
        cdef int32_t index = feature
        cdef float64_t one = 1
        self.take(Plane(1, &index, &one, threshold), gain, merit)
