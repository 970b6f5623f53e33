"""Two groups of classes that a hyperplane can tell apart, found by class exchange."""

cdef intp_t MAX_GROUPINGS = constants.MAX_GROUPINGS
cdef float64_t OTHER_FRACTION = constants.PLASTIC_FRACTIONS[1]
cdef float64_t NO_MERIT = ROUNDING ** 5  # the most merit that rounding noise can have


cdef inline float64_t merit(float64_t length, float64_t share) noexcept nogil:
    """Orders groupings as R^2 times the entropy of the group sizes does, with no logarithm.

    R^2 is length / q with q = share * (1 - share), and the entropy is close to a multiple of
    q^(3/4). This is the fourth power of their product.
    """
    length = max(length, 0)
    return length * length * length * length / max(share * (1 - share), ROUNDING)


@cython.final
cdef class Grouping:
    """Divides a node's classes into two groups, so that the candidates best predict the group.

    Once the candidates are whitened, the R^2 of a group's indicator follows from the sum of its
    classes' sums alone, so trying a group needs no pass over the rows.
    """

    cdef Moments moments
    cdef Stepwise stepwise
    cdef Monitor monitor
    cdef intp_t n_classes, n_found
    cdef uint8_t[:, ::1] inside  # for each grouping, whether each class is in its first group
    cdef float64_t[::1] score
    cdef int32_t[::1] order  # best first

    cdef float64_t[:, ::1] white, white_by_feature  # whitened class sums, and their transpose
    cdef float64_t[:, ::1] axes
    cdef float64_t[::1] share, length, along, total

    def __init__(self, Moments moments, Stepwise stepwise, Monitor monitor):
        self.moments, self.stepwise, self.monitor = moments, stepwise, monitor
        self.score, self.order = np.empty(MAX_GROUPINGS), np.empty(MAX_GROUPINGS, np.int32)
        cdef intp_t size = self.moments.capacity
        cdef intp_t n_classes = padded(self.moments.class_sums.shape[0])
        self.inside = np.zeros((MAX_GROUPINGS, n_classes), np.uint8)
        self.white = aligned(n_classes, size)
        self.white_by_feature = aligned(size, n_classes)
        self.axes = aligned(MAX_GROUPINGS, size)
        self.share, self.length, self.along = aligned(3, n_classes)
        self.total = aligned(1, size)[0]

    cdef int find(self, Node node, intp_t n_starts) except -1 nogil:
        """Find up to `n_starts` distinct groupings. Class 0 is always in the first group."""
        cdef intp_t start, k, i, n_classes = node.n_classes
        cdef uint8_t* inside
        cdef float64_t score
        cdef bint is_new
        self.n_classes = n_classes
        for k in range(n_classes):
            self.share[k] = node.totals[k] / node.total_weight
        if n_classes == 2:
            self.inside[0, 0], self.inside[0, 1] = 1, 0
            self.n_found, self.order[0] = 1, 0
            return 0
        self._whiten()
        self.n_found = 0
        for start in range(min(n_starts, n_classes - 1, self.stepwise.n_chosen)):
            inside = &self.inside[self.n_found, 0]
            self._start_from_axis(start, inside)
            score = self._exchange(inside)
            if not inside[0]:
                for k in range(n_classes):
                    inside[k] = not inside[k]
            is_new = True
            for i in range(self.n_found):
                is_new &= memcmp(inside, &self.inside[i, 0], n_classes) != 0
            if is_new:
                i = self.n_found
                while i and exceeds(score, self.score[self.order[i - 1]]):
                    self.order[i] = self.order[i - 1]
                    i -= 1
                self.order[i], self.score[self.n_found] = self.n_found, score
                self.n_found += 1
        return 0

    cdef const uint8_t* ranked(self, intp_t rank) noexcept nogil:
        return &self.inside[self.order[rank], 0]

    cdef float64_t response(self, const uint8_t* inside, float64_t[::1] covariance) noexcept nogil:
        """Write the covariances of a group's indicator with the candidates, and return its mean."""
        cdef intp_t k
        cdef float64_t share = 0
        memset(&covariance[0], 0, self.moments.width * sizeof(float64_t))
        for k in range(self.n_classes):
            self.along[k] = inside[k]
            share += inside[k] * self.share[k]
        add_rows(
            &self.moments.class_sums[0, 0], self.n_classes, self.moments.capacity,
            &self.along[0], self.moments.width, &covariance[0],
        )
        return share

    cdef void _whiten(self) noexcept nogil:
        """Fill `white` with the class sums of the decorrelated candidates, by a Cholesky solve."""
        cdef intp_t s, t, j, k, n_classes = self.n_classes, width = padded(n_classes)
        cdef float64_t* row
        cdef float64_t inverse
        self.stepwise.start(self.moments.class_sums[0], 1, self.stepwise.usual_ridge())
        self.stepwise.add_all()
        memset(&self.length[0], 0, width * sizeof(float64_t))
        for s in range(self.stepwise.n_chosen):
            j, row = self.stepwise.chosen[s], &self.white_by_feature[s, 0]
            memset(row, 0, width * sizeof(float64_t))
            for k in range(n_classes):
                row[k] = self.moments.class_sums[k, j]
            for t in range(s):
                self.total[t] = -self.stepwise.factor[t, j]
            add_rows(
                &self.white_by_feature[0, 0], s, self.white_by_feature.shape[1], &self.total[0],
                width, row,
            )
            inverse = 1 / self.stepwise.factor[s, j]
            for k in range(n_classes):
                row[k] *= inverse
                self.white[k, s] = row[k]
                self.length[k] += row[k] * row[k]
        for k in range(n_classes):
            for s in range(self.stepwise.n_chosen, self.moments.width):
                self.white[k, s] = 0

    cdef inline void _products(self, const float64_t* vector, float64_t* out) noexcept nogil:
        """The inner product of a vector with each class's whitened sum."""
        cdef intp_t width = padded(self.n_classes)
        memset(out, 0, width * sizeof(float64_t))
        add_rows(
            &self.white_by_feature[0, 0], self.stepwise.n_chosen, self.white_by_feature.shape[1],
            vector, width, out,
        )

    cdef void _start_from_axis(self, intp_t start, uint8_t* inside) noexcept nogil:
        """Group the classes by their side on the next discriminant axis."""
        cdef intp_t _step, k, i, n_inside = 0
        cdef intp_t n_classes = self.n_classes, width = self.moments.width
        cdef float64_t* axis = &self.axes[start, 0]
        cdef float64_t norm, largest = 0
        for k in range(n_classes):  # any mixture that no symmetry of the data can cancel
            self.along[k] = (k + 1) * (PLASTIC_FRACTION + OTHER_FRACTION * start)
            self.along[k] -= <intp_t>self.along[k] + 0.5
        for _step in range(POWER_STEPS):
            memset(axis, 0, width * sizeof(float64_t))
            add_rows(&self.white[0, 0], n_classes, self.white.shape[1], &self.along[0], width, axis)
            for i in range(start):
                axpy(-dot(axis, &self.axes[i, 0], width), &self.axes[i, 0], width, axis)
            norm = dot(axis, axis, width)
            norm = 1 / sqrt(norm) if norm > ROUNDING * ROUNDING else 0
            for i in range(width):
                axis[i] *= norm
            self._products(axis, &self.along[0])
            for k in range(n_classes):
                self.along[k] /= self.share[k]
        for k in range(n_classes):
            largest = max(largest, fabs(self.along[k]))
        for k in range(n_classes):
            inside[k] = self.along[k] > COARSE / 10 * largest
            n_inside += inside[k]
        if n_inside == 0 or n_inside == n_classes:
            inside[0] = not inside[0]

    cdef float64_t _exchange(self, uint8_t* inside) except -1 nogil:
        """Move one class at a time while that improves the grouping, and return its merit."""
        cdef intp_t k, move, n_inside = 0, n_classes = self.n_classes
        cdef intp_t width = self.moments.width
        cdef float64_t* total = &self.total[0]
        cdef float64_t share = self.response(inside, self.total), length, best, sign, score
        memset(total, 0, width * sizeof(float64_t))
        add_rows(&self.white[0, 0], n_classes, self.white.shape[1], &self.along[0], width, total)
        for k in range(n_classes):
            n_inside += inside[k]
        while True:
            length = dot(total, total, width)
            best, move = merit(length, share), -1
            self._products(total, &self.along[0])
            for k in range(n_classes):
                sign = 1 - 2 * <int>inside[k]
                score = merit(
                    length + 2 * sign * self.along[k] + self.length[k], share + sign * self.share[k]
                )
                if exceeds(score, best + NO_MERIT) and 0 < n_inside + sign < n_classes:
                    best, move = score, k
            if move < 0:
                return best
            sign = 1 - 2 * <int>inside[move]
            axpy(sign, &self.white[move, 0], width, total)
            share += sign * self.share[move]
            n_inside += <intp_t>sign
            inside[move] = not inside[move]
            self.monitor.tick(n_classes * width)
