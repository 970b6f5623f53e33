"""The loop that grows a tree."""

# A smaller node is quicker to read than to get by subtraction.
cdef intp_t CACHED_ROWS = 150
cdef intp_t CACHED_PRODUCTS_FOR_A_ROW = 24
cdef intp_t MAX_CACHED_FEATURES = 160
cdef intp_t MAX_CACHED_CLASSES = 256
cdef intp_t MAX_CACHED_LEAVES = 256  # best-first growth keeps the moments of every leaf
cdef float64_t ROWS_FOR_A_FULL_SCAN = constants.ROWS_FOR_A_FULL_SCAN


cdef struct NodeRecord:
    int32_t left, right
    int32_t start, middle, end  # its rows, and where those of the right child begin
    int32_t depth
    int32_t parent_order, order  # the binary logarithm of the count, rounded down
    int32_t n_terms, n_inherited
    int32_t clear_rows  # that would show its split clearly; before its search, its parent's
    int16_t is_deferred, is_cached
    int16_t slot  # of the cache
    int16_t is_inherited  # it puts a new threshold on an ancestor's weighted sum
    uint64_t seed
    float64_t threshold, gain
    float64_t below, above  # the nearest sums on either side of the threshold
    float64_t weight, evidence, error, prediction, nat
    float64_t log_loss  # of its classes' shares, by evidence
    float64_t n_classes  # the effective number, for the penalty of its split
    intp_t first_term, first_inherited  # in `terms`: its own, and its nearest oblique ancestor's


cdef NodeRecord _record
cdef SplitTerm _term
RECORD = np.asarray(<NodeRecord[:1]>&_record).dtype
TERM = np.asarray(<SplitTerm[:1]>&_term).dtype


cdef int reserve(void** block, intp_t* capacity, intp_t needed, size_t item_size) except -1 nogil:
    """Grow a block from `malloc`, if need be, so that it holds `needed` items."""
    cdef void* larger
    if needed > capacity[0]:
        larger = realloc(block[0], 2 * needed * item_size)
        if larger == NULL:
            raise MemoryError()
        block[0], capacity[0] = larger, 2 * needed
    return 0


cdef object copy_out(const void* block, intp_t n, dtype):
    array = np.empty(n, dtype)
    cdef unsigned char[::1] raw = array.view(np.uint8)
    if n:
        memcpy(&raw[0], block, raw.shape[0])
    return array


@cython.final
cdef class Builder:
    """Grows trees, one at a time. A node is a slice of one array of rows, grouped by class.

    A node's split depends on its rows and its seed alone, so subtrees can grow in any order.
    """

    cdef Table table, cleaned
    cdef Criterion criterion
    cdef Options options
    cdef Monitor monitor
    cdef Node node
    cdef SplitSearch search
    cdef Screening screening
    cdef ObliqueSearch oblique
    cdef bint inherits  # whether a node may cut an ancestor's sum again
    cdef SplitRecord best
    cdef MomentCache cache
    cdef dict entries  # of the deferred nodes, from the cache
    cdef int32_t[::1] rows, scratch
    cdef intp_t max_candidates, cached_rows
    cdef intp_t held_start, held_end  # the rows that the tables hold
    cdef NodeRecord* records
    cdef SplitTerm* terms
    cdef int32_t* pending  # a stack of nodes to visit, or a heap of nodes by gain
    cdef intp_t n_records, n_terms, n_pending, max_records, max_terms, max_pending

    def __init__(self, Context context, Targets targets, make_direction):
        self.criterion, self.monitor = context.criterion, context.monitor
        self.options = context.options
        self.node = context.criterion.new_node(targets, context.max_rows)
        self.search = SplitSearch(context, make_direction)
        self.screening, self.best = self.search.screening, self.search.best
        self.oblique, self.table = self.search.oblique, context.features.raw
        self.cleaned, self.max_candidates = context.features.cleaned, context.max_candidates
        self.inherits = (
            self.search.is_oblique
            and self.options.has_short_splits
            and not self.options.has_linear_leaves  # their slopes make a second cut needless
        )
        self.scratch = np.empty(context.max_rows, np.int32)
        cdef intp_t n_products = self.table.n_features * self.table.n_features
        self.cached_rows = max(CACHED_ROWS, n_products // CACHED_PRODUCTS_FOR_A_ROW)
        if self._suits_a_cache(context):
            self.cache = MomentCache(context, self.screening.statistics, self.screening.moments)
            self.screening.cache = self.cache

    cdef bint _suits_a_cache(self, Context context):
        return (
            self.search.is_oblique
            and context.max_rows >= self.cached_rows
            and not self.options.sampled_rows
            and not self.table.is_sparse
            and self.table.n_features <= max(context.max_candidates, MAX_CACHED_FEATURES)
            # Subtraction leaves an absent level at exactly zero only if weights are all 1.
            and (self.node.is_unweighted or not self.table.n_categorical)
            and (self.node.mass_is_weight or self.criterion.has_residual_masses())
            and context.max_classes <= MAX_CACHED_CLASSES
            and self.options.max_features >= context.features.n_columns
            and self.options.max_leaf_nodes <= MAX_CACHED_LEAVES
        )

    def __dealloc__(self):
        free(self.records)
        free(self.terms)
        free(self.pending)

    def grow(self, int32_t[::1] rows, stub, inherited, entry, intp_t defer_below=0):
        """Grow a tree on `rows`, which are in ascending order of class and get reordered.

        `stub` gives the root's depth, parent_order, seed and clear_rows, `inherited` its inherited
        terms, and `entry` its cached moments or None. Nodes of fewer than `defer_below` rows are
        only marked, to be grown by another call. Returns the nodes and the terms as structured
        arrays, and the marked nodes' entries.
        """
        if not 0 < rows.shape[0] <= self.scratch.shape[0]:
            raise ValueError("The rows do not fit the buffers.")
        self.rows = rows
        self.n_records = self.n_terms = self.n_pending = 0
        self.entries = {}
        self._add_node(0, rows.shape[0], stub["depth"], stub["parent_order"], stub["seed"])
        self.records[0].n_inherited = len(inherited)
        self.records[0].clear_rows = stub["clear_rows"]
        for term in inherited.tolist():
            self._add_term(SplitTerm(term[0], term[1], term[2], term[3]))
        if entry is not None:
            self.records[0].is_cached = True
            np.asarray(self.cache.entries)[0] = entry
        with nogil:
            if self.options.max_leaf_nodes:
                self._grow_best_first()
            else:
                self._grow_depth_first(defer_below)
            self._hold(0, 0)
        self.monitor.check()
        return (
            copy_out(self.records, self.n_records, RECORD),
            copy_out(self.terms, self.n_terms, TERM),
            self.entries,
        )

    cdef int _grow_depth_first(self, intp_t defer_below) except -1 nogil:
        cdef intp_t index, small
        self._push(0)
        while self.n_pending:
            self.n_pending -= 1
            index = self.pending[self.n_pending]
            if self._size(index) < defer_below:
                self.records[index].is_deferred = True
                if self.records[index].is_cached:
                    with gil:
                        entry = self.cache.entries[self.records[index].slot]
                        self.entries[index] = np.array(entry)
            elif self._visit(index):
                self._add_children(index)
                small = self._divide(index, self.records[index].slot + 1)
                self._push(self.records[index].left + self.records[index].right - small)
                self._push(small)
        return 0

    cdef intp_t _divide(self, intp_t index, intp_t free_slot) except -1 nogil:
        """Share a node's cached moments between its children, and return the smaller child."""
        cdef NodeRecord* parent = &self.records[index]
        cdef intp_t small = parent.left, large = parent.right
        if self._size(small) > self._size(large):
            small, large = large, small
        self.records[small].slot, self.records[large].slot = free_slot, parent.slot
        if (
            self.cache is not None
            and self._size(large) >= self.cached_rows
            and self.records[large].depth < self.options.max_depth
        ):
            self._hold(self.records[small].start, self.records[small].end)
            self._load(small)
            self.cache.divide(self.node, parent.slot, free_slot)
            self.records[large].is_cached = True
            self.records[small].is_cached = self._size(small) >= self.cached_rows
        return small

    cdef inline intp_t _size(self, intp_t index) noexcept nogil:
        return self.records[index].end - self.records[index].start

    cdef int _grow_best_first(self) except -1 nogil:
        cdef intp_t index, child, n_leaves = 1
        if self._visit(0):
            self._push(0)
        while self.n_pending and n_leaves < self.options.max_leaf_nodes:
            index = self._pop_best()
            self._add_children(index)
            self._divide(index, n_leaves)
            n_leaves += 1
            for child in range(self.n_records - 2, self.n_records):
                if self._visit(child):
                    self._push(child)
                    self._sift_up()
        return 0

    cdef int _visit(self, intp_t index) except -1 nogil:
        """Describe a node. If it should split, store the split, partition, and return 1."""
        cdef NodeRecord* record = &self.records[index]
        cdef intp_t k, n = self._size(index)
        cdef bint is_found = self._search_samples(record)
        self._load(index)
        record.weight, record.evidence = self.node.total_weight, self.node.evidence
        record.error, record.prediction = self.node.error, self.node.prediction
        record.nat, record.log_loss = self.node.nat, xlogx(self.node.evidence)
        for k in range(self.node.n_classes):
            record.log_loss -= xlogx(self.node.class_evidence[k])
        record.order = ilogb(self.node.total_count * (1 + TIE))
        self.monitor.tick(2000 + 5 * n)
        if is_found:
            self.search.apply_to(self.node)
        elif not (self._may_split(record.depth) and self._find_split(record)):
            self.monitor.progress += n
            return 0
        elif 0 < 2 * self.options.sampled_rows <= n:
            self._note_clarity(record)
        self._store_split(record, self.best.plane)
        record.gain = self.best.gain
        neighbours(&self.search.projection[0], n, record.threshold, &record.below, &record.above)
        record.middle = record.start + partition(
            &self.rows[record.start], n, &self.search.projection[0], record.threshold,
            &self.scratch[0],
        )
        record.n_classes = self._count_classes(record)
        return 1

    cdef float64_t _count_classes(self, const NodeRecord* record) noexcept nogil:
        """The effective number of classes for the penalty. Numeric outputs count in full."""
        cdef intp_t i, k
        cdef float64_t left = record.middle - record.start, total = 0, share
        if self.node.n_classes <= 2 or not self.node.mass_is_weight:
            return self.node.n_classes
        if not self.node.is_unweighted:
            left = 0
            for i in range(record.start, record.middle):
                left += self.node.targets.evidence[self.rows[i]]
        share = max(min(left, record.evidence - left), 0) / record.evidence
        for k in range(self.node.n_classes):
            total += effective_class(share * self.node.class_evidence[k])
        return total

    cdef void _load(self, intp_t index) noexcept nogil:
        cdef NodeRecord* record = &self.records[index]
        self.criterion.load(self.node, self.rows[record.start:record.end], record.seed)

    cdef int _hold(self, intp_t start, intp_t end) except -1 nogil:
        """Make sure that the tables can read these rows. With none, they can read any again."""
        if self.held_start <= start < end <= self.held_end:
            return 0
        cdef bint is_held = self.table.hold(self.rows[start:end])
        if self.cleaned is not self.table:
            is_held |= self.cleaned.hold(self.rows[start:end])
        self.held_start, self.held_end = start, end if is_held else start
        return 0

    cdef int _search_samples(self, NodeRecord* record) except -1 nogil:
        """Search ever larger samples of a large node, and return 1 if one shows a clear split."""
        cdef intp_t size = max(self.options.sampled_rows, record.clear_rows * 5 // 4)
        while self.options.sampled_rows and 2 * size <= record.end - record.start:
            self._load_sample(record, size)
            if self._may_split(record.depth) and (
                self.search.find(self.node, False, record.depth == 0)
            ):
                self._note_clarity(record)
                if record.clear_rows <= size:
                    return 1
            size = max(2 * size, min(record.clear_rows * 5 // 4, 8 * size))
        return 0

    cdef void _note_clarity(self, NodeRecord* record) noexcept nogil:
        cdef float64_t clarity = max(self.search.clarity(self.node), ROUNDING)
        record.clear_rows = <int32_t>min(self.node.n_rows / clarity + 1, INT_MAX // 8)

    cdef int _load_sample(self, const NodeRecord* record, intp_t size) except -1 nogil:
        """Draw a row from each of so many equal runs, so that the classes keep their shares."""
        cdef intp_t i
        cdef uint64_t state = mix(record.seed, 2)
        cdef float64_t step = (record.end - record.start) / <float64_t>size
        cdef intp_t first = 0, end
        for i in range(size):
            end = <intp_t>((i + 1) * step)
            self.scratch[i] = self.rows[
                record.start + first + <intp_t>(unit_interval(mix(state, i)) * (end - first))
            ]
            first = end
        self._hold(record.start, record.end)
        self.criterion.load(self.node, self.scratch[:size], record.seed)
        if self.inherits:
            self.oblique.inherit(self.terms + record.first_inherited, record.n_inherited)
        return 0

    cdef int _find_split(self, const NodeRecord* record) except -1 nogil:
        """Search the loaded node, and return 1 if it has a split that is worth making."""
        self._hold(record.start, record.end)
        if self.cache is not None:
            self.cache.slot = -1
            if self.node.n >= self.cached_rows:
                self.cache.open(self.node, record.slot, record.is_cached)
        # Every column may be scanned once each time the rows have halved, so that a chain of small
        # cuts through noise stays cheap.
        cdef bint may_look_further = record.order != record.parent_order and (
            self.node.evidence > ROWS_FOR_A_FULL_SCAN or record.depth == 0
        )
        if self.inherits:
            self.oblique.inherit(self.terms + record.first_inherited, record.n_inherited)
        if not self.search.find(self.node, may_look_further, record.depth == 0):
            return 0
        if self.search.is_idle(self.node) and not self.search.open_interaction(self.node):
            return 0
        return not self.options.min_gain or self.best.gain >= self.options.min_gain

    cdef int _store_split(self, NodeRecord* record, Plane plane) except -1 nogil:
        cdef intp_t t
        record.threshold = plane.threshold
        record.first_term, record.n_terms = self.n_terms, plane.n_terms
        record.is_inherited = self.search.is_inherited
        if self.best.is_sum(self.table) and not record.is_inherited and (
            plane.n_terms <= self.max_candidates  # a group of indicators is not cut again
        ):
            record.first_inherited, record.n_inherited = record.first_term, record.n_terms
        for t in range(plane.n_terms):
            self._add_term(self.screening.term(plane.feature[t], plane.weight[t]))
        return 0

    cdef int _add_term(self, SplitTerm term) except -1 nogil:
        reserve(<void**>&self.terms, &self.max_terms, self.n_terms + 1, sizeof(SplitTerm))
        self.terms[self.n_terms] = term
        self.n_terms += 1
        return 0

    cdef bint _may_split(self, intp_t depth) noexcept nogil:
        return not (
            self.node.is_pure
            or depth >= self.options.max_depth
            or self.node.total_count < self.options.min_count_split
            or self.node.total_count < 2 * self.options.min_count_leaf
            or self.node.total_weight < 2 * self.options.min_weight_leaf
            # Even a perfect fit of so few numbers would gain less than the smallest penalty.
            or (
                not self.criterion.has_classes
                and self.node.cost < IDLE_PENALTY * self.options.penalty.base * self.node.nat
            )
        )

    cdef int _add_node(
        self, intp_t start, intp_t end, int depth, int parent_order, uint64_t seed
    ) except -1 nogil:
        reserve(<void**>&self.records, &self.max_records, self.n_records + 1, sizeof(NodeRecord))
        cdef NodeRecord* record = &self.records[self.n_records]
        memset(record, 0, sizeof(NodeRecord))
        record.left = record.right = LEAF
        record.start, record.middle, record.end = start, end, end
        record.depth, record.parent_order, record.seed = depth, parent_order, seed
        self.n_records += 1
        return 0

    cdef int _add_children(self, intp_t index) except -1 nogil:
        # A seed comes from the parent's alone, so the order of growth does not matter.
        cdef NodeRecord parent = self.records[index]
        self.records[index].left, self.records[index].right = self.n_records, self.n_records + 1
        cdef int depth = parent.depth + 1
        self._add_node(parent.start, parent.middle, depth, parent.order, mix(parent.seed, 0))
        self._add_node(parent.middle, parent.end, depth, parent.order, mix(parent.seed, 1))
        for index in range(self.n_records - 2, self.n_records):
            self.records[index].first_inherited = parent.first_inherited
            self.records[index].n_inherited = parent.n_inherited
            self.records[index].clear_rows = parent.clear_rows
        return 0

    cdef int _push(self, intp_t index) except -1 nogil:
        reserve(<void**>&self.pending, &self.max_pending, self.n_pending + 1, sizeof(int32_t))
        self.pending[self.n_pending] = index
        self.n_pending += 1
        return 0

    cdef inline bint _before(self, intp_t a, intp_t b) noexcept nogil:
        """Whether the node at index a of the heap has more gain, or as much and is older."""
        cdef float64_t first = self.records[self.pending[a]].gain
        cdef float64_t second = self.records[self.pending[b]].gain
        if abs(first - second) > TIE * abs(first + second):
            return first > second
        return self.pending[a] < self.pending[b]

    cdef void _sift_up(self) noexcept nogil:
        cdef intp_t index = self.n_pending - 1, parent
        while index and self._before(index, (index - 1) // 2):
            parent = (index - 1) // 2
            self.pending[index], self.pending[parent] = self.pending[parent], self.pending[index]
            index = parent

    cdef intp_t _pop_best(self) noexcept nogil:
        cdef intp_t best = self.pending[0], index = 0, child
        self.n_pending -= 1
        self.pending[0] = self.pending[self.n_pending]
        while 2 * index + 1 < self.n_pending:
            child = 2 * index + 1
            child += child + 1 < self.n_pending and self._before(child + 1, child)
            if not self._before(child, index):
                break
            self.pending[index], self.pending[child] = self.pending[child], self.pending[index]
            index = child
        return best


def leaves_of_runs(const int32_t[::1] rows, const int32_t[::1] first, const int32_t[::1] leaves):
    """The leaf of each row, in ascending order of rows. `leaves[k]` has `rows[first[k]:]` on."""
    cdef intp_t i, k, end, n = 0
    result = np.full(np.max(rows) + 1, LEAF, np.int32)
    cdef int32_t[::1] leaf = result
    with nogil:
        for k in range(leaves.shape[0]):
            end = first[k + 1] if k + 1 < leaves.shape[0] else rows.shape[0]
            for i in range(first[k], end):
                leaf[rows[i]] = leaves[k]
        for i in range(leaf.shape[0]):
            k = leaf[n] = leaf[i]
            n += k != LEAF
    return result[:n]
