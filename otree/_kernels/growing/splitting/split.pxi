"""The best split that the searches of a node have found."""


@cython.final
cdef class SplitRecord:
    """A plane that owns its terms, with its gain. It has no terms until a split is found."""

    cdef Plane plane  # points into the two arrays below
    cdef int32_t[::1] feature
    cdef float64_t[::1] weight
    cdef float64_t gain
    cdef float64_t merit  # the gain less a penalty for its terms or levels; splits compete by it

    def __init__(self, intp_t max_terms):
        self.feature = np.empty(max_terms + 1, np.int32)
        self.weight = np.empty(max_terms + 1)
        self.plane = Plane(0, &self.feature[0], &self.weight[0], 0)

    cdef void clear(self) noexcept nogil:
        self.plane.n_terms = 0
        self.gain = self.merit = -INFINITY

    cdef bint is_found(self) noexcept nogil:
        return self.plane.n_terms > 0

    cdef intp_t count_terms(self) noexcept nogil:
        return self.plane.n_terms

    cdef void append(self, intp_t feature, float64_t weight) noexcept nogil:
        self.feature[self.plane.n_terms], self.weight[self.plane.n_terms] = feature, weight
        self.plane.n_terms += 1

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

    cdef bint is_sum(self, Table table) noexcept nogil:
        """Whether the split has several features that are not all levels of one column."""
        cdef intp_t first = self.feature[0], last = self.feature[self.plane.n_terms - 1]
        return first != last and (
            first < table.n_numeric
            or table.categorical_column(first) != table.categorical_column(last)
        )

    cdef bint to_subset(self, Table table) noexcept nogil:
        """If the split reads one categorical column alone, restate it as a subset of its levels."""
        cdef intp_t t, n = 0
        cdef bint rest_go_left = goes_left(0, self.plane.threshold)
        if self.feature[0] < table.n_numeric or self.is_sum(table):
            return False
        for t in range(self.plane.n_terms):
            if goes_left(self.weight[t], self.plane.threshold) != rest_go_left:
                self.feature[n], self.weight[n] = self.feature[t], 1
                n += 1
        self.plane.n_terms, self.plane.threshold = n, 0.5
        return True
