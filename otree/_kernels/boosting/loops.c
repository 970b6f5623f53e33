/* Most sums here are of integers. The others have a fixed order, so CPUs give the same bits. */
#include "loops.h"

#include <string.h>

#include "cloned.h"

#define AHEAD 24 /* rows whose bins are on their way from memory */

#if defined(__GNUC__)
#define FETCH(address) __builtin_prefetch(address)
typedef int32_t four __attribute__((vector_size(16), aligned(4), may_alias));
#define ADD_FOUR(to, from) (*(four *)(to) += *(const four *)(from))
#else
#define FETCH(address) ((void)0)
#define ADD_FOUR(to, from) for (int lane = 0; lane < 4; lane++) (to)[lane] += (from)[lane]
#endif

/* Calls `body` with the usual widths as constants, so that its loops over a bin are unrolled. */
#define BY_WIDTH(body, ...)                        \
    (width == 4    ? body(4, __VA_ARGS__)          \
     : width == 8  ? body(8, __VA_ARGS__)          \
     : width == 16 ? body(16, __VA_ARGS__)         \
                   : body(width, __VA_ARGS__))

INLINED void add(int width, int32_t *restrict to, const int32_t *restrict from) {
    if (width == 8 || width == 16) {
#pragma omp simd
        for (int k = 0; k < width; k++) to[k] += from[k];
    } else
        for (int k = 0; k < width; k += 4) ADD_FOUR(to + k, from + k);
}

void otree_find_bins(const double *restrict values, Py_ssize_t n, const double *restrict high,
                     int n_bins, uint8_t *restrict out, Py_ssize_t stride) {
    for (Py_ssize_t i = 0; i < n; i += 8) { /* eight searches overlap */
        double x[8];
        int found[8] = {0};
        for (int k = 0; k < 8; k++) x[k] = values[i + k < n ? i + k : i];
        for (int size = n_bins; size > 1; size -= size / 2)
            for (int k = 0; k < 8; k++)
                found[k] += (size / 2) & -(high[found[k] + size / 2 - 1] < x[k]);
        for (int k = 0; k < 8 && i + k < n; k++) out[(i + k) * stride] = (uint8_t)found[k];
    }
}

INLINED void fill(int width, const uint8_t *restrict bins, Py_ssize_t stride,
                  const int32_t *restrict rows, const int32_t *restrict stats, Py_ssize_t n,
                  const int32_t *restrict first, int n_columns, int32_t *restrict histogram) {
    int32_t *column[OTREE_COLUMNS_AT_ONCE];
    for (int j = 0; j < n_columns; j++) column[j] = histogram + (Py_ssize_t)first[j] * width;
    for (Py_ssize_t i = 0; i < n; i++) {
        const uint8_t *row = bins + rows[i] * stride;
        const int32_t *own = stats + i * width;
        int32_t held[16];
        if (width <= 16) own = memcpy(held, own, width * sizeof(int32_t));
        if (i + AHEAD < n) FETCH(bins + rows[i + AHEAD] * stride);
        for (int j = 0; j < n_columns; j++) add(width, column[j] + (size_t)row[j] * width, own);
    }
}

CLONED void fill_loop(const uint8_t *bins, Py_ssize_t stride, const int32_t *rows,
                      const int32_t *stats, Py_ssize_t n, int width, const int32_t *first,
                      int n_columns, int32_t *histogram) {
    if (width == 4 && n_columns == OTREE_COLUMNS_AT_ONCE)
        fill(4, bins, stride, rows, stats, n, first, OTREE_COLUMNS_AT_ONCE, histogram);
    else
        BY_WIDTH(fill, bins, stride, rows, stats, n, first, n_columns, histogram);
}

void otree_fill_histograms(const uint8_t *bins, Py_ssize_t stride, const int32_t *rows,
                           const int32_t *stats, Py_ssize_t n, int width, const int32_t *first,
                           int n_columns, int32_t *histogram) {
    fill_loop(bins, stride, rows, stats, n, width, first, n_columns, histogram);
}

INLINED void accumulate(int width, int32_t *restrict histogram, int n_bins) {
    int32_t sum[32] = {0};
#if defined(__GNUC__)
#pragma GCC unroll 4
#endif
    for (int bin = 0; bin < n_bins; bin++, histogram += width) {
        add(width, sum, histogram);
        for (int k = 0; k < width; k += 4) memcpy(histogram + k, sum + k, 4 * sizeof(int32_t));
    }
}

CLONED void accumulate_loop(int32_t *restrict histogram, int n_bins, int width,
                            int32_t *restrict parent) {
    BY_WIDTH(accumulate, histogram, n_bins);
    if (parent) {
#pragma omp simd
        for (int i = 0; i < n_bins * width; i++) parent[i] -= histogram[i];
    }
}

void otree_accumulate(int32_t *histogram, int n_bins, int width, int32_t *parent) {
    accumulate_loop(histogram, n_bins, width, parent);
}

INLINED double newton_score(double g, double h, double total_g, double total_h, double l2) {
    const double other_g = total_g - g, left = h + l2, right = total_h - h + l2;
    return (g * g * right + other_g * other_g * left) / (left * right);
}

CLONED double best_cut_loop(const int32_t *restrict cumulative, int n, int width, int n_scores,
                            const int32_t *restrict extra, const int32_t *restrict total, double l2,
                            int *restrict best) {
    double score[OTREE_MAX_BINS], most = 0;
    int32_t g[OTREE_MAX_BINS], h[OTREE_MAX_BINS];
    for (int k = 2; k < 2 + 2 * n_scores; k += 2) {
        const double more_g = extra[k], more_h = extra[k + 1];
        const double all_g = total[k], all_h = total[k + 1];
        if (width == 4) {
#pragma omp simd
            for (int i = 0; i < n; i++) g[i] = cumulative[4 * i + 2], h[i] = cumulative[4 * i + 3];
        } else
            for (int i = 0; i < n; i++)
                g[i] = cumulative[width * i + k], h[i] = cumulative[width * i + k + 1];
        if (k == 2) memset(score, 0, n * sizeof(double));
#pragma omp simd
        for (int i = 0; i < n; i++)
            score[i] += newton_score(g[i] + more_g, h[i] + more_h, all_g, all_h, l2);
    }
#pragma omp simd reduction(max : most)
    for (int i = 0; i < n; i++) most = score[i] > most ? score[i] : most;
    int first = n - 1;
#pragma omp simd reduction(min : first)
    for (int i = 0; i < n; i++) {
        const int own = score[i] == most ? i : n;
        first = own < first ? own : first;
    }
    *best = first;
    return most;
}

double otree_best_cut(const int32_t *cumulative, int n, int width, int n_scores,
                      const int32_t *extra, const int32_t *total, double l2, int *best) {
    return best_cut_loop(cumulative, n, width, n_scores, extra, total, l2, best);
}

INLINED void add_bins(int width, const int32_t *restrict cumulative, int n, double factor,
                      double *restrict g, double *restrict h) {
    g[0] += factor * cumulative[0], h[0] += factor * factor * cumulative[1];
#pragma omp simd
    for (int i = 1; i < n; i++) {
        const int32_t *own = cumulative + i * width;
        g[i] += factor * (own[0] - own[-width]);
        h[i] += factor * factor * (own[1] - own[1 - width]);
    }
}

CLONED void add_bins_loop(const int32_t *cumulative, int n, int width, double factor, double *g,
                          double *h) {
    if (width == 4)
        add_bins(4, cumulative, n, factor, g, h);
    else
        add_bins(width, cumulative, n, factor, g, h);
}

void otree_add_bins(const int32_t *cumulative, int n, int width, double factor, double *g,
                    double *h) {
    add_bins_loop(cumulative, n, width, factor, g, h);
}

CLONED void add_moments_loop(const double *restrict z, const double *restrict g,
                             const double *restrict h, int n, double *restrict sums) {
    double lanes[5][8] = {{0}};
    for (int i = 0; i < n; i += 8, z += 8, g += 8, h += 8) {
#pragma omp simd
        for (int k = 0; k < 8; k++) {
            lanes[0][k] += h[k], lanes[1][k] += h[k] * z[k], lanes[2][k] += h[k] * z[k] * z[k];
            lanes[3][k] += g[k], lanes[4][k] += g[k] * z[k];
        }
    }
    for (int j = 0; j < 5; j++) {
        const double *x = lanes[j];
        sums[j] = ((x[0] + x[1]) + (x[2] + x[3])) + ((x[4] + x[5]) + (x[6] + x[7]));
    }
}

void otree_add_moments(const double *z, const double *g, const double *h, int n, double *sums) {
    add_moments_loop(z, g, h, n, sums);
}

INLINED void look_up(int n_terms, const uint8_t *restrict bins, Py_ssize_t stride,
                     const int32_t *restrict rows, Py_ssize_t n, const int32_t *restrict slot,
                     const int64_t *restrict tables, int64_t *restrict sums) {
    for (Py_ssize_t i = 0; i < n; i++) {
        const uint8_t *row = bins + rows[i] * stride;
        int64_t sum = 0;
        if (i + AHEAD < n) FETCH(bins + rows[i + AHEAD] * stride + slot[0]);
        for (int t = 0; t < n_terms; t++) sum += tables[t * OTREE_MAX_BINS + row[slot[t]]];
        sums[i] = sum;
    }
}

void otree_look_up(const uint8_t *bins, Py_ssize_t stride, const int32_t *rows, Py_ssize_t n,
                   const int32_t *slot, const int64_t *tables, int n_terms, int64_t *sums) {
#define TERMS(count) look_up(count, bins, stride, rows, n, slot, tables, sums); break
    switch (n_terms) {
        case 0: memset(sums, 0, n * sizeof(int64_t)); break;
        case 1: TERMS(1);
        case 2: TERMS(2);
        case 3: TERMS(3);
        case 4: TERMS(4);
        case 5: TERMS(5);
        case 6: TERMS(6);
        default: TERMS(n_terms);
    }
}

INLINED void fill_buckets(int width, const int64_t *restrict sums, const int32_t *restrict stats,
                          Py_ssize_t n, int32_t *restrict histogram) {
    int32_t bucket[256];
    for (Py_ssize_t first = 0; first < n; first += 256) {
        const int size = n - first < 256 ? (int)(n - first) : 256;
#pragma omp simd
        for (int i = 0; i < size; i++) {
            int32_t own = (int32_t)(sums[first + i] >> (32 + OTREE_BUCKET_BITS));
            own += OTREE_BUCKETS / 2;
            own = own < 0 ? 0 : own;
            bucket[i] = (own < OTREE_BUCKETS ? own : OTREE_BUCKETS - 1) * width;
        }
        for (int i = 0; i < size; i++)
            add(width, histogram + bucket[i], stats + (first + i) * width);
    }
}

CLONED void fill_buckets_loop(const int64_t *sums, const int32_t *stats, Py_ssize_t n, int width,
                              int32_t *histogram) {
    BY_WIDTH(fill_buckets, sums, stats, n, histogram);
}

void otree_fill_buckets(const int64_t *sums, const int32_t *stats, Py_ssize_t n, int width,
                        int32_t *histogram) {
    fill_buckets_loop(sums, stats, n, width, histogram);
}

CLONED Py_ssize_t find_sides_loop(const int64_t *restrict sums, Py_ssize_t n, int32_t limit,
                                  uint8_t *restrict side) {
    int32_t n_below = 0;
#pragma omp simd reduction(+ : n_below)
    for (Py_ssize_t i = 0; i < n; i++) {
        const int32_t gap = (int32_t)(sums[i] >> 32) - limit;
        const int32_t error = (int32_t)(sums[i] & INT32_MAX);
        const int is_unsure = ((gap < 0 ? -gap : gap) <= error) | (error >= OTREE_UNBOUNDED);
        side[i] = (uint8_t)((gap < 0) + 2 * is_unsure);
        n_below += gap < 0;
    }
    return n_below;
}

Py_ssize_t otree_find_sides(const int64_t *sums, Py_ssize_t n, int32_t limit, uint8_t *side) {
    return find_sides_loop(sums, n, limit, side);
}

Py_ssize_t otree_list_unsure(const uint8_t *side, Py_ssize_t n, int32_t *position) {
    Py_ssize_t found = 0, i = 0;
#if defined(__GNUC__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    for (; i + 64 <= n; i += 64) { /* the product gathers one bit of each of eight bytes */
        uint64_t bits = 0, word;
        for (int k = 0; k < 64; k += 8) {
            memcpy(&word, side + i + k, 8);
            bits |= (word >> 1 & 0x0101010101010101u) * 0x0102040810204080u >> 56 << k;
        }
        for (; bits; bits &= bits - 1) position[found++] = (int32_t)i + __builtin_ctzll(bits);
    }
#endif
    for (; i < n; i++) position[found] = (int32_t)i, found += side[i] >> 1;
    return found;
}

INLINED void scatter(int width, const uint8_t *restrict side, const int32_t *restrict rows,
                     const int32_t *restrict stats, Py_ssize_t n, Py_ssize_t left, Py_ssize_t right,
                     int32_t *restrict new_rows, int32_t *restrict new_stats) {
    for (Py_ssize_t i = 0; i < n; i++) {
        const Py_ssize_t is_left = side[i], to = right + ((left - right) & -is_left);
        new_rows[to] = rows[i];
        for (int k = 0; k < width; k += 4)
            memcpy(new_stats + to * width + k, stats + i * width + k, 4 * sizeof(int32_t));
        left += is_left, right += 1 - is_left;
    }
}

void otree_scatter(const uint8_t *side, const int32_t *rows, const int32_t *stats, Py_ssize_t n,
                   int width, Py_ssize_t left, Py_ssize_t right, int32_t *new_rows,
                   int32_t *new_stats) {
    if (width == 0)
        scatter(0, side, rows, stats, n, left, right, new_rows, new_stats);
    else
        BY_WIDTH(scatter, side, rows, stats, n, left, right, new_rows, new_stats);
}
