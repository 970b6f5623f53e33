"""What the booster calls in C."""

cdef extern from "boosting/loops.h" nogil:
    enum:
        COLUMNS_AT_ONCE "OTREE_COLUMNS_AT_ONCE"
        MAX_BINS "OTREE_MAX_BINS"
        BUCKETS "OTREE_BUCKETS"
        BUCKET_BITS "OTREE_BUCKET_BITS"
        UNBOUNDED "OTREE_UNBOUNDED"

    void find_bins "otree_find_bins"(
        const float64_t* values, intp_t n, const float64_t* high, int n_bins, uint8_t* out,
        intp_t stride,
    )
    void fill_histograms "otree_fill_histograms"(
        const uint8_t* bins, intp_t stride, const int32_t* rows, const int32_t* stats, intp_t n,
        int width, const int32_t* first, int n_columns, int32_t* histogram,
    )
    void accumulate "otree_accumulate"(int32_t* histogram, int n_bins, int width, int32_t* parent)
    float64_t best_cut "otree_best_cut"(
        const int32_t* cumulative, int n, int width, int n_scores, const int32_t* extra,
        const int32_t* total, float64_t l2, int* best,
    )
    void add_bins "otree_add_bins"(
        const int32_t* cumulative, int n, int width, float64_t factor, float64_t* g, float64_t* h
    )
    void add_moments "otree_add_moments"(
        const float64_t* z, const float64_t* g, const float64_t* h, int n, float64_t* sums
    )
    void look_up "otree_look_up"(
        const uint8_t* bins, intp_t stride, const int32_t* rows, intp_t n, const int32_t* slot,
        const int64_t* tables, int n_terms, int64_t* sums,
    )
    void fill_buckets "otree_fill_buckets"(
        const int64_t* sums, const int32_t* stats, intp_t n, int width, int32_t* histogram
    )
    intp_t find_sides "otree_find_sides"(
        const int64_t* sums, intp_t n, int32_t limit, uint8_t* side
    )
    intp_t list_unsure "otree_list_unsure"(const uint8_t* side, intp_t n, int32_t* position)
    void scatter "otree_scatter"(
        const uint8_t* side, const int32_t* rows, const int32_t* stats, intp_t n, int width,
        intp_t left, intp_t right, int32_t* new_rows, int32_t* new_stats,
    )

cdef extern from "boosting/atomics.h" nogil:
    long load "otree_load"(long* counter)
    void store "otree_store"(long* counter, long value)
    long increment "otree_increment"(long* counter)
    bint replace "otree_replace"(long* counter, long old, long value)
    void wait "otree_wait"(intp_t n_waits)
