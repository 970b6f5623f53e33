"""Squared error, and Gini impurity, which is the squared error of the classes' indicators."""


cdef class Quadratic(Criterion):
    """The purity of a side is the sum of its squared sums, over its weight."""

    cdef float64_t purity(
        self, const float64_t* sums, intp_t n_classes, float64_t weight
    ) noexcept nogil:
        cdef intp_t k
        cdef float64_t total = 0
        for k in range(n_classes):
            total += sums[k] * sums[k]
        return total / weight if weight > 0 else 0

    cdef void score_cuts(
        self, Sample sample, const int32_t[::1] order, intp_t n, float64_t[::1] left,
        float64_t left_weight, float64_t[::1] scores,
    ) noexcept nogil:
        cdef const float64_t* totals = &sample.totals[0]
        cdef float64_t left_squares = 0, right_squares = 0, mass, score
        cdef float64_t total = sample.total_weight
        cdef float64_t least = TIE * total  # a lighter side's quotient is all rounding
        cdef intp_t i, k
        for k in range(sample.n_classes):
            left_squares += left[k] * left[k]
            right_squares += (totals[k] - left[k]) * (totals[k] - left[k])
        for i in range(n):
            k, mass = sample.label[order[i]], sample.mass[order[i]]
            left_weight += sample.weight[order[i]]
            left[k] += mass
            left_squares += mass * (2 * left[k] - mass)
            right_squares -= mass * (2 * (totals[k] - left[k]) + mass)
            score = left_squares / left_weight if left_weight > least else 0
            if total - left_weight > least:
                score += right_squares / (total - left_weight)
            scores[i] = score

    cdef void score_alone(self, Sample sample, float64_t[::1] scores) noexcept nogil:
        cdef intp_t i
        for i in range(sample.n):
            scores[i] = sample.mass[i] * sample.mass[i] / sample.weight[i]

    cdef SoftCost soft_cost(
        self, Node node, float64_t[::1] high, float64_t[::1] low, float64_t high_weight,
        float64_t low_weight,
    ) noexcept nogil:
        cdef intp_t k
        cdef float64_t cost = node.cost, by_weight = 0, above, below
        for k in range(node.n_classes):
            above, below = high[k] / high_weight, low[k] / low_weight
            cost -= above * high[k] + below * low[k]
            by_weight += above * above - below * below
            high[k] = 2 * (below - above)
            cost += node.totals[k] * node.totals[k] / node.total_weight
        return SoftCost(cost, by_weight, 1 / node.nat)


@cython.final
cdef class Gini(Quadratic):
    """Gini impurity. Gains are turned into nats by the chi-squared approximation."""

    cdef void describe(self, Node node) noexcept nogil:
        predict_majority(node)
        node.cost = max(node.total_weight - unsplit_purity(self, node), 0)
        node.nat = 2 * node.cost / (node.evidence * max(node.n_classes - 1, 1))

    cdef float64_t loss(self, float64_t target, float64_t prediction) noexcept nogil:
        return target != prediction


@cython.final
cdef class SquaredError(Quadratic):
    """Squared error. Gains are turned into nats as if the node's targets were normal."""

    cdef bint has_residual_masses(self):
        return True

    cdef void describe(self, Node node) noexcept nogil:
        predict_mean(node)
        node.error = node.cost = node.norm[0]
        node.nat = 2 * node.cost / node.evidence

    cdef float64_t loss(self, float64_t target, float64_t prediction) noexcept nogil:
        return (prediction - target) * (prediction - target)

    cdef float64_t differentiate(
        self, float64_t target, const float64_t* score, intp_t n_scores, float64_t* gradient,
        float64_t* hessian,
    ) noexcept nogil:
        gradient[0], hessian[0] = score[0] - target, 1
        return self.loss(target, score[0]) / 2
