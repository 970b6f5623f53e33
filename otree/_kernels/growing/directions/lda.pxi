"""Fisher's discriminant between two groups of classes; least squares for a numeric target."""


cdef class Discriminant(Direction):
    """Regresses a response on the candidates, from their moments alone.

    Among several classes the response is a group's indicator. An impure node of one class has a
    numeric target, and its masses are the response. Several outputs give a weighted sum of theirs.
    """

    cdef Grouping grouping
    cdef Response response
    cdef intp_t n_groupings  # how many are proposed
    cdef const uint8_t* inside  # by class, whether it is in the group on the high side
    cdef float64_t[::1] covariance
    cdef float64_t share  # of that group
    cdef float64_t slope  # log odds for each unit of weights . z

    def __init__(self, Context context, Moments moments, intp_t groupings=1):
        Direction.__init__(self, context, moments)
        self.n_groupings = min(groupings, constants.MAX_GROUPINGS)
        self.grouping = Grouping(moments, self.stepwise, context.monitor)
        self.response = Response(context, moments, self.stepwise)
        self.covariance = np.zeros(moments.capacity)

    cdef int propose(self, Node node, intp_t attempt) except -1 nogil:
        cdef float64_t variance, explained, high, low, within
        self.threshold = NAN
        if not node.mass_is_weight and node.n_classes > 1:
            return attempt == 0 and self.response.fit(node, self.weights) > 0
        if node.n_classes == 1:
            return attempt == 0 and self.stepwise.fit(
                self.moments.class_sums[0], node.norm[0] / node.total_weight, self.weights
            ) > 0
        if attempt == 0:
            self.grouping.find(node, self.n_groupings)
        if attempt >= self.grouping.n_found:
            return 0
        self.inside = self.grouping.ranked(attempt)
        self.share = self.grouping.response(self.inside, self.covariance)
        variance = self.share * (1 - self.share)
        if not variance > 0 or not self.stepwise.fit(self.covariance, variance, self.weights):
            return 0
        # The projection has mean 0, and a variance of about `explained`.
        explained = dot(&self.covariance[0], &self.weights[0], self.moments.size)
        high, low = explained / self.share, -explained / (1 - self.share)
        within = explained * max(1 - explained / variance, COARSE)
        self.slope = (high - low) / within
        self.threshold = (high + low) / 2 - log(self.share / (1 - self.share)) / self.slope
        return 1
