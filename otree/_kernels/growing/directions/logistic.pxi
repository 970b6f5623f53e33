"""Ridge logistic regression between two groups of classes, by Newton steps."""


@cython.final
cdef class Logistic(SmoothFit):
    """`loss` also leaves each row's Hessian in `hessian`, for the next Newton step."""

    cdef float64_t[::1] hessian, scaled
    cdef float64_t[:, ::1] factor

    def __init__(self, Context context, Moments moments, float64_t regularization, intp_t max_iter):
        SmoothFit.__init__(self, context, moments, regularization, max_iter, 1)
        self.hessian, self.scaled = np.empty((2, context.max_rows))
        self.factor = np.empty((context.max_candidates + 1, context.max_candidates + 1))

    cdef float64_t loss(self, Node node) noexcept nogil:
        cdef intp_t i
        cdef float64_t total = 0, unit = node.evidence / node.total_weight
        cdef float64_t sign, margin, odds, wrong, weight
        for i in range(node.n):
            sign = 2 * <int>self.inside[node.label[i]] - 1
            margin, weight = sign * self.margin[i], unit * node.weight[i]
            odds = exp(-fabs(margin))
            wrong = (odds if margin > 0 else 1) / (1 + odds)
            total += weight * (log1p(odds) + max(-margin, 0))
            self.row_gradient[i] = -sign * weight * wrong
            self.hessian[i] = weight * odds / ((1 + odds) * (1 + odds))
        return total

    cdef int minimise(self, Node node) except -1 nogil:
        cdef intp_t _iteration
        cdef float64_t value = self.evaluate(node, self.plane), before
        for _iteration in range(self.max_iter):
            self.differentiate()
            self._newton_step()
            before, value = value, self.descend(node, value)
            if before - value <= CONVERGED * value:
                break
        return 0

    cdef int _newton_step(self) except -1 nogil:
        """Factor the Hessian row by row as it is formed, and solve for `step`."""
        cdef intp_t i, j, k, n = self.support.n_rows, size = self.support.size + 1
        cdef const float64_t* column
        cdef float64_t entry
        for j in range(size):
            column = self.support.column(j)
            for i in range(n):
                self.scaled[i] = self.hessian[i] * column[i]
            for k in range(j + 1):
                entry = dot(&self.scaled[0], self.support.column(k), n)
                entry -= dot(&self.factor[j, 0], &self.factor[k, 0], k)
                if k < j:
                    self.factor[j, k] = entry / self.factor[k, k]
                else:
                    entry += self.ridge(j) if j < size - 1 else 0
                    self.factor[j, j] = sqrt(max(entry, TIE))
            entry = -self.gradient[j] - dot(&self.factor[j, 0], &self.step[0], j)
            self.step[j] = entry / self.factor[j, j]
            self.monitor.tick(n * (j + 1))
        for j in range(size - 1, -1, -1):
            for k in range(j + 1, size):
                self.step[j] -= self.factor[k, j] * self.step[k]
            self.step[j] /= self.factor[j, j]
        return 0
