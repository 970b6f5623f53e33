"""Sparse random projections with weights of 1 and -1 (Tomita and others, 2020)."""


@cython.final
cdef class RandomProjection(DirectSearch):
    """Draws `projections` planes by the node's seed, with `density` terms each on average."""

    cdef intp_t projections
    cdef float64_t density

    def __init__(self, Context context, Moments moments, intp_t projections, float64_t density):
        DirectSearch.__init__(self, context, moments)
        self.projections, self.density = projections, density

    cdef int search(self, Node node) except -1 nogil:
        cdef intp_t _projection, j, first, second, size = self.support.size
        # Two terms are certain, because single features compete in any case.
        cdef float64_t chance = (self.density - 2) / max(size - 2, 1)
        for _projection in range(self.projections):
            memset(&self.plane[0], 0, (size + 1) * sizeof(float64_t))
            first = <intp_t>(uniform(&self.random_state) * size)
            second = (first + 1 + <intp_t>(uniform(&self.random_state) * (size - 1))) % size
            for j in range(size):
                if j == first or j == second or uniform(&self.random_state) < chance:
                    self.plane[j] = 1 if uniform(&self.random_state) < 0.5 else -1
            self.support.project(self.plane, self.values)
            self.keep(node, self.gain_of_values(node, self.best_gain))
        return 0
