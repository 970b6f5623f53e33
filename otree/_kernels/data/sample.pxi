"""Targets and weights: of the whole table, and of one node."""


@cython.final
cdef class Targets:
    """Read-only views of a class or a number for each row, and of its three weights."""

    def __init__(self, weight, evidence, count, *, label=None, value=None):
        self.label = np.zeros(len(value), np.int32) if label is None else label
        self.value = value
        self.weight, self.evidence, self.count = weight, evidence, count
        self.has_draws = (count == 1).all() and (evidence is weight or (evidence == weight).all())
        self.is_unweighted = self.has_draws and (weight == 1).all()


cdef class Sample:
    """Items between which a cut can be made. An item is a row, or several that go together.

    Item i adds mass[i] to the sum of class label[i], and a criterion scores a side by these sums
    and its weight alone. For classes the mass is the weight. A numeric target is one class, whose
    masses are weighted residuals and add up to zero.

    With several outputs a class is a label or a numeric output. A row then has an item in the first
    class, which carries its weight and count, and one with neither in each further class that it
    has a mass in. No cut parts them, because they have the same value.
    """

    def __init__(self, intp_t capacity, intp_t n_classes, bint mass_is_weight):
        self.mass_is_weight = mass_is_weight
        self.label = np.empty(capacity, np.int32)
        self.weight = np.ones(capacity)
        self.count = np.ones(capacity)
        self.mass = self.weight if mass_is_weight else np.empty(capacity)
        self.totals = np.empty(n_classes)

    cdef void start_like(self, Sample other) noexcept nogil:
        """Become empty, to be filled with items that add up to the other sample."""
        cdef intp_t k
        self.n = self.n_rows = 0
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
        self.n = self.n_rows = self.n + 1


@cython.final
cdef class Node(Sample):
    """The rows of the node at hand. `Criterion.load` fills it.

    Rows are grouped by class, and the classes present are numbered from zero, so that small nodes
    do not pay for absent classes.
    """

    def __init__(self, Targets targets, intp_t capacity, intp_t n_classes, bint mass_is_weight):
        Sample.__init__(self, capacity, n_classes, mass_is_weight)
        self.targets, self.is_unweighted = targets, targets.is_unweighted
        self.class_start, self.class_label = np.empty((2, n_classes + 1), np.int32)
        self.norm, self.class_evidence = np.empty((2, n_classes))

    cdef void take(self, const int32_t[::1] rows, uint64_t seed) noexcept nogil:
        """Load the rows' weights, and add them up by class. The criterion then sets the rest.

        There must be at least one row, and the rows must be in ascending order of class.
        """
        cdef intp_t i, k = 0, start = 0, end, size, half, n = rows.shape[0]
        cdef int32_t label
        cdef float64_t total, before, evidence = 0, count = 0
        self.rows = rows
        self.n, self.n_rows, self.seed, self.total_weight = n, n, seed, 0
        while start < n:
            label = self.targets.label[rows[start]]
            end, size = start, 1
            while end + size < n and self.targets.label[rows[end + size]] == label:
                end, size = end + size, 4 * size
            size = min(size, n - end)
            while size > 1:
                half = size // 2
                end += half if self.targets.label[rows[end + half]] == label else 0
                size -= half
            end, before = end + 1, evidence
            for i in range(start, end):
                self.label[i] = k
            if self.is_unweighted:
                total = end - start
                evidence = count = end
            elif self.targets.has_draws:
                total = 0
                for i in range(start, end):
                    self.weight[i] = self.targets.weight[rows[i]]
                    total += self.weight[i]
                evidence, count = evidence + total, end
            else:
                total = 0
                for i in range(start, end):
                    self.weight[i] = self.targets.weight[rows[i]]
                    self.count[i] = self.targets.count[rows[i]]
                    total += self.weight[i]
                    count += self.count[i]
                    evidence += self.targets.evidence[rows[i]]
            self.class_start[k], self.class_label[k] = start, label
            self.totals[k] = self.norm[k] = total
            self.class_evidence[k] = evidence - before
            self.total_weight += total
            k += 1
            start = end
        self.class_start[k] = n
        self.n_classes, self.evidence, self.total_count = k, evidence, count

    cdef void repeat(self, float64_t* values) noexcept nogil:
        """Copy each row's value from its first item to its other items, for several outputs."""
        cdef intp_t i
        for i in range(self.n_rows, self.n):
            values[i] = values[self.source[i]]


cdef class BlockJob:
    """Work on the row blocks of a node that may run in any order, or at once."""

    cdef int run_block(self, Node node, intp_t block) noexcept nogil:
        return 0

    def __call__(self, Node node, intp_t block):
        with nogil:
            self.run_block(node, block)

    cdef int run_blocks(self, Node node, Monitor monitor, intp_t work) except -1 nogil:
        """Call `run_block` on every block, on the monitor's pool if it has one."""
        cdef intp_t block, n_blocks = count_blocks(node.n)
        if monitor.has_pool and n_blocks > 1:
            with gil:
                monitor.pool_map(partial(self, node), range(n_blocks))
            return monitor.tick(work)
        for block in range(n_blocks):
            self.run_block(node, block)
            monitor.tick(work // n_blocks)
        return 0
