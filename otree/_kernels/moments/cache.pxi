"""Sibling subtraction: only the smaller child of a split is read, and the larger is the rest."""

# The rows of an entry. Its source is the last ancestor that was read, which set the size of the
# rounding. The products are followed by the sums of mass * feature in each class.
cdef enum:
    ORIGIN = 0
    SOURCE_SQUARES = 1
    SOURCE_SIZE = 2  # one number: the weight of classes, or the norm of a numeric target
    CENTRE = 3  # one number: the prediction from which a numeric target's masses are measured
    WEIGHT_SUMS = 4  # of weight * feature, for a numeric target
    PRODUCTS = 5  # on and above the diagonal

cdef float64_t CANCELLED = constants.CANCELLED


@cython.final
cdef class MomentCache:
    """Each slot holds one node's weighted sums over all the features, measured from an origin.

    It serves a dense table of few features, whose masses are weights or residuals. The builder
    gives a slot to each node that waits to be split.
    """

    def __init__(self, Context context, FeatureStatistics statistics, Moments moments):
        self.table, self.statistics, self.moments = context.features.cleaned, statistics, moments
        self.size = self.table.n_features
        self.whole = moments if self.size <= moments.capacity else Moments(context, self.size)
        self.first_class_row = PRODUCTS + self.size
        # Depth first, the smaller child is grown first, so a slot is added only as the rows halve.
        n_slots = context.options.max_leaf_nodes or (<object>context.max_rows).bit_length() + 1
        self.entries = np.empty((n_slots, self.first_class_row + context.max_classes, self.size))
        self.offset = np.empty(self.size)
        self.slot = -1

    cdef inline float64_t* _class_sums(self, Node node, intp_t slot, intp_t k) noexcept nogil:
        return &self.entries[slot, self.first_class_row + node.class_label[k], 0]

    cdef int open(self, Node node, intp_t slot, bint is_inherited) except -1 nogil:
        """Fill `statistics` from this slot, and keep it open for `fill_moments`.

        The slot is first computed from the node's rows, unless it was left by subtraction
        (`is_inherited`) and has kept enough significant digits.
        """
        cdef intp_t j
        self.slot = slot
        if is_inherited:
            self._centre(node, slot, node.prediction)
            if self._fill_statistics(node):
                return 0
        for j in range(self.size):
            self.entries[slot, ORIGIN, j] = (
                self.table.cell(node.rows[0], j) if j < self.table.n_numeric else 0
            )
        self._add_up(node, slot)
        self._fill_statistics(node)
        return 0

    cdef int divide(self, Node node, intp_t parent, intp_t slot) except -1 nogil:
        """Add up a child's rows in `slot`, and subtract them from `parent`, leaving the sibling."""
        cdef intp_t n_rows = self.entries.shape[1] - WEIGHT_SUMS
        memcpy(
            &self.entries[slot, ORIGIN, 0], &self.entries[parent, ORIGIN, 0],
            self.size * sizeof(float64_t),
        )
        self._add_up(node, slot)
        self._centre(node, parent, node.prediction)
        axpy(
            -1, &self.entries[slot, WEIGHT_SUMS, 0], n_rows * self.size,
            &self.entries[parent, WEIGHT_SUMS, 0],
        )
        return 0

    cdef void _centre(self, Node node, intp_t slot, float64_t centre) noexcept nogil:
        """Measure a numeric target's masses from another prediction."""
        if not node.mass_is_weight:
            axpy(
                self.entries[slot, CENTRE, 0] - centre, &self.entries[slot, WEIGHT_SUMS, 0],
                self.size, self._class_sums(node, slot, 0),
            )
            self.entries[slot, CENTRE, 0] = centre

    cdef int _add_up(self, Node node, intp_t slot) except -1 nogil:
        """Fill a slot from the node's rows."""
        cdef intp_t i, j, k, block, n = node.n, size = self.size, width
        cdef const float64_t* gram = &self.whole.grams[0, 0]
        self.whole.choose_all(self.entries[slot, ORIGIN], not node.mass_is_weight)
        self.whole.add_products(node)
        width = self.whole.width
        for j in range(size):
            memcpy(&self.entries[slot, PRODUCTS + j, 0], gram + j * width, size * sizeof(float64_t))
            for i in range(max(j, self.table.n_numeric), size):  # levels stand below the diagonal
                self.entries[slot, PRODUCTS + j, i] = gram[i * width + j]
            self.entries[slot, SOURCE_SQUARES, j] = gram[j * width + j]
            self.entries[slot, WEIGHT_SUMS, j] = (
                self.whole.weight_sums[0, j] if j < self.table.n_numeric else gram[j * width + j]
            )
        self.entries[slot, SOURCE_SIZE, 0] = (
            node.total_weight if node.mass_is_weight else node.norm[0]
        )
        self.entries[slot, CENTRE, 0] = node.prediction
        memset(
            &self.entries[slot, self.first_class_row, 0], 0,
            (self.entries.shape[1] - self.first_class_row) * size * sizeof(float64_t),
        )
        for block in range(count_blocks(n)):
            for k in range(
                node.label[block_start(n, block)],
                node.label[block_start(n, block + 1) - 1] + 1,
            ):
                axpy(1, &self.whole.pieces[k + block, 0], size, self._class_sums(node, slot, k))
        return 0

    cdef bint _fill_statistics(self, Node node) noexcept nogil:
        """Fill `statistics` from the open slot. Return False if too many digits cancelled."""
        cdef intp_t j, k, slot = self.slot
        cdef float64_t total = node.total_weight, share, scatter, source, squares, centred
        cdef float64_t least = TIE if node.mass_is_weight else CANCELLED
        cdef float64_t* offset = &self.offset[0]
        cdef float64_t* between = &self.statistics.score[0]
        cdef const float64_t* sums
        cdef bint is_sound = True
        for j in range(self.size):
            offset[j] = 0 if node.mass_is_weight else self.entries[slot, WEIGHT_SUMS, j]
        for k in range(node.n_classes if node.mass_is_weight else 0):
            axpy(1, self._class_sums(node, slot, k), self.size, offset)
        for j in range(self.size):
            offset[j], between[j] = offset[j] / total, 0
        for k in range(node.n_classes):
            is_sound &= node.norm[k] > least * self.entries[slot, SOURCE_SIZE, 0]
            sums, share = self._class_sums(node, slot, k), 1 / node.norm[k]
            for j in range(self.size):
                centred = sums[j] - node.totals[k] * offset[j]
                between[j] += centred * centred * share
        self.statistics.clear()
        for j in range(self.size):
            squares = self.entries[slot, PRODUCTS + j, j]
            if j >= self.table.n_numeric:
                if squares > 0:
                    self.statistics.note_level(node, j, squares, between[j])
                continue
            scatter = squares - total * offset[j] * offset[j]
            source = self.entries[slot, SOURCE_SQUARES, j]
            is_sound &= scatter >= CANCELLED * source
            if scatter > ROUNDING * source:
                self.statistics.note(
                    node, j, self.entries[slot, ORIGIN, j] + offset[j], scatter, between[j]
                )
        return is_sound

    cdef void fill_moments(self, Node node) noexcept nogil:
        """Do what `Moments.accumulate` does, from the open entry."""
        cdef intp_t i, j, k, size = self.moments.size, width = self.moments.width
        cdef float64_t share = 1 / node.total_weight, entry
        cdef const int32_t* feature = &self.moments.feature[0]
        cdef const float64_t* inverse = &self.moments.inverse_spread[0]
        cdef const float64_t* offset = &self.offset[0]
        cdef const float64_t* row
        for i in range(size):
            row = &self.entries[self.slot, PRODUCTS + feature[i], 0]
            for j in range(i, size):
                entry = row[feature[j]] * share - offset[feature[i]] * offset[feature[j]]
                entry *= inverse[i] * inverse[j]
                self.moments.correlation[i, j] = self.moments.correlation[j, i] = entry
            for j in range(size, width):
                self.moments.correlation[i, j] = 0
        for k in range(node.n_classes):
            row = self._class_sums(node, self.slot, k)
            for j in range(size):
                entry = row[feature[j]] - node.totals[k] * offset[feature[j]]
                self.moments.class_sums[k, j] = entry * share * inverse[j]
            for j in range(size, width):
                self.moments.class_sums[k, j] = 0
