"""A node's standardised candidates in memory, for the splitters that iterate over its rows."""


@cython.final
cdef class Support:
    """The candidates that a splitter works on, as dense standardised columns.

    A hyperplane on the support is `size` + 1 numbers: the weights, and then a constant. A row is on
    its high side where the weighted sum plus the constant is positive.
    """

    cdef Moments moments
    cdef Monitor monitor
    cdef intp_t size, n_rows
    cdef int32_t[::1] candidate  # by index in the support
    cdef float64_t[::1] z, ones

    def __init__(self, Context context, Moments moments):
        self.moments, self.monitor = moments, context.monitor
        self.candidate = np.empty(context.max_candidates + 1, np.int32)
        self.z = np.empty(context.max_candidates * context.max_rows + 1)
        self.ones = np.ones(context.max_rows)

    cdef int load(self, Node node) except -1 nogil:
        """Copy a node's standardised candidates, and put them all in the support."""
        cdef intp_t j
        self.size, self.n_rows = self.moments.size, node.n
        for j in range(self.size):
            self.candidate[j] = j
        return self.moments.standardise(node, self.z)

    cdef void restrict(self, const float64_t[::1] weights, float64_t[::1] plane) noexcept nogil:
        """Keep the candidates that have a weight, and copy those weights."""
        cdef intp_t j
        self.size = 0
        for j in range(self.moments.size):
            if weights[j] != 0:
                self.candidate[self.size], plane[self.size] = j, weights[j]
                self.size += 1

    cdef void expand(self, const float64_t[::1] plane, float64_t[::1] weights) noexcept nogil:
        """Undo `restrict`: write a weight for every candidate, zero outside the support."""
        cdef intp_t index
        memset(&weights[0], 0, self.moments.width * sizeof(float64_t))
        for index in range(self.size):
            weights[self.candidate[index]] = plane[index]

    cdef const float64_t* column(self, intp_t index) noexcept nogil:
        """The values of one member of the support, by row. Index `size` gives a column of ones."""
        if index == self.size:
            return &self.ones[0]
        return &self.z[self.candidate[index] * self.n_rows]

    cdef int project(self, const float64_t[::1] plane, float64_t[::1] out) except -1 nogil:
        cdef intp_t index
        memset(&out[0], 0, self.n_rows * sizeof(float64_t))
        for index in range(self.size + 1):
            if plane[index] != 0:
                axpy(plane[index], self.column(index), self.n_rows, &out[0])
        return self.monitor.tick(self.n_rows * (self.size + 20))
