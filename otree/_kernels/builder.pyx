"""The loop that grows a tree."""

cimport cython
from libc.math cimport ilogb
from libc.stdint cimport int16_t, int32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

import numpy as np

from otree._kernels.common cimport LEAF, Rules, float64_t, intp_t, mix
from otree._kernels.directions.base cimport Direction
from otree._kernels.ledger cimport Ledger
from otree._kernels.partition cimport partition
from otree._kernels.sample cimport Node
from otree._kernels.search cimport SplitSearch
from otree._kernels.simd cimport least_distance
from otree._kernels.workspace cimport Term, Workspace

cdef intp_t LEDGER_ROWS = 150  # a smaller node is read sooner than a page is subtracted
cdef intp_t LEDGER_CLASSES = 256


cdef struct Record:
    int32_t left, right
    int32_t start, middle, end  # its rows, and where those of the right child begin
    int32_t depth
    int32_t parent_order, order  # of magnitude: the binary logarithm of the count
    int32_t n_terms
    int16_t is_deferred, has_page
    uint64_t seed
    float64_t threshold, gain, margin
    float64_t weight, evidence, error, prediction
    intp_t first_term


RECORD = np.dtype(
    [(name, "i4") for name in "left right start middle end depth parent_order order".split()]
    + [("n_terms", "i4"), ("is_deferred", "i2"), ("has_page", "i2")]
    + [("seed", "u8")]
    + [(name, "f8") for name in "threshold gain margin weight evidence error prediction".split()]
    + [("first_term", np.intp)],
    align=True,
)
TERM = np.dtype([("weight", "f8"), ("mean", "f8"), ("spread", "f8"), ("feature", np.intp)], True)


cdef int reserve(void** block, intp_t* capacity, intp_t needed, size_t item_size) except -1 nogil:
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
    """Grows trees, one at a time. A node is a slice of one array of rows."""

    cdef Workspace work
    cdef Node node
    cdef Rules rules
    cdef SplitSearch search
    cdef Ledger ledger
    cdef dict pages  # of the deferred nodes
    cdef int32_t[::1] rows, scratch
    cdef Record* records
    cdef Term* terms
    cdef int32_t* pending  # a stack of nodes to visit, or a heap of nodes by gain
    cdef intp_t n_records, n_terms, n_pending, max_records, max_terms, max_pending

    def __init__(self, Workspace work, Direction direction):
        self.work, self.node, self.rules = work, work.node, work.rules
        self.search = SplitSearch(work, direction)
        self.scratch = np.empty(work.capacity + 1, np.int32)
        if self._suits_a_ledger():
            self.ledger = work.ledger = Ledger(work.moments, work.capacity)

    cdef bint _suits_a_ledger(self):
        return (
            self.search.is_oblique
            and self.work.capacity >= LEDGER_ROWS
            and not self.work.features.raw.is_sparse
            and self.work.features.raw.n_numeric == self.work.features.raw.n_features
            and self.work.features.raw.n_numeric <= self.work.max_candidates
            and not self.node.targets.is_numeric
            and self.node.targets.n_classes <= LEDGER_CLASSES
            and self.rules.max_features >= self.work.features.n_columns
            and not self.rules.max_leaf_nodes
        )

    def __dealloc__(self):
        free(self.records)
        free(self.terms)
        free(self.pending)

    def grow(self, int32_t[::1] rows, stub, page, intp_t defer_below=0):
        """Grow a tree on `rows`, which are in ascending order of class and get reordered.

        `stub` gives the root's depth, parent_order and seed, and `page` its page or None. Nodes
        of fewer than `defer_below` rows are only marked, to be grown by another call. Returns
        the nodes and the terms as structured arrays, and the pages of the marked nodes.
        """
        if not 0 < rows.shape[0] <= self.work.capacity:
            raise ValueError("The rows do not fit the workspace.")
        self.rows = rows
        self.n_records = self.n_terms = self.n_pending = 0
        self.pages = {}
        self._add_node(0, rows.shape[0], stub["depth"], stub["parent_order"], stub["seed"])
        if page is not None:
            self.records[0].has_page = True
            np.asarray(self.ledger.pages)[0] = page
        with nogil:
            if self.rules.max_leaf_nodes:
                self._grow_best_first()
            else:
                self._grow_depth_first(defer_below)
        self.work.pace.check()
        return (
            copy_out(self.records, self.n_records, RECORD),
            copy_out(self.terms, self.n_terms, TERM),
            self.pages,
        )

    cdef int _grow_depth_first(self, intp_t defer_below) except -1 nogil:
        cdef intp_t index, small, large
        self._push(0)
        while self.n_pending:
            self.n_pending -= 1
            index = self.pending[self.n_pending]
            if self._size(index) < defer_below:
                self.records[index].is_deferred = True
                if self.records[index].has_page:
                    with gil:
                        self.pages[index] = np.array(self.ledger.pages[self.n_pending])
            elif self._visit(index):
                self._add_children(index)
                small, large = self.records[index].left, self.records[index].right
                if self._size(small) > self._size(large):
                    small, large = large, small
                if (
                    self.ledger is not None
                    and self._size(large) >= LEDGER_ROWS
                    and self.records[large].depth < self.rules.max_depth
                ):
                    self.node.load(&self.rows[self.records[small].start], self._size(small), 0)
                    self.ledger.divide()
                    self.records[large].has_page = True
                    self.records[small].has_page = self._size(small) >= LEDGER_ROWS
                self._push(large)
                self._push(small)
        return 0

    cdef inline intp_t _size(self, intp_t index) noexcept nogil:
        return self.records[index].end - self.records[index].start

    cdef int _grow_best_first(self) except -1 nogil:
        cdef intp_t index, child, n_leaves = 1
        if self._visit(0):
            self._push(0)
        while self.n_pending and n_leaves < self.rules.max_leaf_nodes:
            index = self._pop_best()
            self._add_children(index)
            n_leaves += 1
            for child in range(self.n_records - 2, self.n_records):
                if self._visit(child):
                    self._push(child)
                    self._sift_up()
        return 0

    cdef int _visit(self, intp_t index) except -1 nogil:
        """Describe a node. If it should split, store the split, partition, and return 1."""
        cdef Record* record = &self.records[index]
        cdef intp_t n = record.end - record.start, t
        cdef int32_t* rows = &self.rows[record.start]
        self.node.load(rows, n, record.seed)
        record.weight, record.evidence = self.node.total_weight, self.node.evidence
        record.error, record.prediction = self.node.error, self.node.prediction
        record.order = ilogb(self.node.total_count * 1.01)
        self.work.pace.tick(2000 + 5 * n)
        cdef bint splits = self._may_split(record.depth)
        if splits and self.ledger is not None:
            self.ledger.page = -1
            if n >= LEDGER_ROWS:
                self.ledger.open(self.n_pending, record.has_page)
        splits = splits and self.search.find(record.order != record.parent_order)
        if not splits or (self.rules.min_gain and self.search.best.gain < self.rules.min_gain):
            self.work.pace.progress += n
            return 0
        record.threshold, record.gain = self.search.best.plane.threshold, self.search.best.gain
        record.margin = least_distance(self.search.projection, n, record.threshold)
        record.middle = record.start + partition(
            rows, n, self.search.projection, record.threshold, &self.scratch[0]
        )
        record.first_term, record.n_terms = self.n_terms, self.search.best.plane.n_terms
        reserve(<void**>&self.terms, &self.max_terms, self.n_terms + record.n_terms, sizeof(Term))
        for t in range(record.n_terms):
            self.terms[self.n_terms] = self.work.term(
                self.search.best.feature[t], self.search.best.weight[t]
            )
            self.n_terms += 1
        return 1

    cdef bint _may_split(self, intp_t depth) noexcept nogil:
        return not (
            self.node.is_pure
            or depth >= self.rules.max_depth
            or self.node.total_count < self.rules.min_count_split
            or self.node.total_count < 2 * self.rules.min_count_leaf
            or self.node.total_weight < 2 * self.rules.min_weight_leaf
        )

    cdef int _add_node(
        self, intp_t start, intp_t end, int depth, int parent_order, uint64_t seed
    ) except -1 nogil:
        reserve(<void**>&self.records, &self.max_records, self.n_records + 1, sizeof(Record))
        self.records[self.n_records] = Record(
            left=LEAF, right=LEAF, start=start, middle=end, end=end, depth=depth,
            parent_order=parent_order, order=0, n_terms=0, is_deferred=False, has_page=False,
            seed=seed, threshold=0, gain=0, margin=0, weight=0, evidence=0, error=0,
            prediction=0, first_term=0,
        )
        self.n_records += 1
        return 0

    cdef int _add_children(self, intp_t index) except -1 nogil:
        # A seed comes from the parent's alone, so the order of growth does not matter.
        cdef Record parent = self.records[index]
        self.records[index].left, self.records[index].right = self.n_records, self.n_records + 1
        cdef int depth = parent.depth + 1
        self._add_node(parent.start, parent.middle, depth, parent.order, mix(parent.seed, 0))
        return self._add_node(parent.middle, parent.end, depth, parent.order, mix(parent.seed, 1))

    cdef int _push(self, intp_t index) except -1 nogil:
        reserve(<void**>&self.pending, &self.max_pending, self.n_pending + 1, sizeof(int32_t))
        self.pending[self.n_pending] = index
        self.n_pending += 1
        return 0

    cdef inline bint _before(self, intp_t a, intp_t b) noexcept nogil:
        """Whether the node at place a of the heap has more gain, or as much and is older."""
        cdef float64_t first = self.records[self.pending[a]].gain
        cdef float64_t second = self.records[self.pending[b]].gain
        if abs(first - second) > 1e-9 * abs(first + second):
            return first > second
        return self.pending[a] < self.pending[b]

    cdef void _sift_up(self) noexcept nogil:
        cdef intp_t place = self.n_pending - 1, parent
        while place and self._before(place, (place - 1) // 2):
            parent = (place - 1) // 2
            self.pending[place], self.pending[parent] = self.pending[parent], self.pending[place]
            place = parent

    cdef intp_t _pop_best(self) noexcept nogil:
        cdef intp_t best = self.pending[0], place = 0, child
        self.n_pending -= 1
        self.pending[0] = self.pending[self.n_pending]
        while 2 * place + 1 < self.n_pending:
            child = 2 * place + 1
            child += child + 1 < self.n_pending and self._before(child + 1, child)
            if not self._before(child, place):
                break
            self.pending[place], self.pending[child] = self.pending[child], self.pending[place]
            place = child
        return best
