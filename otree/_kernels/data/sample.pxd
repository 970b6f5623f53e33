@cython.final
cdef class Targets:
    # All by row of the table. `evidence` is the number of independent rows that a row is worth.
    cdef const int32_t[::1] label  # all zero for a numeric target
    cdef const float64_t[::1] value  # the numeric target
    cdef const float64_t[::1] weight  # in the criterion; positive for every row in use
    cdef const float64_t[::1] evidence  # in tests of significance
    cdef const float64_t[::1] count  # in the limits on node sizes
    cdef bint is_unweighted
    cdef bint has_draws  # as in a resample: each count is 1, and each evidence is the weight


cdef class Sample:
    cdef intp_t n, n_classes
    cdef intp_t n_rows  # the first items, which have all the weight
    cdef bint mass_is_weight  # the two are then one array
    cdef bint is_unweighted  # every row has a weight and a count of 1
    cdef int32_t[::1] label
    cdef float64_t[::1] weight, mass, count
    cdef float64_t[::1] totals  # the mass of each class
    cdef float64_t total_weight, total_count
    cdef float64_t cost  # impurity * weight; entropy is in nats

    cdef void start_like(self, Sample other) noexcept nogil
    cdef void append(
        self, intp_t label, float64_t weight, float64_t mass, float64_t count
    ) noexcept nogil


@cython.final
cdef class Node(Sample):
    cdef Targets targets
    cdef const int32_t[::1] rows  # by item
    cdef int32_t[::1] source  # by item from n_rows on: the first item of the same row
    cdef int32_t[::1] class_start, class_label  # the label is the class's number in the table
    cdef float64_t[::1] class_evidence
    cdef float64_t evidence
    cdef uint64_t seed
    # Set by the criterion.
    # The sum of mass^2 / weight in each class. Several outputs share the sum of all their squares.
    cdef float64_t[::1] norm
    cdef float64_t prediction  # of a constant leaf; a class is given by its label
    cdef float64_t error  # the weighted loss of that prediction
    cdef float64_t nat  # the fall in cost that equals one nat of log likelihood
    cdef bint is_pure

    cdef void take(self, const int32_t[::1] rows, uint64_t seed) noexcept nogil
    cdef void repeat(self, float64_t* values) noexcept nogil


cdef class BlockJob:
    cdef int run_block(self, Node node, intp_t block) noexcept nogil
    cdef int run_blocks(self, Node node, Monitor monitor, intp_t work) except -1 nogil


cdef inline intp_t count_blocks(intp_t n_rows) noexcept nogil:
    """Blocks depend on the rows alone, so that sums do not depend on the number of threads."""
    return min(1 + n_rows // 8192, 32)


cdef inline intp_t block_start(intp_t n_rows, intp_t block) noexcept nogil:
    return n_rows * block // count_blocks(n_rows)
