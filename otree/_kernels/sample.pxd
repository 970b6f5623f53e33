cimport cython
from libc.math cimport log
from libc.stdint cimport int32_t, uint64_t

from otree._kernels.common cimport ENTROPY, float64_t, intp_t

cdef enum:
    N_TABULATED = 16384

cdef const float64_t* XLOGX


@cython.final
cdef class Targets:
    # All by row of the table.
    cdef int32_t[::1] label  # all zero for a numeric target
    cdef float64_t[::1] value  # the numeric target
    cdef float64_t[::1] weight  # in the criterion; positive for every row in use
    cdef const float64_t[::1] evidence  # in tests of significance
    cdef const float64_t[::1] count  # in the limits on node sizes
    cdef intp_t n_classes
    cdef bint is_numeric, is_unweighted


cdef class Sample:
    # Item i adds mass[i] to the sum of class label[i]. For classes the mass is the weight. A
    # numeric target is one class, whose mass is weight * (target - mean): squared error then has
    # the formula of Gini impurity, and one scanner serves both.
    cdef int criterion
    cdef intp_t n, n_classes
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
    # One item for each row. Rows are grouped by class, and the classes present are numbered
    # from zero, so that small nodes do not pay for absent classes.
    cdef Targets targets
    cdef int32_t* rows
    cdef int32_t[::1] class_start
    cdef float64_t[::1] norm  # the sum of mass^2 / weight in each class
    cdef float64_t evidence
    cdef float64_t error  # weight outside the largest class, or the sum of squared errors
    cdef float64_t prediction  # the largest class, or the mean
    cdef float64_t nat  # the gain that is worth one nat of evidence
    cdef bint is_pure
    cdef uint64_t seed

    cdef void load(self, int32_t* rows, intp_t n, uint64_t seed) noexcept nogil
    cdef void _describe_classes(self) noexcept nogil
    cdef void _describe_values(self) noexcept nogil


cdef inline float64_t xlogx(float64_t x) noexcept nogil:
    cdef intp_t whole
    if x < N_TABULATED:
        whole = <intp_t>x
        if whole == x and whole >= 0:
            return XLOGX[whole]
        if x <= 0:  # what rounding left of a difference
            return 0
    return x * log(x)


cdef inline float64_t purity(
    int criterion, const float64_t* sums, intp_t n_classes, float64_t weight
) noexcept nogil:
    """Minus the cost of one side, up to a term that is the same for every split."""
    cdef intp_t k
    cdef float64_t total = 0
    if criterion == ENTROPY:
        for k in range(n_classes):
            total += xlogx(sums[k])
        return total - xlogx(weight)
    for k in range(n_classes):
        total += sums[k] * sums[k]
    return total / weight if weight > 0 else 0
