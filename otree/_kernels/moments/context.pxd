cdef struct Options:
    int selection
    float64_t f_to_enter  # the partial F statistic that a feature needs to enter a split
    intp_t max_terms
    bint has_short_splits  # max_terms="auto"
    int weight_digits  # 0 for no rounding
    intp_t max_features
    intp_t max_depth
    intp_t max_leaf_nodes  # 0 for no limit
    float64_t min_count_split
    float64_t min_count_leaf
    float64_t min_weight_leaf
    float64_t min_gain
    PenaltyParts penalty  # for early stopping; all zero to grow the whole tree
    float64_t root_evidence
    intp_t sampled_rows  # that the search of a large node reads first; 0 for all
    bint has_linear_leaves
    int monotone  # what a split does with the constrained features
    float64_t handicap  # the share of its gain that a hyperplane gives up against one column


@cython.final
cdef class Context:
    cdef Features features
    cdef Criterion criterion
    cdef Options options
    cdef const int8_t[::1] sign  # by feature: 1 or -1 if the prediction must rise or fall with it
    cdef Monitor monitor
    cdef intp_t max_rows, max_classes  # in a node, where a row counts once for each of its items
    cdef readonly intp_t max_candidates
