"""One pass over a node that gives each feature's mean, variance and promise."""

cimport cython
from libc.stdlib cimport calloc, free
from libc.string cimport memset

import numpy as np

from otree._kernels.pace cimport block_start, count_blocks
from otree._kernels.simd cimport axpy, power_sums


@cython.final
cdef class Survey(BlockJob):
    def __init__(self, Table table, Node node, intp_t capacity, Pace pace):
        cdef intp_t n_features = table.n_features, n_slots
        self.table, self.node, self.pace = table, node, pace
        self.varying, self.touched, self.present = np.empty((3, n_features + 1), np.int32)
        self.mean, self.variance, self.score = np.zeros((3, n_features))
        self.n_levels = np.empty(table.n_symbolic, np.int32)
        self.column_score = np.empty(table.n_symbolic)
        if not table.is_sparse:
            n_slots = min(node.targets.n_classes, capacity) + 2 * count_blocks(capacity) + 1
            self.sums, self.squares = np.empty((2, n_slots, table.n_numeric))
        self.tallies = <Tally*>calloc(n_features + 1, sizeof(Tally))
        if self.tallies == NULL:
            raise MemoryError()

    def __dealloc__(self):
        free(self.tallies)

    cdef int run(self) except -1 nogil:
        self.n_varying = 0
        if self.table.is_sparse:
            self._survey_sparse()
        elif self.table.n_numeric:
            self._survey_dense()
        if self.table.n_symbolic:
            self._survey_levels()
        return 0

    cdef void note(
        self, intp_t feature, float64_t mean, float64_t scatter, float64_t between
    ) noexcept nogil:
        self.varying[self.n_varying] = feature
        self.n_varying += 1
        self.mean[feature] = mean
        self.variance[feature] = scatter / self.node.total_weight
        self.score[feature] = between / scatter

    cdef int run_block(self, intp_t block) noexcept nogil:
        # Classes and blocks both ascend, so their sum gives each piece a slot of its own.
        cdef intp_t n = self.node.n, k, first, last, slot
        cdef intp_t start = block_start(n, block), end = block_start(n, block + 1)
        cdef const float64_t* matrix = &self.table.dense[0, 0]
        # Measuring from a row of the node keeps a large offset out of the squares.
        cdef const float64_t* origin = &self.table.dense[self.node.rows[0], 0]
        for k in range(self.node.label[start], self.node.label[end - 1] + 1):
            first = max(start, self.node.class_start[k])
            last = min(end, self.node.class_start[k + 1])
            power_sums(
                matrix, self.table.n_numeric, self.node.rows + first, &self.node.weight[first],
                last - first, origin, &self.sums[k + block, 0], &self.squares[k + block, 0],
            )
        if self.node.targets.is_numeric:
            slot = count_blocks(n) + block
            power_sums(
                matrix, self.table.n_numeric, self.node.rows + start, &self.node.mass[start],
                end - start, origin, &self.sums[slot, 0], &self.squares[slot, 0],
            )
        return 0

    cdef int _survey_dense(self) except -1 nogil:
        cdef intp_t n = self.node.n, width = self.table.n_numeric, n_blocks = count_blocks(n)
        cdef intp_t j, k, block, slot, last = self.sums.shape[0] - 1
        cdef float64_t total = self.node.total_weight, share, scatter, gap
        cdef float64_t* all_sums = &self.sums[last, 0]
        cdef float64_t* all_squares = &self.squares[last, 0]
        cdef float64_t* between = &self.score[0]
        cdef float64_t* sums
        cdef float64_t* squares
        self.pace.run(self, n_blocks, n * width)
        for j in range(width):
            all_sums[j] = all_squares[j] = between[j] = 0
        block = 0
        for k in range(self.node.n_classes):
            while n_blocks > 1 and block_start(n, block + 1) <= self.node.class_start[k]:
                block += 1
            sums, squares = &self.sums[k + block, 0], &self.squares[k + block, 0]
            while n_blocks > 1 and block_start(n, block + 1) < self.node.class_start[k + 1]:
                block += 1
                axpy(1, &self.sums[k + block, 0], width, sums)
                axpy(1, &self.squares[k + block, 0], width, squares)
            share = 1 / self.node.norm[k]
            for j in range(width):
                all_sums[j] += sums[j]
                all_squares[j] += squares[j]
                between[j] += sums[j] * sums[j] * share
        if self.node.targets.is_numeric:
            for slot in range(n_blocks + 1, 2 * n_blocks):
                axpy(1, &self.sums[slot, 0], width, &self.sums[n_blocks, 0])
        for j in range(width):
            gap = all_sums[j] / total
            scatter = all_squares[j] - all_sums[j] * gap
            if not scatter > 1e-12 * all_squares[j]:
                continue
            if self.node.targets.is_numeric:
                between[j] = self.sums[n_blocks, j] * self.sums[n_blocks, j] / self.node.cost
            else:
                between[j] -= all_sums[j] * gap
            self.note(j, self.table.dense[self.node.rows[0], j] + gap, scatter, between[j])
        return 0

    cdef int _survey_sparse(self) except -1 nogil:
        cdef intp_t i, k, entry, t, feature, n_touched, n_present = 0
        cdef float64_t weight, mass, z, total = self.node.total_weight, sum, squares, between
        cdef Tally* tally
        for k in range(self.node.n_classes):
            n_touched = 0
            for i in range(self.node.class_start[k], self.node.class_start[k + 1]):
                weight, mass = self.node.weight[i], self.node.mass[i]
                for entry in range(
                    self.table.indptr[self.node.rows[i]], self.table.indptr[self.node.rows[i] + 1]
                ):
                    tally = &self.tallies[self.table.indices[entry]]
                    self.touched[n_touched] = self.table.indices[entry]
                    n_touched += tally.weight == 0
                    if tally.n_rows == 0:
                        tally.origin = self.table.data[entry]
                    z = self.table.data[entry] - tally.origin
                    tally.n_rows += 1
                    tally.weight += weight
                    tally.mass += mass
                    tally.sum += weight * z
                    tally.mass_sum += mass * z
                    tally.all_squares += weight * z * z
                self.pace.tick(self.table.row_cost)
            for t in range(n_touched):
                tally = &self.tallies[self.touched[t]]
                self.present[n_present] = self.touched[t]
                n_present += tally.all_weight == 0
                tally.all_weight += tally.weight
                tally.all_sum += tally.sum
                sum = tally.mass_sum + tally.origin * tally.mass
                tally.between += sum * sum / self.node.norm[k]
                tally.between_if_full += tally.mass_sum * tally.mass_sum / self.node.norm[k]
                tally.weight = tally.mass = tally.sum = tally.mass_sum = 0
        for t in range(n_present):
            feature = self.present[t]
            tally = &self.tallies[feature]
            if tally.n_rows == self.node.n:
                z, sum, squares = tally.origin, tally.all_sum, tally.all_squares
                between = tally.between_if_full
            else:  # the node holds a zero, so zero is a safe origin
                z, sum = 0, tally.all_sum + tally.origin * tally.all_weight
                squares = tally.all_squares + tally.origin * (tally.all_sum + sum)
                between = tally.between
            if not self.node.targets.is_numeric:
                between -= sum * sum / total
            if squares - sum * sum / total > 1e-12 * squares:
                self.note(feature, z + sum / total, squares - sum * sum / total, between)
            memset(tally, 0, sizeof(Tally))
        return 0

    cdef int _survey_levels(self) except -1 nogil:
        cdef intp_t i, k, c, t, feature, n_touched, n_present = 0, width = self.table.n_symbolic
        cdef float64_t weight, mass, total = self.node.total_weight, between, scatter
        cdef const int32_t* codes
        cdef int32_t* touched = &self.touched[0]
        cdef Tally* tally
        for k in range(self.node.n_classes):
            n_touched = 0
            for i in range(self.node.class_start[k], self.node.class_start[k + 1]):
                weight, mass = self.node.weight[i], self.node.mass[i]
                codes = &self.table.codes[self.node.rows[i], 0]
                for c in range(width):
                    tally = &self.tallies[codes[c]]
                    touched[n_touched] = codes[c]
                    n_touched += tally.weight == 0
                    tally.weight += weight
                    tally.mass += mass
            for t in range(n_touched):
                tally = &self.tallies[touched[t]]
                self.present[n_present] = touched[t]
                n_present += tally.all_weight == 0
                tally.all_weight += tally.weight
                tally.between += tally.mass * tally.mass / self.node.norm[k]
                tally.weight = tally.mass = 0
        for c in range(width):
            self.n_levels[c] = 0
            self.column_score[c] = 0
        for t in range(n_present):
            feature = self.present[t]
            tally = &self.tallies[feature]
            weight, between = tally.all_weight, tally.between
            tally.all_weight = tally.between = 0
            if feature == self.table.n_features:
                continue
            if not self.node.targets.is_numeric:
                between -= weight * weight / total
            c = self.table.symbolic_column(feature)
            self.n_levels[c] += 1
            self.column_score[c] += between / weight
            scatter = weight - weight * weight / total
            if scatter > 1e-12 * weight:
                self.note(feature, weight / total, scatter, between)
        return self.pace.tick(4 * self.node.n * width)
