"""Splits on one input column."""

cimport cython
from libc.math cimport INFINITY

import numpy as np

from otree._kernels.common cimport exceeds

cdef enum:
    N_PROMISING = 2
    RUN = 8  # dense features that are gathered at once: a cache line of them


@cython.final
cdef class UnivariateSearch:
    def __init__(self, Workspace work):
        self.work, self.node, self.table = work, work.node, work.features.raw
        cdef intp_t n_at_once = 1 if self.table.is_sparse else min(self.table.n_numeric, RUN)
        self.values = np.empty(n_at_once * work.capacity + self.node.targets.n_classes)
        if self.table.n_symbolic:
            self.subsets = SubsetSearch(work)

    cdef int try_feature(
        self, intp_t feature, Sample sample, const float64_t* values, bint exact, Split best
    ) except -1 nogil:
        """Replace `best` if a threshold on this feature has more merit."""
        cdef float64_t gain = self.work.scanner.scan(sample, values, best.merit, 0, exact)
        if gain > -INFINITY:
            best.take_feature(feature, self.work.scanner.threshold, gain, gain)
        return 0

    cdef int try_promising_subsets(self, Split best) except -1 nogil:
        """Search the symbolic columns that have most to do with the target, beyond chance."""
        cdef intp_t top[N_PROMISING]
        cdef float64_t scores[N_PROMISING]
        cdef intp_t column, i, n = 0, n_levels
        cdef float64_t score
        for column in range(self.table.n_symbolic):
            n_levels = self.work.survey.n_levels[column]
            if n_levels < 4 or not self.work.shortlist.is_drawn(self.table.level_start[column]):
                continue
            score = self.work.survey.column_score[column] - (
                (n_levels - 1) * max(self.node.n_classes - 1, 1) / self.node.evidence
            )
            if score < 1e-9 or (n == N_PROMISING and not exceeds(score, scores[n - 1])):
                continue
            n = min(n + 1, N_PROMISING)
            i = n - 1
            while i and exceeds(score, scores[i - 1]):
                top[i], scores[i] = top[i - 1], scores[i - 1]
                i -= 1
            top[i], scores[i] = column, score
        for i in range(n):
            self.subsets.search(top[i], best)
        return 0

    cdef int try_everything(self, bint drawn_only, bint exact, Split best) except -1 nogil:
        """Search every column. If it is exact and finds nothing, no split keeps to the limits."""
        cdef intp_t column
        if self.table.is_sparse:
            self._try_sparse(drawn_only, exact, best)
        else:
            self._try_dense(drawn_only, exact, best)
        for column in range(self.table.n_symbolic):
            if self.work.survey.n_levels[column] > 1 and (
                not drawn_only or self.work.shortlist.is_drawn(self.table.level_start[column])
            ):
                self.subsets.search(column, best)
                self.work.pace.tick(10 * self.node.n)
        return 0

    cdef int _try_dense(self, bint drawn_only, bint exact, Split best) except -1 nogil:
        cdef intp_t j, size, first = 0, n = self.node.n
        while first < self.table.n_numeric:
            size = 0
            while (
                size < min(RUN, self.table.n_numeric - first)
                and (not drawn_only or self.work.shortlist.is_drawn(first + size))
            ):
                size += 1
            if size:
                self.table.gather_run(first, size, self.node.rows, n, &self.values[0])
            for j in range(size):
                self.work.pace.tick(10 * n)
                self.try_feature(first + j, self.node, &self.values[j * n], exact, best)
            first += max(size, 1)
        return 0

    cdef int _allocate_transpose(self) except -1:
        cdef intp_t n_classes = self.node.targets.n_classes
        self.stored = Sample(self.work.capacity + n_classes, n_classes, self.node.criterion)
        self.feature_end = np.zeros(self.table.n_numeric, np.int64)
        self.present = np.empty(self.table.n_numeric + 1, np.int32)
        self.entry_item = np.empty(self.table.data.shape[0], np.int32)
        self.entry_value = np.empty(self.table.data.shape[0])
        self.class_size = np.empty((n_classes, 2))
        self.has_transpose = True
        return 0

    cdef int _try_sparse(self, bint drawn_only, bint exact, Split best) except -1 nogil:
        """Scan each feature's stored values, with its zeros as one item for each class."""
        cdef intp_t i, k, row, entry, feature, size, start = 0, end, n_present = 0
        if not self.has_transpose:
            with gil:
                self._allocate_transpose()
        for k in range(self.node.n_classes):
            self.class_size[k, 0] = self.class_size[k, 1] = 0
        for i in range(self.node.n):
            row = self.node.rows[i]
            self.class_size[self.node.label[i], 0] += self.node.weight[i]
            self.class_size[self.node.label[i], 1] += self.node.count[i]
            for entry in range(self.table.indptr[row], self.table.indptr[row + 1]):
                feature = self.present[n_present] = self.table.indices[entry]
                n_present += self.feature_end[feature] == 0
                self.feature_end[feature] += 1
            self.work.pace.tick(self.table.row_cost)
        for i in range(n_present):  # ties go to the first feature, as in a dense table
            self.work.sorter.keys[i] = self.work.sorter.index[i] = self.present[i]
        self.work.sorter.sort(0, n_present)
        for i in range(n_present):
            feature = self.present[i] = self.work.sorter.index[i]
            size, self.feature_end[feature] = self.feature_end[feature], start
            start += size
        for i in range(self.node.n):
            row = self.node.rows[i]
            for entry in range(self.table.indptr[row], self.table.indptr[row + 1]):
                end = self.feature_end[self.table.indices[entry]]
                self.entry_item[end], self.entry_value[end] = i, self.table.data[entry]
                self.feature_end[self.table.indices[entry]] += 1
            self.work.pace.tick(self.table.row_cost)
        start = 0
        for i in range(n_present):
            feature = self.present[i]
            end, self.feature_end[feature] = self.feature_end[feature], 0
            if not drawn_only or self.work.shortlist.is_drawn(feature):
                self._lump_zeros(start, end)
                self.try_feature(feature, self.stored, &self.values[0], exact, best)
            start = end
        return 0

    cdef void _lump_zeros(self, intp_t start, intp_t end) noexcept nogil:
        """Fill `stored` and `values` from one feature's entries, which are grouped by class."""
        cdef intp_t k, i, n_rows, entry = start
        cdef float64_t weight, mass, count
        self.stored.start_like(self.node)
        for k in range(self.node.n_classes):
            weight, count, mass = self.class_size[k, 0], self.class_size[k, 1], self.node.totals[k]
            n_rows = self.node.class_start[k + 1] - self.node.class_start[k]
            while entry < end and self.entry_item[entry] < self.node.class_start[k + 1]:
                i = self.entry_item[entry]
                self.values[self.stored.n] = self.entry_value[entry]
                self.stored.append(k, self.node.weight[i], self.node.mass[i], self.node.count[i])
                weight -= self.node.weight[i]
                mass -= self.node.mass[i]
                count -= self.node.count[i]
                n_rows -= 1
                entry += 1
            if n_rows:
                self.values[self.stored.n] = 0
                weight = max(weight, 1e-16 * self.class_size[k, 0])
                self.stored.append(k, weight, mass, count)
