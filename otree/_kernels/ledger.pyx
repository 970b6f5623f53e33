"""Sibling subtraction: only the smaller child of a split is read, and the larger is the rest."""

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

import numpy as np

from otree._kernels.pace cimport block_start, count_blocks
from otree._kernels.simd cimport axpy

cdef enum:  # the rows of a page; the products are followed by the sums of each class
    ORIGIN = 0
    SOURCE_SQUARES = 1  # of the last ancestor that was read, which set the size of the rounding
    SOURCE_WEIGHT = 2
    PRODUCTS = 3  # on and above the diagonal

# A difference below this share of its source has lost too many digits.
cdef float64_t CANCELLED = 1e-4


@cython.final
cdef class Ledger:
    """For a dense table of classes whose features can all be candidates at once."""

    def __init__(self, Moments moments, n_rows):
        self.moments, self.survey, self.node = moments, moments.survey, moments.node
        self.size = moments.table.n_numeric
        self.first_class_row = PRODUCTS + self.size
        # The smaller child is grown first, so the stack grows only when the rows halve.
        shape = n_rows.bit_length() + 1, self.first_class_row + self.node.targets.n_classes
        self.pages = np.empty((*shape, self.size))
        self.offset = np.empty(self.size)
        self.page = -1

    cdef inline float64_t* _class_sums(self, intp_t page, intp_t k) noexcept nogil:
        """Of class k of the loaded node."""
        cdef intp_t label = self.node.targets.label[self.node.rows[self.node.class_start[k]]]
        return &self.pages[page, self.first_class_row + label, 0]

    cdef int open(self, intp_t page, bint is_inherited) except -1 nogil:
        """Survey the loaded node from this page, which is written anew unless it can be trusted."""
        cdef intp_t j
        self.page = page
        if is_inherited and self._fill_survey():
            return 0
        for j in range(self.size):
            self.pages[page, ORIGIN, j] = self.moments.table.dense[self.node.rows[0], j]
        self._add_up(page)
        self._fill_survey()
        return 0

    cdef int divide(self) except -1 nogil:
        """Give the loaded node, a child of the open page's, the next page. Its sibling gets what
        is left of the open one.
        """
        cdef intp_t n_rows = self.pages.shape[1] - PRODUCTS
        memcpy(
            &self.pages[self.page + 1, ORIGIN, 0], &self.pages[self.page, ORIGIN, 0],
            self.size * sizeof(float64_t),
        )
        self._add_up(self.page + 1)
        axpy(
            -1, &self.pages[self.page + 1, PRODUCTS, 0], n_rows * self.size,
            &self.pages[self.page, PRODUCTS, 0],
        )
        return 0

    cdef int _add_up(self, intp_t page) except -1 nogil:
        """Fill a page from the rows of the loaded node."""
        cdef intp_t j, k, block, n = self.node.n, size = self.size
        self.moments.choose_all(&self.pages[page, ORIGIN, 0])
        self.moments.add_products()
        for j in range(size):
            memcpy(
                &self.pages[page, PRODUCTS + j, 0], &self.moments.grams[0, j * self.moments.width],
                size * sizeof(float64_t),
            )
            self.pages[page, SOURCE_SQUARES, j] = self.pages[page, PRODUCTS + j, j]
        self.pages[page, SOURCE_WEIGHT, 0] = self.node.total_weight
        memset(
            &self.pages[page, self.first_class_row, 0], 0,
            self.node.targets.n_classes * size * sizeof(float64_t),
        )
        for block in range(count_blocks(n)):
            for k in range(
                self.node.label[block_start(n, block)],
                self.node.label[block_start(n, block + 1) - 1] + 1,
            ):
                axpy(1, &self.moments.pieces[k + block, 0], size, self._class_sums(page, k))
        return 0

    cdef bint _fill_survey(self) noexcept nogil:
        """Return whether the page had digits enough."""
        cdef intp_t j, k, page = self.page
        cdef float64_t total = self.node.total_weight, share, scatter, source
        cdef float64_t* offset = &self.offset[0]
        cdef float64_t* between = &self.survey.score[0]
        cdef const float64_t* sums
        cdef bint is_sound = True
        for j in range(self.size):
            offset[j] = between[j] = 0
        for k in range(self.node.n_classes):
            is_sound &= self.node.totals[k] > 1e-9 * self.pages[page, SOURCE_WEIGHT, 0]
            sums, share = self._class_sums(page, k), 1 / self.node.totals[k]
            for j in range(self.size):
                offset[j] += sums[j]
                between[j] += sums[j] * sums[j] * share
        self.survey.n_varying = 0
        for j in range(self.size):
            offset[j] /= total
            scatter = self.pages[page, PRODUCTS + j, j] - total * offset[j] * offset[j]
            source = self.pages[page, SOURCE_SQUARES, j]
            is_sound &= scatter >= CANCELLED * source
            if scatter > 1e-12 * source:
                self.survey.note(
                    j, self.pages[page, ORIGIN, j] + offset[j], scatter,
                    between[j] - total * offset[j] * offset[j],
                )
        return is_sound

    cdef void fill_moments(self) noexcept nogil:
        """Do what `Moments.accumulate` does, from the open page."""
        cdef intp_t i, j, k, size = self.moments.size, width = self.moments.width
        cdef float64_t share = 1 / self.node.total_weight, entry
        cdef const int32_t* feature = &self.moments.feature[0]
        cdef const float64_t* inverse = &self.moments.inverse_spread[0]
        cdef const float64_t* offset = &self.offset[0]
        cdef const float64_t* row
        for i in range(size):
            row = &self.pages[self.page, PRODUCTS + feature[i], 0]
            for j in range(i, size):
                entry = row[feature[j]] * share - offset[feature[i]] * offset[feature[j]]
                entry *= inverse[i] * inverse[j]
                self.moments.correlation[i, j] = self.moments.correlation[j, i] = entry
            for j in range(size, width):
                self.moments.correlation[i, j] = 0
        for k in range(self.node.n_classes):
            row = self._class_sums(self.page, k)
            for j in range(size):
                entry = row[feature[j]] - self.node.totals[k] * offset[feature[j]]
                self.moments.class_sums[k, j] = entry * share * inverse[j]
            for j in range(size, width):
                self.moments.class_sums[k, j] = 0
