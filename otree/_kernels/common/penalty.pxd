cdef struct PenaltyParts:  # in nats; `_fitting/penalty.py` works these out for a table
    float64_t base  # for the choice among all cuts
    float64_t width  # for the choice among very many columns
    float64_t term  # for each term of a sum after the first


cdef float64_t split_penalty(
    PenaltyParts penalty, intp_t n_terms, float64_t n_classes, float64_t evidence, bint is_inherited
) noexcept nogil
cdef float64_t effective_class(float64_t expected_rows) noexcept nogil
