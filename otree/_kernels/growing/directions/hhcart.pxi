"""HHCART (Wickramarachchi, Robertson, Reale, Price and Brown, 2016).

A Householder reflection lays an eigenvector of one class's covariance along the first axis, and
every axis of the reflected space is then searched.
"""


@cython.final
cdef class Householder(DirectSearch):
    """Takes each class's eigenvectors by power iteration, deflating `scatter` as it goes."""

    cdef intp_t eigenvectors
    cdef float64_t[:, ::1] scatter
    cdef float64_t[::1] vector, product, mean, along

    def __init__(self, Context context, Moments moments, intp_t eigenvectors):
        DirectSearch.__init__(self, context, moments)
        self.eigenvectors = eigenvectors
        self.scatter = np.empty((context.max_candidates, context.max_candidates))
        self.vector, self.product, self.mean = np.zeros((3, context.max_candidates + 1))
        self.along = np.empty(context.max_rows)

    cdef int search(self, Node node) except -1 nogil:
        cdef intp_t k, _rank
        for k in range(node.n_classes):
            self._class_covariance(node, k)
            for _rank in range(min(self.eigenvectors, self.support.size)):
                if not self._take_eigenvector():
                    break
                self._search_reflected_axes(node)
        return 0

    cdef int _class_covariance(self, Node node, intp_t k) except -1 nogil:
        cdef intp_t i, a, b, first = node.class_start[k]
        cdef intp_t n = node.class_start[k + 1] - first
        cdef const float64_t* column
        for a in range(self.support.size):
            column = self.support.column(a) + first
            self.mean[a] = dot(column, &node.weight[first], n) / node.totals[k]
            for i in range(n):
                self.along[i] = (
                    (column[i] - self.mean[a]) * node.weight[first + i] / node.totals[k]
                )
            for b in range(a + 1):
                self.scatter[a, b] = dot(&self.along[0], self.support.column(b) + first, n)
                self.scatter[b, a] = self.scatter[a, b]
            self.monitor.tick(n * (a + 1))
        return 0

    cdef bint _take_eigenvector(self) noexcept nogil:
        """Move the leading eigenvector from `scatter` into `vector`, unless its value is zero."""
        cdef intp_t j, size = self.support.size
        cdef float64_t value = 0, before = -INFINITY, length
        fill_power_start(&self.vector[0], size)
        length = sqrt(dot(&self.vector[0], &self.vector[0], size))
        for j in range(size):
            self.vector[j] /= length
        while value - before > COARSE * value:  # the eigenvalue's estimate only rises
            before = value
            for j in range(size):
                self.product[j] = dot(&self.scatter[j, 0], &self.vector[0], size)
            value = sqrt(dot(&self.product[0], &self.product[0], size))
            if value < TIE:
                return False
            for j in range(size):
                self.vector[j] = self.product[j] / value
        for j in range(size):
            axpy(-value * self.vector[j], &self.vector[0], size, &self.scatter[j, 0])
        return True

    cdef int _search_reflected_axes(self, Node node) except -1 nogil:
        """Axis j of the reflection I - 2uu' is e_j - 2 u_j u, so one projection on u serves all."""
        cdef intp_t j, size = self.support.size
        cdef float64_t* u = &self.vector[0]
        cdef float64_t length
        u[0] += 1 if u[0] > -TIE else -1  # the sign that avoids cancellation
        length = sqrt(dot(u, u, size))
        for j in range(size):
            u[j] /= length
        u[size] = 0
        self.support.project(self.vector, self.along)
        for j in range(size):
            memcpy(&self.values[0], self.support.column(j), node.n * sizeof(float64_t))
            axpy(-2 * u[j], &self.along[0], node.n, &self.values[0])
            memset(&self.plane[0], 0, size * sizeof(float64_t))
            self.plane[j] = 1
            axpy(-2 * u[j], u, size, &self.plane[0])
            self.keep(node, self.gain_of_values(node, self.best_gain))
        return 0
