"""The correlation matrix and class sums of a node's candidate features."""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

import numpy as np

from otree._kernels.pace cimport block_start, count_blocks
from otree._kernels.simd cimport LANES, add_gram, add_rows, axpy, padded, prefetch

cdef enum:
    TILE_ROWS = 32


@cython.final
cdef class Moments(BlockJob):
    """Rows pass through a small dense tile, so a sparse table is never made dense."""

    def __init__(self, Survey survey, intp_t n_rows, intp_t size):
        cdef intp_t capacity = padded(max(size, 1)), n_blocks = count_blocks(n_rows)
        self.survey = survey
        self.table, self.node, self.pace = survey.table, survey.node, survey.pace
        self.capacity = capacity
        cdef intp_t n_classes = min(self.node.targets.n_classes, n_rows)
        self.feature = np.empty(capacity, np.int32)
        self.mean, self.inverse_spread = np.zeros((2, capacity))
        self.correlation = aligned(capacity, capacity)
        self.class_sums = aligned(n_classes, capacity)
        self.slot_of = np.full(self.table.n_features + 1, capacity, np.int32)
        self.grams = aligned(n_blocks, capacity * capacity)
        self.tiles = aligned(n_blocks, TILE_ROWS * (capacity + LANES))
        self.pieces = aligned(n_classes + n_blocks, capacity)

    cdef void choose(self, const int32_t* features, intp_t size) noexcept nogil:
        """Make these surveyed features the candidates, in ascending order."""
        cdef intp_t i, j, place
        for j in range(self.size):
            self.slot_of[self.feature[j]] = self.capacity
        self.size, self.width, self.n_numeric = size, padded(size), 0
        for j in range(size):
            place = 0
            for i in range(size):
                place += features[i] < features[j]
            self.feature[place] = features[j]
            self.slot_of[features[j]] = place
            self.mean[place] = self.survey.mean[features[j]]
            self.inverse_spread[place] = 1 / sqrt(self.survey.variance[features[j]])
            self.n_numeric += features[j] < self.table.n_numeric
        for j in range(size, self.width):
            self.mean[j] = self.inverse_spread[j] = 0

    cdef void _fill_tile(self, intp_t start, intp_t n, float64_t* tile) noexcept nogil:
        """Write n rows of centred candidates. Other features land in a spare slot of each row."""
        cdef intp_t r, j, entry, row, stride = self.capacity + LANES
        cdef intp_t n_dense = 0 if self.table.is_sparse else self.n_numeric
        cdef const int32_t* feature = &self.feature[0]
        cdef const float64_t* mean = &self.mean[0]
        cdef const float64_t* x
        cdef float64_t* z
        for r in range(n):
            row, z = self.node.rows[start + r], tile + r * stride
            if n_dense:
                if self.node.n > 2048 and start + r + 8 < self.node.n:
                    x = &self.table.dense[self.node.rows[start + r + 8], 0]
                    for j in range(0, min(self.table.n_numeric, 128), 8):
                        prefetch(x + j)
                x = &self.table.dense[row, 0]
                if n_dense == self.table.n_numeric:
                    for j in range(n_dense):
                        z[j] = x[j] - mean[j]
                else:
                    for j in range(n_dense):
                        z[j] = x[feature[j]] - mean[j]
            for j in range(n_dense, self.width):
                z[j] = -mean[j]
            if self.table.is_sparse:
                for entry in range(self.table.indptr[row], self.table.indptr[row + 1]):
                    z[self.slot_of[self.table.indices[entry]]] = (
                        self.table.data[entry] - self.survey.mean[self.table.indices[entry]]
                    )
            if self.n_numeric < self.size:
                for j in range(self.table.n_symbolic):
                    z[self.slot_of[self.table.codes[row, j]]] += 1

    cdef int run_block(self, intp_t block) noexcept nogil:
        cdef intp_t start = block_start(self.node.n, block)
        cdef intp_t end = block_start(self.node.n, block + 1)
        cdef intp_t n, r, j, k, first, last, width = self.width, stride = self.capacity + LANES
        cdef float64_t* tile = &self.tiles[block, 0]
        cdef float64_t* gram = &self.grams[block, 0]
        cdef float64_t root
        memset(gram, 0, width * width * sizeof(float64_t))
        for k in range(self.node.label[start], self.node.label[end - 1] + 1):
            memset(&self.pieces[k + block, 0], 0, width * sizeof(float64_t))
        while start < end:
            n = min(TILE_ROWS, end - start)
            self._fill_tile(start, n, tile)
            for k in range(self.node.label[start], self.node.label[start + n - 1] + 1):
                first = max(start, self.node.class_start[k])
                last = min(start + n, self.node.class_start[k + 1])
                add_rows(
                    tile + (first - start) * stride, last - first, stride, &self.node.mass[first],
                    width, &self.pieces[k + block, 0],
                )
            if not self.node.targets.is_unweighted:
                for r in range(n):
                    root = sqrt(self.node.weight[start + r])
                    for j in range(width):
                        tile[r * stride + j] *= root
            add_gram(tile, n, stride, self.size, width, gram)
            start += n
        return 0

    cdef int accumulate(self) except -1 nogil:
        """Fill `correlation` and `class_sums`."""
        cdef intp_t n = self.node.n, n_blocks = count_blocks(n), width = self.width
        cdef intp_t i, j, k, block
        cdef float64_t share = 1 / self.node.total_weight, factor
        cdef float64_t* gram = &self.grams[0, 0]
        cdef const float64_t* inverse = &self.inverse_spread[0]
        self.pace.run(self, n_blocks, n * (self.table.row_cost + width * width // 8))
        for block in range(1, n_blocks):
            axpy(1, &self.grams[block, 0], width * width, gram)
        for i in range(self.size):
            factor = inverse[i] * share
            for j in range(i, width):
                self.correlation[i, j] = gram[i * width + j] * factor * inverse[j]
            for j in range(i):
                self.correlation[i, j] = self.correlation[j, i]
        for k in range(self.node.n_classes):
            memset(&self.class_sums[k, 0], 0, width * sizeof(float64_t))
        for block in range(n_blocks):
            for k in range(
                self.node.label[block_start(n, block)],
                self.node.label[block_start(n, block + 1) - 1] + 1,
            ):
                for j in range(width):
                    self.class_sums[k, j] += self.pieces[k + block, j] * share * inverse[j]
        return 0

    cdef int standardise(self, float64_t* z) except -1 nogil:
        """Write the candidates out, one after another: z[j * n + i] is candidate j of row i."""
        cdef intp_t r, j, n, start = 0, stride = self.capacity + LANES
        cdef float64_t* tile = &self.tiles[0, 0]
        while start < self.node.n:
            n = min(TILE_ROWS, self.node.n - start)
            self._fill_tile(start, n, tile)
            for j in range(self.size):
                for r in range(n):
                    z[j * self.node.n + start + r] = tile[r * stride + j] * self.inverse_spread[j]
            start += n
            self.pace.tick(n * (self.table.row_cost + self.size))
        return 0


def aligned(intp_t n_rows, intp_t width):
    """A matrix of zeros that starts on a cache line, so that no vector straddles two."""
    buffer = np.zeros(n_rows * width + LANES)
    cdef float64_t[::1] view = buffer
    cdef intp_t skip = (-<intp_t>&view[0] & 63) // 8
    return buffer[skip:skip + n_rows * width].reshape(n_rows, width)
