"""Targets and weights: of the whole table, and of one node."""

cimport cython

import numpy as np

from otree._kernels.common cimport GINI, SQUARED_ERROR, exceeds

cdef float64_t[::1] _table = np.arange(N_TABULATED, dtype=np.float64)
cdef intp_t _whole
for _whole in range(1, N_TABULATED):
    _table[_whole] = _whole * log(_whole)
XLOGX = &_table[0]


@cython.final
cdef class Targets:
    """Class numbers, or numbers to predict if `n_classes` is 0, with three weights a row."""

    def __init__(self, y, intp_t n_classes, weight, evidence, count):
        self.is_numeric = n_classes == 0
        self.n_classes = max(n_classes, 1)
        # Writable views of private copies: refinement and linear leaves set their own targets.
        if self.is_numeric:
            self.label = np.zeros(len(y), np.int32)
            self.value = np.array(y, np.float64)
        else:
            self.label = np.array(y, np.int32)
        self.weight = np.array(weight, np.float64)
        self.evidence = evidence
        self.count = count
        self.is_unweighted = all((each == 1).all() for each in (weight, evidence, count))


cdef class Sample:
    def __init__(self, intp_t capacity, intp_t n_classes, int criterion):
        self.criterion = criterion
        self.label = np.empty(capacity, np.int32)
        self.weight = np.ones(capacity)
        self.count = np.ones(capacity)
        self.mass = np.empty(capacity) if criterion == SQUARED_ERROR else self.weight
        self.totals = np.empty(n_classes)

    cdef void start_like(self, Sample other) noexcept nogil:
        """Become empty, to be filled with items that add up to the other sample."""
        cdef intp_t k
        self.n = 0
        self.n_classes = other.n_classes
        self.total_weight, self.total_count = other.total_weight, other.total_count
        self.cost = other.cost
        for k in range(other.n_classes):
            self.totals[k] = other.totals[k]

    cdef void append(
        self, intp_t label, float64_t weight, float64_t mass, float64_t count
    ) noexcept nogil:
        self.label[self.n] = label
        self.weight[self.n] = weight
        self.mass[self.n] = mass
        self.count[self.n] = count
        self.n += 1


@cython.final
cdef class Node(Sample):
    def __init__(self, Targets targets, intp_t capacity, int criterion):
        Sample.__init__(self, capacity, targets.n_classes, criterion)
        self.targets = targets
        self.class_start = np.empty(targets.n_classes + 1, np.int32)
        self.norm = np.empty(targets.n_classes)

    cdef void load(self, int32_t* rows, intp_t n, uint64_t seed) noexcept nogil:
        """Take n > 0 rows, which must be in ascending order of class."""
        cdef intp_t i, k = 0, start = 0, end, size, half
        cdef int32_t label
        cdef float64_t total, evidence = 0, count = 0
        self.rows, self.n, self.seed = rows, n, seed
        self.total_weight = 0
        while start < n:
            label = self.targets.label[rows[start]]
            end, size = start, n - start
            while size > 1:
                half = size // 2
                end += half if self.targets.label[rows[end + half]] == label else 0
                size -= half
            end += 1
            for i in range(start, end):
                self.label[i] = k
            if self.targets.is_unweighted:
                total = end - start
                evidence = count = end
            else:
                total = 0
                for i in range(start, end):
                    self.weight[i] = self.targets.weight[rows[i]]
                    self.count[i] = self.targets.count[rows[i]]
                    total += self.weight[i]
                    count += self.count[i]
                    evidence += self.targets.evidence[rows[i]]
            self.class_start[k] = start
            self.totals[k] = self.norm[k] = total
            self.total_weight += total
            k += 1
            start = end
        self.class_start[k] = n
        self.n_classes, self.evidence, self.total_count = k, evidence, count
        if self.targets.is_numeric:
            self._describe_values()
        else:
            self._describe_classes()

    cdef void _describe_classes(self) noexcept nogil:
        cdef intp_t k
        cdef float64_t largest = 0
        for k in range(self.n_classes):
            if exceeds(self.totals[k], largest):
                largest = self.totals[k]
                self.prediction = self.targets.label[self.rows[self.class_start[k]]]
        self.error = self.total_weight - largest
        self.is_pure = self.n_classes == 1
        self.cost = -purity(self.criterion, &self.totals[0], self.n_classes, self.total_weight)
        if self.criterion != ENTROPY:
            self.cost += self.total_weight
        self.cost = max(self.cost, 0)
        self.nat = self.total_weight / self.evidence
        if self.criterion == GINI and not self.is_pure:  # by the chi-squared approximation
            self.nat = 2 * self.cost / (self.evidence * (self.n_classes - 1))

    cdef void _describe_values(self) noexcept nogil:
        cdef intp_t i
        cdef float64_t origin = self.targets.value[self.rows[0]], shift = 0, deviation
        self.is_pure = True
        for i in range(self.n):
            self.mass[i] = self.targets.value[self.rows[i]] - origin
            self.is_pure &= self.mass[i] == 0
            shift += self.weight[i] * self.mass[i]
        shift /= self.total_weight
        self.prediction = origin + shift
        self.cost = self.totals[0] = 0
        for i in range(self.n):
            deviation = self.mass[i] - shift
            self.mass[i] = self.weight[i] * deviation
            self.totals[0] += self.mass[i]
            self.cost += self.mass[i] * deviation
        self.error = self.norm[0] = self.cost
        self.nat = 2 * self.cost / self.evidence
