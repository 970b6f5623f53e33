"""Entropy in nats, which is the log loss of a leaf's class shares."""


@cython.final
cdef class Entropy(Criterion):
    """Entropy of the classes. A row that moves changes only its own class's term of a cut."""

    cdef void describe(self, Node node) noexcept nogil:
        predict_majority(node)
        node.cost = max(-unsplit_purity(self, node), 0)
        node.nat = node.total_weight / node.evidence

    cdef float64_t purity(
        self, const float64_t* sums, intp_t n_classes, float64_t weight
    ) noexcept nogil:
        cdef intp_t k
        cdef float64_t total = 0
        for k in range(n_classes):
            total += xlogx(sums[k])
        return total - xlogx(weight)

    cdef float64_t loss(self, float64_t target, float64_t prediction) noexcept nogil:
        return target != prediction

    cdef float64_t differentiate(
        self, float64_t target, const float64_t* score, intp_t n_scores, float64_t* gradient,
        float64_t* hessian,
    ) noexcept nogil:
        """One score is the log odds of the second class. Several go through the softmax."""
        cdef intp_t k
        cdef float64_t top = score[0], total = 0, share, sign, margin, odds
        if n_scores == 1:
            sign = 2 * target - 1
            margin, odds = sign * top, exp(-fabs(top))
            share = 1 / (1 + odds)
            gradient[0] = -sign * (odds if margin > 0 else 1) * share
            hessian[0] = odds * share * share
            return log1p(odds) + max(-margin, 0)
        for k in range(n_scores):
            top = max(top, score[k])
        for k in range(n_scores):
            gradient[k] = exp(max(score[k] - top, -100))  # denormal products would be slow
            total += gradient[k]
        for k in range(n_scores):
            share = gradient[k] / total
            gradient[k], hessian[k] = share - (k == target), share * (1 - share)
        return log(total) - (score[<intp_t>target] - top)

    cdef void differentiate_rows(
        self, const float64_t* target, const float64_t* score, intp_t n, intp_t n_scores,
        float64_t* gradient, float64_t* hessian,
    ) noexcept nogil:
        cdef intp_t i, k
        cdef float64_t top, share
        if n_scores == 1:
            for i in range(n):
                hessian[i] = clip(-score[i], -60, 60)  # smaller derivatives would be denormal
            exponentiate(hessian, n)
            for i in range(n):
                share = 1 / (1 + hessian[i])
                gradient[i] = share * (1 - target[i] - target[i] * hessian[i])
                hessian[i] *= share * share
            return
        for i in range(n):
            top = score[i * n_scores]
            for k in range(i * n_scores, (i + 1) * n_scores):
                top = max(top, score[k])
            for k in range(i * n_scores, (i + 1) * n_scores):
                gradient[k] = max(score[k] - top, -60)
        exponentiate(gradient, n * n_scores)
        for i in range(n):
            top = 0
            for k in range(i * n_scores, (i + 1) * n_scores):
                top += gradient[k]
            top = 1 / top
            for k in range(i * n_scores, (i + 1) * n_scores):
                gradient[k] *= top
                hessian[k] = gradient[k] * (1 - gradient[k])
            gradient[i * n_scores + <intp_t>target[i]] -= 1

    cdef void score_cuts(
        self, Sample sample, const int32_t[::1] order, intp_t n, float64_t[::1] left,
        float64_t left_weight, float64_t[::1] scores,
    ) noexcept nogil:
        cdef const float64_t* totals = &sample.totals[0]
        cdef float64_t* terms = &self.spare[0]
        cdef float64_t both = 0, term, total = sample.total_weight
        cdef intp_t i, k
        for k in range(sample.n_classes):
            terms[k] = xlogx(left[k]) + xlogx(totals[k] - left[k])
            both += terms[k]
        for i in range(n):
            k = sample.label[order[i]]
            left_weight += sample.weight[order[i]]
            left[k] += sample.weight[order[i]]
            term = xlogx(left[k]) + xlogx(totals[k] - left[k])
            both += term - terms[k]
            terms[k] = term
            scores[i] = both - xlogx(left_weight) - xlogx(total - left_weight)

    cdef SoftCost soft_cost(
        self, Node node, float64_t[::1] high, float64_t[::1] low, float64_t high_weight,
        float64_t low_weight,
    ) noexcept nogil:
        cdef intp_t k
        cdef float64_t cost = 0, tiny = ROUNDING * node.total_weight, above, below
        for k in range(node.n_classes):
            above, below = log((high[k] + tiny) / high_weight), log((low[k] + tiny) / low_weight)
            cost -= above * high[k] + below * low[k]
            high[k] = below - above
        return SoftCost(cost, 0, node.evidence / node.total_weight)
