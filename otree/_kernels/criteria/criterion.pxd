cdef enum:
    N_TABULATED = 16384

cdef const float64_t* XLOGX


cdef struct SoftCost:
    float64_t cost
    float64_t by_weight  # its derivative by the weight that moves to the high side
    float64_t nats  # in one unit of cost


cdef class Criterion:
    cdef intp_t max_classes
    cdef bint has_classes, mass_is_weight
    cdef float64_t[::1] spare  # working memory, by class

    cdef bint has_residual_masses(self)
    cdef intp_t count_items(self, intp_t n_rows)
    cdef Node new_node(self, Targets targets, intp_t capacity)
    cdef Sample new_sample(self, intp_t capacity)
    cdef void load(self, Node node, const int32_t[::1] rows, uint64_t seed) noexcept nogil
    # A criterion writes these three.
    cdef void describe(self, Node node) noexcept nogil
    cdef float64_t purity(
        self, const float64_t* sums, intp_t n_classes, float64_t weight
    ) noexcept nogil
    cdef float64_t loss(self, float64_t target, float64_t prediction) noexcept nogil
    # And this, for leaf models and boosting.
    cdef float64_t differentiate(
        self, float64_t target, const float64_t* score, intp_t n_scores, float64_t* gradient,
        float64_t* hessian,
    ) noexcept nogil
    # These follow from the others. A criterion may write quicker ones.
    cdef void differentiate_rows(
        self, const float64_t* target, const float64_t* score, intp_t n, intp_t n_scores,
        float64_t* gradient, float64_t* hessian,
    ) noexcept nogil
    cdef void score_cuts(
        self, Sample sample, const int32_t[::1] order, intp_t n, float64_t[::1] left,
        float64_t left_weight, float64_t[::1] scores,
    ) noexcept nogil
    cdef void score_alone(self, Sample sample, float64_t[::1] scores) noexcept nogil
    cdef SoftCost soft_cost(
        self, Node node, float64_t[::1] high, float64_t[::1] low, float64_t high_weight,
        float64_t low_weight,
    ) noexcept nogil


cdef inline float64_t unsplit_purity(Criterion criterion, Sample sample) noexcept nogil:
    """The purity of the whole sample. A cut gains the purity of its two sides less this."""
    return criterion.purity(&sample.totals[0], sample.n_classes, sample.total_weight)


cdef inline float64_t xlogx(float64_t x) noexcept nogil:
    cdef intp_t whole
    if x < N_TABULATED:
        whole = <intp_t>x
        if whole == x and whole >= 0:
            return XLOGX[whole]
        if x <= 0:  # what rounding left of a difference
            return 0
    return x * log(x)
