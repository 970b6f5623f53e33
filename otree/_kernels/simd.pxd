from libc.stdint cimport int32_t, uint64_t

from otree._kernels.common cimport float64_t, intp_t


cdef extern from "simd.h" nogil:
    enum:
        LANES "OTREE_LANES"
        RUN "OTREE_RUN"

    void prefetch "otree_prefetch"(const void* address)
    void add_to_levels "otree_add_to_levels"(
        const int32_t* level, const int32_t* row, intp_t n, const float64_t* tile, intp_t stride,
        intp_t size, const float64_t* weight, intp_t width, float64_t* gram,
    )
    void add_shared_bits "otree_add_shared_bits"(
        const uint64_t* masks, intp_t size, intp_t n_words, intp_t width, float64_t* gram
    )
    void add_rows "otree_add_rows"(
        const float64_t* matrix, intp_t n_rows, intp_t stride, const float64_t* factor,
        intp_t width, float64_t* out,
    )
    void add_powers "otree_add_powers"(
        const float64_t** rows, const float64_t* weight, intp_t n_rows, intp_t width,
        const float64_t* origin, float64_t* sums, float64_t* squares,
    )
    void apply_rule "otree_apply_rule"(const float64_t* rule, float64_t* x, intp_t n)
    void subtract "otree_subtract"(const float64_t* x, const float64_t* y, intp_t n, float64_t* out)
    void axpy "otree_axpy"(float64_t factor, const float64_t* x, intp_t n, float64_t* y)
    float64_t dot "otree_dot"(const float64_t* x, const float64_t* y, intp_t n)
    void extremes "otree_extremes"(const float64_t* x, intp_t n, float64_t* low, float64_t* high)
    void neighbours "otree_neighbours"(
        const float64_t* x, intp_t n, float64_t point, float64_t* below, float64_t* above
    )
    bint is_two_valued "otree_is_two_valued"(
        const float64_t* x, intp_t n, float64_t low, float64_t high
    )
    void sum_sides "otree_sum_sides"(
        const float64_t* x, float64_t point, const float64_t* y, intp_t n, float64_t* sums
    )
    void walsh_transform "otree_walsh_transform"(float64_t* x, intp_t n)
    bint all_finite "otree_all_finite"(const float64_t* x, intp_t n)
    void exponentiate "otree_exponentiate"(float64_t* x, intp_t n)
    void sort_run "otree_sort_run"(float64_t* keys, int32_t* index, intp_t n)
    void add_gram "otree_add_gram"(
        const float64_t* tile, intp_t n_rows, intp_t stride, intp_t size, intp_t width,
        float64_t* gram, const float64_t** wanted, intp_t n_wanted,
    )

cdef extern from "buckets.h" nogil:
    ctypedef struct Grid "otree_grid":
        float64_t low, scale
        intp_t size, n_copies

    void add_to_buckets "otree_add_to_buckets"(
        const float64_t* x, intp_t n, Grid grid, const float64_t* first, const float64_t* second,
        float64_t* pairs, float64_t* ranges,
    )
    void add_to_classes "otree_add_to_classes"(
        const float64_t* x, intp_t n, Grid grid, const int32_t* label, const float64_t* mass,
        intp_t n_classes, float64_t* cells, float64_t* ranges,
    )
    intp_t list_between "otree_list_between"(
        const float64_t* x, intp_t n, float64_t low, float64_t high, int32_t* index
    )

cdef enum:
    CACHED_NUMBERS = 65536  # a node with no more than these is in the cache already


cdef inline intp_t padded(intp_t n) noexcept nogil:
    """Round up to whole vectors."""
    return (n + LANES - 1) // LANES * LANES
