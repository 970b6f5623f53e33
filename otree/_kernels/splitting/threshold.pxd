cimport cython

from otree._kernels.common cimport Monitor, Sorter, float64_t, intp_t
from otree._kernels.criteria cimport Criterion
from otree._kernels.data cimport Sample
from otree._kernels.moments cimport Options


cdef struct Bucket:
    float64_t low, high
    float64_t weight, count
    float64_t ideal  # the purity of its items if each stood alone
    float64_t bound  # no cut inside it has a greater purity


@cython.final
cdef class Scanner:
    cdef Criterion criterion
    cdef Options options
    cdef Monitor monitor
    cdef Sorter sorter
    cdef Bucket* buckets
    cdef float64_t[::1] cells, left, right, scores
    cdef float64_t threshold  # of the last cut that was found
    # The state of one scan.
    cdef float64_t min_gap, tolerance, left_weight, left_count
    cdef float64_t best, below, above

    cdef float64_t scan(
        self, Sample sample, const float64_t[::1] values, float64_t floor, float64_t min_gap,
        bint exact
    ) except? -1 nogil
    cdef float64_t scan_monotone(
        self, Sample sample, const float64_t[::1] values, float64_t floor, float64_t min_gap,
        bint exact, int sign,
    ) except? -1 nogil
    cdef float64_t _gain(self, float64_t floor, float64_t parent) noexcept nogil
    cdef float64_t gain_at(
        self, Sample sample, const float64_t[::1] values, float64_t threshold, float64_t min_gap
    ) noexcept nogil
    cdef bint allows(self, Sample sample, float64_t weight, float64_t count) noexcept nogil
    cdef float64_t _right_purity(
        self, Sample sample, const float64_t* left, float64_t left_weight
    ) noexcept nogil
    cdef void _fill_sides(
        self, Sample sample, const float64_t[::1] values, float64_t threshold
    ) noexcept nogil
    cdef void _fill_buckets(
        self, Sample sample, const float64_t[::1] values, intp_t n_buckets, float64_t low,
        float64_t scale,
    ) noexcept nogil
    cdef int _scan_buckets(
        self, Sample sample, const float64_t[::1] values, intp_t n_buckets, float64_t floor,
        bint exact
    ) except -1 nogil
    cdef int _open(
        self, Sample sample, const float64_t[::1] values, intp_t first, intp_t last
    ) except -1 nogil
    cdef int _walk_all(self, Sample sample, const float64_t[::1] values, int sign) except -1 nogil
    cdef void _walk(self, Sample sample, intp_t n, int sign) noexcept nogil
