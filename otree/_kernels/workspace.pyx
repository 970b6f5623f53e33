"""Everything that one thread needs to work on a node, allocated once."""

cimport cython
from libc.math cimport sqrt

from otree._kernels.common cimport KEEP_ALL
from otree._kernels.sample cimport Targets

cdef intp_t MAX_CANDIDATES = 64
cdef intp_t MAX_CANDIDATES_KEPT = 256  # with no feature selection


@cython.final
cdef class Workspace:
    def __init__(self, Features features, Targets targets, Rules rules, intp_t capacity, Pace pace):
        cdef intp_t n_features = features.raw.n_features
        self.features, self.rules, self.pace, self.capacity = features, rules, pace, capacity
        self.max_candidates = min(
            n_features, MAX_CANDIDATES_KEPT if rules.selection == KEEP_ALL else MAX_CANDIDATES
        )
        self.node = Node(targets, capacity, rules.criterion)
        self.sorter = Sorter(max(capacity + targets.n_classes, n_features), pace)
        self.scanner = Scanner(rules, targets.n_classes, self.sorter)
        self.survey = Survey(features.tame, self.node, capacity, pace)
        self.shortlist = Shortlist(features, self.survey, self.sorter, rules, self.max_candidates)
        self.moments = Moments(self.survey, capacity, self.max_candidates)
        self.stepwise = Stepwise(self.moments, features, rules)

    cdef int screen(self) except -1 nogil:
        """Survey the loaded node, and make its most promising features the candidates."""
        cdef intp_t size = self.max_candidates
        if self.rules.selection != KEEP_ALL:
            # A small node cannot tell many features apart, and should not pay for them.
            if self.node.evidence < 15.5:
                size = min(size, 8)
            elif self.node.evidence < 59.5:
                size = min(size, 16)
            elif self.node.evidence < 999.5:
                size = min(size, 32)
        if self.ledger is None or self.ledger.page < 0:
            self.survey.run()
        self.shortlist.rank(size)
        if self.shortlist.n_ranked:
            self.moments.choose(&self.shortlist.ranked[0], self.shortlist.n_ranked)
        return 0

    cdef int accumulate(self) except -1 nogil:
        """Find the moments of the candidates."""
        if self.ledger is None or self.ledger.page < 0:
            return self.moments.accumulate()
        self.ledger.fill_moments()
        return 0

    cdef Term term(self, intp_t feature, float64_t weight) noexcept nogil:
        """A term of the surveyed node's split, with its feature's moments in the user's units."""
        cdef float64_t scale = self.features.scale[feature]
        return Term(
            weight,
            self.survey.mean[feature] / scale + self.features.shift[feature],
            sqrt(self.survey.variance[feature]) / scale,
            feature,
        )
