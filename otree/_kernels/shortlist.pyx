"""Which of a node's features get a closer look."""

cimport cython
from libc.math cimport log

import numpy as np

from otree._kernels.common cimport FREE_LEVELS, mix, unit_interval


@cython.final
cdef class Shortlist:
    def __init__(self, Features features, Survey survey, Sorter sorter, Rules rules, intp_t size):
        self.features, self.survey, self.sorter = features, survey, sorter
        self.node = survey.node
        self.rules = rules
        self.ranked = np.empty(size, np.int32)
        self.seen = np.zeros(features.n_columns, np.int32)

    cdef int rank(self, intp_t size) except -1 nogil:
        """Draw `max_features` columns, and list up to `size` of their varying features."""
        cdef intp_t i, feature, n = 0
        cdef float64_t merit
        self._draw_columns()
        for i in range(self.survey.n_varying):
            feature = self.survey.varying[i]
            if self.is_drawn(feature):
                merit = self._merit(feature)
                self.sorter.keys[n] = falling_key(merit, feature)
                self.sorter.index[n] = feature
                n += merit >= 0
        self.n_ranked = min(n, size)
        self.sorter.sort_smallest(n, self.n_ranked)
        for i in range(self.n_ranked):
            self.ranked[i] = self.sorter.index[i]
        return 0

    cdef inline bint is_drawn(self, intp_t feature) noexcept nogil:
        return self.last_key == 1 or (
            unit_interval(mix(self.node.seed, 3 + self.features.column_of[feature]))
            <= self.last_key
        )

    cdef int _draw_columns(self) except -1 nogil:
        # Keys come from a hash, so the draw does not depend on the order of the survey.
        cdef intp_t i, column, n = 0
        self.last_key = 1
        if self.rules.max_features >= self.features.n_columns:
            return 0
        for i in range(self.survey.n_varying):
            column = self.features.column_of[self.survey.varying[i]]
            if not self.seen[column]:
                self.seen[column] = 1
                self.sorter.keys[n] = unit_interval(mix(self.node.seed, 3 + column))
                self.sorter.index[n] = column
                n += 1
        for i in range(n):
            self.seen[self.sorter.index[i]] = 0
        if n > self.rules.max_features:
            self.sorter.sort_smallest(n, self.rules.max_features)
            self.last_key = self.sorter.keys[self.rules.max_features - 1]
        return 0

    cdef inline float64_t _merit(self, intp_t feature) noexcept nogil:
        """The feature's score, or a negative number if it is to be left out."""
        cdef float64_t merit = max(self.survey.score[feature], 0), mean
        cdef intp_t column, n_levels
        if feature < self.features.raw.n_numeric:
            return merit
        column = self.features.raw.symbolic_column(feature)
        mean = self.survey.mean[feature]
        if self.survey.n_levels[column] == 2 and mean > 0.5 + 1e-9:
            return -1  # the rarer level says the same
        n_levels = self.features.raw.level_start[column + 1] - self.features.raw.level_start[column]
        if n_levels > FREE_LEVELS:
            if mean * self.node.evidence < 1.5:  # it could only memorise its one row
                return -1
            merit -= 2 * log(n_levels / <float64_t>FREE_LEVELS) / self.node.evidence
        return merit
