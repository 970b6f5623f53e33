"""The steps from a node's rows to the moments of its most promising features."""

cdef const float64_t[:, ::1] SMALL_NODES = np.array(constants.CANDIDATES_IN_SMALL_NODES, float)


@cython.final
cdef class Screening:
    """Fills `statistics`, `shortlist` and `moments` for one node, from the cache if it is open."""

    def __init__(self, Context context):
        self.features, self.max_candidates = context.features, context.max_candidates
        self.selects_features = context.options.selection != KEEP_ALL
        self.statistics = FeatureStatistics(context, context.features.cleaned)
        self.shortlist = Shortlist(context)
        self.is_narrowed = (
            # Whole rows of numbers are read several times faster than scattered cells.
            context.options.max_features * (1 if context.features.raw.n_categorical else 3)
            < context.features.n_columns
            and not context.features.raw.is_sparse
            and not context.options.has_short_splits  # an ancestor's sum has other columns
        )
        self.moments = Moments(context, context.max_candidates)
        self.pairs = ClosePairs(context, self.statistics, self.shortlist, self.moments)

    cdef int choose_candidates(self, Node node) except -1 nogil:
        """Fill `statistics` and `shortlist`, and make the shortlist the candidates of `moments`."""
        cdef intp_t i, size = self.max_candidates
        for i in range(SMALL_NODES.shape[0] if self.selects_features else 0):
            if node.evidence < SMALL_NODES[i, 0]:
                size = min(size, <intp_t>SMALL_NODES[i, 1])
        if self.is_narrowed:
            self.shortlist.narrow(node, self.statistics)
        if self.cache is None or self.cache.slot < 0:
            self.statistics.compute(node)
        self.shortlist.rank(node, self.statistics, size)
        self.moments.choose(node, self.statistics, self.shortlist.ranked, self.shortlist.n_ranked)
        return 0

    cdef int widen(self, Node node) except -1 nogil:
        """Make sure that `statistics` also has the columns that were not drawn."""
        if self.is_narrowed:
            self.statistics.read_all()
            self.statistics.compute(node)
        return 0

    cdef int add_close_pairs(self, Node node) except -1 nogil:
        """Add the close pairs that `choose_candidates` left out, and return whether it left any."""
        if not self.pairs.add_to_shortlist(node):
            return 0
        self.moments.choose(node, self.statistics, self.shortlist.ranked, self.shortlist.n_ranked)
        return 1

    cdef int find_moments(self, Node node) except -1 nogil:
        """Fill the candidates' correlations and class sums. Call `choose_candidates` first."""
        if self.cache is None or self.cache.slot < 0:
            self.moments.accumulate(node)
        else:
            self.cache.fill_moments(node)
        return self.pairs.link_candidates(node)

    cdef SplitTerm term(self, intp_t feature, float64_t weight) noexcept nogil:
        """A term of the node's split, with its feature's moments in the user's units."""
        cdef float64_t scale = self.features.scale[feature]
        return SplitTerm(
            weight,
            self.statistics.mean[feature] / scale + self.features.shift[feature],
            sqrt(self.statistics.variance[feature]) / scale,
            feature,
        )
