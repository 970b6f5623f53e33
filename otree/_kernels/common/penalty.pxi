"""The penalty of a split: the log likelihood, in nats, that it could gain by chance.

Early stopping, pruning, shrinkage and the growth of scorecards all take it from here.
"""

cdef float64_t INHERITED_PENALTY = constants.INHERITED_PENALTY
cdef float64_t MOST_NATS_FOR_A_ROW = constants.MOST_NATS_FOR_A_ROW
cdef float64_t NATS_FOR_A_CLASS = constants.NATS_FOR_A_CLASS
cdef float64_t ROWS_OF_A_FULL_CLASS = constants.ROWS_OF_A_FULL_CLASS


cdef float64_t split_penalty(
    PenaltyParts penalty, intp_t n_terms, float64_t n_classes, float64_t evidence, bint is_inherited
) noexcept nogil:
    """The nats that a split must gain, in a node of so many effective classes and rows.

    An inherited split reuses an ancestor's weights, so it pays only for the choice of a threshold.
    """
    cdef float64_t nats = INHERITED_PENALTY * penalty.base
    if not is_inherited:
        nats = min(penalty.term * max(n_terms - 1, 0), MOST_NATS_FOR_A_ROW * evidence)
        nats += penalty.base + penalty.width
    return nats + NATS_FOR_A_CLASS * max(n_classes - 2, 0)


cdef float64_t effective_class(float64_t expected_rows) noexcept nogil:
    """How much a class counts, from 0 to 1, if the smaller child expects so many of its rows.

    A rare class can gain little by chance: the root of a Poisson count's mean bounds its gain.
    """
    return sqrt(clip(expected_rows / ROWS_OF_A_FULL_CLASS, 0, 1))


def split_penalties(
    PenaltyParts penalty, const int64_t[:] n_terms, const float64_t[:] n_classes,
    const float64_t[:] evidence, const uint8_t[:] is_inherited,
):
    """`split_penalty` for arrays."""
    result = np.empty(n_terms.shape[0])
    cdef float64_t[::1] out = result
    cdef intp_t i
    for i in range(n_terms.shape[0]):
        out[i] = split_penalty(penalty, n_terms[i], n_classes[i], evidence[i], is_inherited[i])
    return result


def effective_classes(const float64_t[:] expected_rows):
    """`effective_class` for arrays."""
    result = np.empty(expected_rows.shape[0])
    cdef float64_t[::1] out = result
    cdef intp_t i
    for i in range(expected_rows.shape[0]):
        out[i] = effective_class(expected_rows[i])
    return result
