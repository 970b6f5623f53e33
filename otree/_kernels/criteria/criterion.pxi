"""What the other kernels ask of a loss."""

cdef float64_t[::1] _xlogx_table = np.arange(N_TABULATED, dtype=np.float64)
cdef intp_t _whole
for _whole in range(1, N_TABULATED):
    _xlogx_table[_whole] = _whole * log(_whole)
XLOGX = &_xlogx_table[0]


cdef class Criterion:
    """The kernel of one loss: it describes a node, and scores its cuts. Each thread has its own.

    The cost of a set of rows is its weighted impurity, and its purity is minus that, up to a
    constant. `Sample` explains items and masses. `n_classes` is 0 for a numeric target.

    Splitting a set must never lower its total purity, because the threshold scan skips buckets by
    that bound.
    """

    def __init__(self, intp_t n_classes):
        self.max_classes = max(n_classes, 1)
        self.has_classes = self.mass_is_weight = n_classes > 0
        self.spare = np.empty(self.max_classes)

    cdef bint has_residual_masses(self):
        """Whether each mass is weight * (target - prediction), which lets moments be subtracted."""
        return False

    cdef intp_t count_items(self, intp_t n_rows):
        """The most items that a node of so many rows can have."""
        return n_rows

    cdef Node new_node(self, Targets targets, intp_t capacity):
        return Node(targets, capacity, self.max_classes, self.mass_is_weight)

    cdef Sample new_sample(self, intp_t capacity):
        return Sample(capacity, self.max_classes, self.mass_is_weight)

    cdef void load(self, Node node, const int32_t[::1] rows, uint64_t seed) noexcept nogil:
        """Fill `node` from these rows, in ascending order of class, and describe it."""
        node.take(rows, seed)
        self.describe(node)

    cdef void describe(self, Node node) noexcept nogil:
        """Set the node's masses, totals, norm, cost, nat, prediction, error and `is_pure`.

        `predict_majority` and `predict_mean` do most of that.
        """

    cdef float64_t purity(
        self, const float64_t* sums, intp_t n_classes, float64_t weight
    ) noexcept nogil:
        """Minus the cost of a side with these sums of mass by class, and this total weight.

        A term that adds up to the same for every split of the node may be left out.
        """
        return 0

    cdef float64_t loss(self, float64_t target, float64_t prediction) noexcept nogil:
        """The error of one prediction. A class is given by its label."""
        return 0

    cdef float64_t differentiate(
        self, float64_t target, const float64_t* score, intp_t n_scores, float64_t* gradient,
        float64_t* hessian,
    ) noexcept nogil:
        """Return the negative log likelihood of one row, and set its derivatives by each score.

        The Hessian is the expected one (Fisher's information), which is never negative.
        """
        return 0

    cdef void differentiate_rows(
        self, const float64_t* target, const float64_t* score, intp_t n, intp_t n_scores,
        float64_t* gradient, float64_t* hessian,
    ) noexcept nogil:
        """The derivatives of n rows, without their loss. Threads may call it at the same time."""
        cdef intp_t i, at
        for i in range(n):
            at = i * n_scores
            self.differentiate(target[i], score + at, n_scores, gradient + at, hessian + at)

    def derivatives(self, Targets targets, const int32_t[::1] rows, const float64_t[:, ::1] scores):
        """The fields of `otree._loss.base.Derivatives`, where `rows[i]` has `scores[i]`."""
        cdef intp_t i, k, row, n_scores = scores.shape[1]
        arrays = np.empty((3 if n_scores > 1 else 2, rows.shape[0], n_scores))
        cdef float64_t[:, ::1] gradient = arrays[0], hessian = arrays[1]
        cdef float64_t[:, ::1] coupling = arrays[len(arrays) - 1]
        cdef float64_t weight, target, loss = 0, dispersion = 0, divisor = 0
        cdef float64_t ratio, squares, by_residuals = 0, all_squares = 0
        with nogil:
            for i in range(rows.shape[0]):
                row, weight = rows[i], targets.weight[rows[i]]
                target = targets.label[row] if self.mass_is_weight else targets.value[row]
                loss += weight * self.differentiate(
                    target, &scores[i, 0], n_scores, &gradient[i, 0], &hessian[i, 0]
                )
                if self.mass_is_weight:  # class weights add noise, not evidence (Kish, 1965)
                    ratio, squares = weight / targets.evidence[row], 0
                    for k in range(n_scores):
                        squares += weight * gradient[i, k] * gradient[i, k]
                    dispersion, divisor = dispersion + weight * ratio, divisor + weight
                    by_residuals += squares * ratio
                    all_squares += squares
                else:  # Pearson's estimate
                    dispersion += weight * gradient[i, 0] * (gradient[i, 0] / hessian[i, 0])
                    divisor += targets.evidence[row]
                for k in range(n_scores):
                    if n_scores > 1:
                        coupling[i, k] = sqrt(weight) * (gradient[i, k] + (k == target))
                    gradient[i, k] *= weight
                    hessian[i, k] *= weight
        # A rare class that is weighted up has most of the residuals, and so most of the noise.
        dispersion = max(dispersion / divisor, by_residuals / all_squares if all_squares else 0)
        return loss, dispersion, arrays[0], arrays[1], coupling.base

    def losses(self, const float64_t[::1] target, const float64_t[::1] prediction):
        """`loss` for arrays."""
        result = np.empty(target.shape[0])
        cdef float64_t[::1] out = result
        cdef intp_t i
        with nogil:
            for i in range(target.shape[0]):
                out[i] = self.loss(target[i], prediction[i])
        return result

    def describe_slices(
        self, Targets targets, const int32_t[::1] rows, const int32_t[::1] start,
        const int32_t[::1] end, Monitor monitor,
    ):
        """The prediction and the error of a numeric target on each `rows[start:end]`."""
        result = np.empty((2, start.shape[0]))
        cdef float64_t[:, ::1] out = result
        cdef Node node = self.new_node(targets, rows.shape[0])
        cdef intp_t i
        with nogil:
            for i in range(start.shape[0]):
                self.load(node, rows[start[i]:end[i]], 0)
                out[0, i], out[1, i] = node.prediction, node.error
                monitor.tick(20 * node.n)
        return result

    cdef void score_cuts(
        self, Sample sample, const int32_t[::1] order, intp_t n, float64_t[::1] left,
        float64_t left_weight, float64_t[::1] scores,
    ) noexcept nogil:
        """Move the items order[:n] to the left side one by one, and score the cut after each.

        `scores[i]` becomes the summed purity of both sides once item `order[i]` has moved. `left`
        has the left side's masses by class to start from, and is overwritten. An item of negative
        weight moves to the right instead.
        """
        cdef intp_t i, k
        for i in range(n):
            left[sample.label[order[i]]] += sample.mass[order[i]]
            left_weight += sample.weight[order[i]]
            for k in range(sample.n_classes):
                self.spare[k] = sample.totals[k] - left[k]
            scores[i] = self.purity(&left[0], sample.n_classes, left_weight) + self.purity(
                &self.spare[0], sample.n_classes, sample.total_weight - left_weight
            )

    cdef void score_alone(self, Sample sample, float64_t[::1] scores) noexcept nogil:
        """Write each item's purity as a side by itself, which bounds what cuts can gain."""
        cdef intp_t i
        for i in range(sample.n):
            scores[i] = self.purity(&sample.mass[i], 1, sample.weight[i])

    cdef SoftCost soft_cost(
        self, Node node, float64_t[::1] high, float64_t[::1] low, float64_t high_weight,
        float64_t low_weight,
    ) noexcept nogil:
        """The cost of two sides that share the rows in fractions, for the gradient splitter.

        `high` ends as the derivative by each class's mass that moves to the high side.
        """
        cdef intp_t k, n = node.n_classes
        cdef float64_t step, saved, saved_low
        cdef float64_t both = self.purity(&high[0], n, high_weight)
        both += self.purity(&low[0], n, low_weight)
        for k in range(n):
            saved, saved_low = high[k], low[k]
            step = COARSE * (node.norm[k] * node.total_weight) ** 0.5
            high[k], low[k] = saved + step, saved_low - step
            self.spare[k] = both - self.purity(&high[0], n, high_weight)
            self.spare[k] = (self.spare[k] - self.purity(&low[0], n, low_weight)) / step
            high[k], low[k] = saved, saved_low
        step = COARSE * min(high_weight, low_weight)
        saved = both - self.purity(&high[0], n, high_weight + step)
        saved -= self.purity(&low[0], n, low_weight - step)
        for k in range(n):
            high[k] = self.spare[k]
        both -= unsplit_purity(self, node)
        return SoftCost(node.cost - both, saved / step, 1 / node.nat)


cdef void predict_majority(Node node) noexcept nogil:
    """Set the prediction, error and `is_pure` of a node of classes from its totals."""
    cdef intp_t k
    cdef float64_t largest = 0
    for k in range(node.n_classes):
        if exceeds(node.totals[k], largest):
            largest, node.prediction = node.totals[k], node.class_label[k]
    node.error = node.total_weight - largest
    node.is_pure = node.n_classes == 1


cdef void predict_mean(Node node) noexcept nogil:
    """Set a numeric node's prediction to its mean, and its masses to the weighted residuals.

    Also sets `is_pure`, `totals`, and `norm`, which is the weighted sum of squared residuals.
    """
    cdef intp_t i
    cdef float64_t origin = node.targets.value[node.rows[0]], shift = 0, deviation
    cdef float64_t total = 0, squares = 0
    cdef bint is_pure = True
    for i in range(node.n):  # measured from one of the rows, the mean of equal values is exact
        deviation = node.mass[i] = node.targets.value[node.rows[i]] - origin
        is_pure &= deviation == 0
        shift += node.weight[i] * deviation
    shift /= node.total_weight
    for i in range(node.n):
        deviation = node.mass[i] - shift
        node.mass[i] = node.weight[i] * deviation
        total += node.mass[i]
        squares += node.mass[i] * deviation
    node.prediction, node.is_pure = origin + shift, is_pure
    node.totals[0], node.norm[0] = total, squares
