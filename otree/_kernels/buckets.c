/* Scattered sums are limited by their stores, so two numbers share each. */
#include "buckets.h"

#include <math.h>
#include <string.h>

#include "cloned.h"

#define OTREE_BATCH 128

#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>

INLINED void otree_add_pair(double *pair, double a, double b) {
    _mm_storeu_pd(pair, _mm_add_pd(_mm_loadu_pd(pair), _mm_set_pd(b, a)));
}

INLINED void otree_widen(double *range, double x) {
    const __m128d both = _mm_xor_pd(_mm_set1_pd(x), _mm_set_pd(0.0, -0.0));
    _mm_storeu_pd(range, _mm_max_pd(both, _mm_loadu_pd(range)));
}
#else
INLINED void otree_add_pair(double *pair, double a, double b) { pair[0] += a, pair[1] += b; }

INLINED void otree_widen(double *range, double x) {
    range[0] = -x > range[0] ? -x : range[0];
    range[1] = x > range[1] ? x : range[1];
}
#endif

/* The buckets of up to OTREE_BATCH values, with their copies. */
INLINED int otree_locate(const double *restrict x, Py_ssize_t n, otree_grid grid,
                         int32_t *restrict bucket) {
    const int size = n < OTREE_BATCH ? (int)n : OTREE_BATCH;
    const int32_t last = (int32_t)grid.n_copies - 1, step = (int32_t)grid.size;
    for (int i = 0; i < size; i++)
        bucket[i] = (int32_t)((x[i] - grid.low) * grid.scale) + (i & last) * step;
    return size;
}

INLINED void otree_clear(otree_grid grid, Py_ssize_t width, double *sums, double *ranges) {
    memset(sums, 0, grid.n_copies * grid.size * width * sizeof(double));
    for (Py_ssize_t i = 0; ranges && i < 2 * grid.n_copies * grid.size; i++) ranges[i] = -INFINITY;
}

INLINED void otree_join(otree_grid grid, Py_ssize_t width, double *sums, double *ranges) {
    for (Py_ssize_t copy = 1; copy < grid.n_copies; copy++) {
        for (Py_ssize_t i = 0; i < grid.size * width; i++)
            sums[i] += sums[copy * grid.size * width + i];
        for (Py_ssize_t i = 0; ranges && i < 2 * grid.size; i++) {
            const double other = ranges[2 * copy * grid.size + i];
            ranges[i] = other > ranges[i] ? other : ranges[i];
        }
    }
}

CLONED void otree_add_to_buckets_loop(const double *x, Py_ssize_t n, otree_grid grid,
                                      const double *first, const double *second, double *pairs,
                                      double *ranges) {
    int32_t bucket[OTREE_BATCH];
    otree_clear(grid, 2, pairs, ranges);
    for (Py_ssize_t at = 0; at < n; at += OTREE_BATCH) {
        const int size = otree_locate(x + at, n - at, grid, bucket);
        for (int i = 0; i < size; i++) {
            const Py_ssize_t b = 2 * (Py_ssize_t)bucket[i];
            otree_add_pair(pairs + b, first[at + i], second[at + i]);
            if (ranges) otree_widen(ranges + b, x[at + i]);
        }
    }
    otree_join(grid, 2, pairs, ranges);
}

void otree_add_to_buckets(const double *x, Py_ssize_t n, otree_grid grid, const double *first,
                          const double *second, double *pairs, double *ranges) {
    otree_add_to_buckets_loop(x, n, grid, first, second, pairs, ranges);
}

CLONED void otree_add_to_classes_loop(const double *x, Py_ssize_t n, otree_grid grid,
                                      const int32_t *label, const double *mass,
                                      Py_ssize_t n_classes, double *cells, double *ranges) {
    int32_t bucket[OTREE_BATCH];
    otree_clear(grid, n_classes, cells, ranges);
    for (Py_ssize_t at = 0; at < n; at += OTREE_BATCH) {
        const int size = otree_locate(x + at, n - at, grid, bucket);
        for (int i = 0; i < size; i++) {
            const Py_ssize_t b = bucket[i];
            cells[b * n_classes + label[at + i]] += mass[at + i];
            otree_widen(ranges + 2 * b, x[at + i]);
        }
    }
    otree_join(grid, n_classes, cells, ranges);
}

void otree_add_to_classes(const double *x, Py_ssize_t n, otree_grid grid, const int32_t *label,
                          const double *mass, Py_ssize_t n_classes, double *cells, double *ranges) {
    otree_add_to_classes_loop(x, n, grid, label, mass, n_classes, cells, ranges);
}

CLONED Py_ssize_t otree_list_between_loop(const double *restrict x, Py_ssize_t n, double low,
                                          double high, int32_t *restrict index) {
    Py_ssize_t i = 0, n_listed = 0;
#if defined(__SSE2__) && defined(__GNUC__)
    /* Few are listed, so they are first marked in a word. */
    for (const __m128d least = _mm_set1_pd(low), most = _mm_set1_pd(high); i + 64 <= n; i += 64) {
        uint64_t marks = 0;
#pragma GCC unroll 32
        for (int k = 0; k < 64; k += 2) {
            const __m128d two = _mm_loadu_pd(x + i + k);
            const __m128d is_in = _mm_and_pd(_mm_cmpge_pd(two, least), _mm_cmple_pd(two, most));
            marks |= (uint64_t)_mm_movemask_pd(is_in) << k;
        }
        for (; marks; marks &= marks - 1) index[n_listed++] = (int32_t)i + __builtin_ctzll(marks);
    }
#endif
    for (; i < n; i++) {
        index[n_listed] = (int32_t)i;
        n_listed += (x[i] >= low) & (x[i] <= high);
    }
    return n_listed;
}

Py_ssize_t otree_list_between(const double *x, Py_ssize_t n, double low, double high,
                              int32_t *index) {
    return otree_list_between_loop(x, n, low, high, index);
}
