"""What the kernels of one thread are built from."""


@cython.final
cdef class Context:
    """The table, the options, and the sizes for which buffers are allocated.

    It holds no working memory, and only constructors read it: a kernel keeps the parts that it
    needs, and is handed a node as an argument.
    """

    def __init__(
        self, Features features, Criterion criterion, Options options, sign, intp_t max_rows,
        Monitor monitor,
    ):
        self.sign = sign
        self.features, self.criterion, self.options = features, criterion, options
        self.monitor, self.max_classes = monitor, criterion.max_classes
        self.max_rows = criterion.count_items(max_rows)
        self.max_candidates = constants.MAX_CANDIDATES
        if options.selection == KEEP_ALL:
            self.max_candidates = constants.MAX_CANDIDATES_WITHOUT_SELECTION
        self.max_candidates = min(self.max_candidates, features.raw.n_features)
