"""A node's standardised candidates in memory, for the splitters that iterate over its rows."""

cimport cython
from libc.string cimport memset

import numpy as np

from otree._kernels.simd cimport axpy


@cython.final
cdef class Support:
    def __init__(self, Workspace work):
        self.work, self.node = work, work.node
        self.candidate = np.empty(work.max_candidates + 1, np.int32)
        self.z = np.empty(work.max_candidates * work.capacity + 1)
        self.ones = np.ones(work.capacity)

    cdef int load(self) except -1 nogil:
        """Take up the workspace's node, with every candidate in the support."""
        cdef intp_t j
        self.size = self.work.moments.size
        for j in range(self.size):
            self.candidate[j] = j
        return self.work.moments.standardise(&self.z[0])

    cdef void restrict(self, const float64_t* weights, float64_t* plane) noexcept nogil:
        """Keep the candidates that have a weight, and copy those weights."""
        cdef intp_t j
        self.size = 0
        for j in range(self.work.moments.size):
            if weights[j] != 0:
                self.candidate[self.size], plane[self.size] = j, weights[j]
                self.size += 1

    cdef void expand(self, const float64_t* plane, float64_t* weights) noexcept nogil:
        cdef intp_t place
        memset(weights, 0, self.work.moments.width * sizeof(float64_t))
        for place in range(self.size):
            weights[self.candidate[place]] = plane[place]

    cdef const float64_t* column(self, intp_t place) noexcept nogil:
        """The values at one place of the support. The place after the last holds ones."""
        if place == self.size:
            return &self.ones[0]
        return &self.z[self.candidate[place] * self.node.n]

    cdef int project(self, const float64_t* plane, float64_t* out) except -1 nogil:
        cdef intp_t place
        memset(out, 0, self.node.n * sizeof(float64_t))
        for place in range(self.size + 1):
            if plane[place] != 0:
                axpy(plane[place], self.column(place), self.node.n, out)
        return self.work.pace.tick(self.node.n * (self.size + 20))
