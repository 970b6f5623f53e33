/* Loops that are compiled for several instruction sets, of which one is chosen at load time.
 *
 * Each runs its vector lanes over independent sums. None reorders a sum or fuses a multiplication
 * with an addition, so every CPU gives the same bits.
 */
#include "simd.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "cloned.h"

CLONED void otree_add_to_levels_loop(const int32_t *restrict level, const int32_t *restrict row,
                                     Py_ssize_t n, const double *restrict tile, Py_ssize_t stride,
                                     Py_ssize_t size, const double *restrict weight,
                                     Py_ssize_t width, double *restrict gram) {
    for (Py_ssize_t j = 0; j < size; j += OTREE_LANES)
        for (Py_ssize_t i = 0; i < n; i++) {
            const double *z = tile + row[i] * stride + j, factor = weight[row[i]];
            double *out = gram + level[i] * width + j;
#pragma omp simd
            for (int k = 0; k < OTREE_LANES; k++) out[k] += factor * z[k];
        }
}

void otree_add_to_levels(const int32_t *level, const int32_t *row, Py_ssize_t n, const double *tile,
                         Py_ssize_t stride, Py_ssize_t size, const double *weight, Py_ssize_t width,
                         double *gram) {
    otree_add_to_levels_loop(level, row, n, tile, stride, size, weight, width, gram);
}

static inline int otree_count_bits(uint64_t x) {
#if defined(__GNUC__)
    return __builtin_popcountll(x);
#else
    x -= (x >> 1) & 0x5555555555555555u;
    x = (x & 0x3333333333333333u) + ((x >> 2) & 0x3333333333333333u);
    return (int)((((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u) >> 56);
#endif
}

CLONED void otree_add_shared_bits_loop(const uint64_t *restrict masks, Py_ssize_t size,
                                       Py_ssize_t n_words, Py_ssize_t width,
                                       double *restrict gram) {
    for (Py_ssize_t i = 0; i < size; i++)
        for (Py_ssize_t j = 0; j <= i; j++) {
            const uint64_t *a = masks + i * OTREE_LANES, *b = masks + j * OTREE_LANES;
            int count = 0;
            if (n_words == OTREE_LANES)
                for (int k = 0; k < OTREE_LANES; k++) count += otree_count_bits(a[k] & b[k]);
            else
                for (int k = 0; k < n_words; k++) count += otree_count_bits(a[k] & b[k]);
            gram[i * width + j] += count;
        }
}

void otree_add_shared_bits(const uint64_t *masks, Py_ssize_t size, Py_ssize_t n_words,
                           Py_ssize_t width, double *gram) {
    otree_add_shared_bits_loop(masks, size, n_words, width, gram);
}

CLONED void otree_add_rows_loop(const double *restrict matrix, Py_ssize_t n_rows, Py_ssize_t stride,
                                const double *restrict factor, Py_ssize_t width,
                                double *restrict out) {
    for (Py_ssize_t j = 0; j < width; j += OTREE_LANES) {
        double sum[OTREE_LANES] = {0};
        for (Py_ssize_t r = 0; r < n_rows; r++) {
#pragma omp simd
            for (int k = 0; k < OTREE_LANES; k++) sum[k] += factor[r] * matrix[r * stride + j + k];
        }
#pragma omp simd
        for (int k = 0; k < OTREE_LANES; k++) out[j + k] += sum[k];
    }
}

void otree_add_rows(const double *restrict matrix, Py_ssize_t n_rows, Py_ssize_t stride,
                    const double *restrict factor, Py_ssize_t width, double *restrict out) {
    otree_add_rows_loop(matrix, n_rows, stride, factor, width, out);
}

CLONED void otree_add_powers_loop(const double *const *rows, const double *restrict weight,
                                  Py_ssize_t n_rows, Py_ssize_t width,
                                  const double *restrict origin, double *restrict sums,
                                  double *restrict squares) {
    Py_ssize_t r = 0;
    for (; r + 4 <= n_rows; r += 4) {
        const double *a = rows[r], *b = rows[r + 1], *c = rows[r + 2], *d = rows[r + 3];
        const double wa = weight[r], wb = weight[r + 1], wc = weight[r + 2], wd = weight[r + 3];
        if (r + 12 <= n_rows && width <= 128)
            for (int ahead = 8; ahead < 12; ahead++)
                for (Py_ssize_t j = 0; j < width; j += 8) otree_prefetch(rows[r + ahead] + j);
#pragma omp simd
        for (Py_ssize_t j = 0; j < width; j++) {
            double za = a[j] - origin[j], zb = b[j] - origin[j];
            double zc = c[j] - origin[j], zd = d[j] - origin[j];
            sums[j] += (wa * za + wb * zb) + (wc * zc + wd * zd);
            squares[j] += (wa * za * za + wb * zb * zb) + (wc * zc * zc + wd * zd * zd);
        }
    }
    for (; r < n_rows; r++) {
        const double *a = rows[r];
#pragma omp simd
        for (Py_ssize_t j = 0; j < width; j++) {
            double z = a[j] - origin[j];
            sums[j] += weight[r] * z;
            squares[j] += weight[r] * z * z;
        }
    }
}

void otree_add_powers(const double *const *rows, const double *weight, Py_ssize_t n_rows,
                      Py_ssize_t width, const double *origin, double *sums, double *squares) {
    otree_add_powers_loop(rows, weight, n_rows, width, origin, sums, squares);
}

CLONED void otree_apply_rule_loop(const double *restrict rule, double *restrict x, Py_ssize_t n) {
    const double fill = rule[0], low = rule[1], high = rule[2], middle = rule[3], scale = rule[4];
    for (Py_ssize_t i = 0; i < n; i++) {
        const double value = (((x[i] < low) | (x[i] > high)) ? middle : x[i]) * scale;
        x[i] = value == value ? value : fill;
    }
}

void otree_apply_rule(const double *rule, double *x, Py_ssize_t n) {
    otree_apply_rule_loop(rule, x, n);
}

CLONED void otree_subtract_loop(const double *restrict x, const double *restrict y, Py_ssize_t n,
                                double *restrict out) {
    for (Py_ssize_t i = 0; i < n; i++) out[i] = x[i] - y[i];
}

void otree_subtract(const double *restrict x, const double *restrict y, Py_ssize_t n,
                    double *restrict out) {
    otree_subtract_loop(x, y, n, out);
}

CLONED void otree_axpy_loop(double factor, const double *restrict x, Py_ssize_t n,
                            double *restrict y) {
    for (Py_ssize_t i = 0; i < n; i++) y[i] += factor * x[i];
}

void otree_axpy(double factor, const double *restrict x, Py_ssize_t n, double *restrict y) {
    otree_axpy_loop(factor, x, n, y);
}

CLONED double otree_dot_loop(const double *restrict x, const double *restrict y, Py_ssize_t n) {
    double sum[OTREE_LANES] = {0}, rest = 0;
    Py_ssize_t i = 0;
    for (; i + OTREE_LANES <= n; i += OTREE_LANES) {
#pragma omp simd
        for (int k = 0; k < OTREE_LANES; k++) sum[k] += x[i + k] * y[i + k];
    }
    for (; i < n; i++) rest += x[i] * y[i];
    return ((sum[0] + sum[4]) + (sum[2] + sum[6])) + ((sum[1] + sum[5]) + (sum[3] + sum[7])) + rest;
}

double otree_dot(const double *restrict x, const double *restrict y, Py_ssize_t n) {
    return otree_dot_loop(x, y, n);
}

CLONED void otree_extremes_loop(const double *restrict x, Py_ssize_t n, double *low, double *high) {
    double least = x[0], greatest = x[0];
#pragma omp simd reduction(min : least) reduction(max : greatest)
    for (Py_ssize_t i = 0; i < n; i++) {
        least = x[i] < least ? x[i] : least;
        greatest = x[i] > greatest ? x[i] : greatest;
    }
    *low = least;
    *high = greatest;
}

void otree_extremes(const double *restrict x, Py_ssize_t n, double *low, double *high) {
    otree_extremes_loop(x, n, low, high);
}

CLONED void otree_neighbours_loop(const double *restrict x, Py_ssize_t n, double point,
                                  double *below, double *above) {
    double greatest = -DBL_MAX, least = DBL_MAX;
#pragma omp simd reduction(min : least) reduction(max : greatest)
    for (Py_ssize_t i = 0; i < n; i++) {
        const double low = x[i] <= point ? x[i] : -DBL_MAX, high = x[i] > point ? x[i] : DBL_MAX;
        greatest = low > greatest ? low : greatest;
        least = high < least ? high : least;
    }
    *below = greatest;
    *above = least;
}

void otree_neighbours(const double *restrict x, Py_ssize_t n, double point, double *below,
                      double *above) {
    otree_neighbours_loop(x, n, point, below, above);
}

CLONED int otree_is_two_valued_loop(const double *restrict x, Py_ssize_t n, double low,
                                    double high) {
    int64_t n_others = 0;
    for (Py_ssize_t first = 0; first < n && !n_others; first += OTREE_RUN) {
        const Py_ssize_t end = first + OTREE_RUN < n ? first + OTREE_RUN : n;
        for (Py_ssize_t i = first; i < end; i++) n_others += (x[i] > low) & (x[i] < high);
    }
    return !n_others;
}

int otree_is_two_valued(const double *x, Py_ssize_t n, double low, double high) {
    return otree_is_two_valued_loop(x, n, low, high);
}

CLONED void otree_sum_sides_loop(const double *restrict x, double point, const double *restrict y,
                                 Py_ssize_t n, double *restrict sums) {
    double below[OTREE_LANES] = {0}, above[OTREE_LANES] = {0};
    Py_ssize_t i = 0;
    for (; i + OTREE_LANES <= n; i += OTREE_LANES) {
#pragma omp simd
        for (int k = 0; k < OTREE_LANES; k++) {
            const double value = y[i + k], part = x[i + k] > point ? value : 0;
            below[k] += value - part;
            above[k] += part;
        }
    }
    sums[0] = sums[1] = 0;
    for (; i < n; i++) sums[x[i] > point] += y[i];
    for (int k = 0; k < OTREE_LANES; k++) sums[0] += below[k], sums[1] += above[k];
}

void otree_sum_sides(const double *x, double point, const double *y, Py_ssize_t n, double *sums) {
    otree_sum_sides_loop(x, point, y, n, sums);
}

static inline void otree_walsh_step(double *restrict a, double *restrict b, double *restrict c,
                                    double *restrict d, Py_ssize_t n) {
    for (Py_ssize_t i = 0; i < n; i++) {
        const double p = a[i] + b[i], q = a[i] - b[i], r = c[i] + d[i], s = c[i] - d[i];
        a[i] = p + r, b[i] = q + s, c[i] = p - r, d[i] = q - s;
    }
}

CLONED void otree_walsh_transform_loop(double *x, Py_ssize_t n) {
    for (double *y = x; x + n - y >= 4; y += 4) otree_walsh_step(y, y + 1, y + 2, y + 3, 1);
    for (double *y = x; x + n - y >= 16; y += 16) otree_walsh_step(y, y + 4, y + 8, y + 12, 4);
    for (Py_ssize_t step = 16; step < n; step *= 4)
        for (double *y = x; y < x + n; y += 4 * step)
            otree_walsh_step(y, y + step, y + 2 * step, y + 3 * step, step);
}

void otree_walsh_transform(double *x, Py_ssize_t n) {
    otree_walsh_transform_loop(x, n);
}

CLONED int otree_all_finite_loop(const double *restrict x, Py_ssize_t n) {
    double zero = 0;
#pragma omp simd reduction(+ : zero)
    for (Py_ssize_t i = 0; i < n; i++) zero += x[i] - x[i];
    return zero == 0;
}

int otree_all_finite(const double *restrict x, Py_ssize_t n) {
    return otree_all_finite_loop(x, n);
}

CLONED void otree_sort_run_loop(double *restrict keys, int32_t *restrict index, Py_ssize_t n) {
    double old_keys[OTREE_RUN + OTREE_LANES];
    int32_t old_index[OTREE_RUN];
    int64_t rank[OTREE_RUN];
    uint8_t taken[OTREE_RUN] = {0};
    for (Py_ssize_t i = 0; i < n; i++) old_keys[i] = keys[i], old_index[i] = index[i];
    for (int k = 0; k < OTREE_LANES; k++) old_keys[n + k] = 0;
    for (Py_ssize_t i = 0; i < n; i += OTREE_LANES) {
        int64_t smaller[OTREE_LANES] = {0};
        for (Py_ssize_t j = 0; j < n; j++) {
#pragma omp simd
            for (int k = 0; k < OTREE_LANES; k++) smaller[k] += keys[j] < old_keys[i + k];
        }
        memcpy(rank + i, smaller, sizeof smaller);
    }
    for (Py_ssize_t i = 0; i < n; i++) {
        int64_t target = rank[i] + taken[rank[i]]++;
        keys[target] = old_keys[i];
        index[target] = old_index[i];
    }
}

void otree_sort_run(double *restrict keys, int32_t *restrict index, Py_ssize_t n) {
    otree_sort_run_loop(keys, index, n);
}

/* A Taylor series after taking out a power of two. Unlike the C library's, it is vectorised. */
CLONED void otree_exponentiate_loop(double *restrict x, Py_ssize_t n) {
#pragma omp simd
    for (Py_ssize_t i = 0; i < n; i++) {
        union { double value; uint64_t bits; } power = {x[i] * 1.4426950408889634 + 0x1.8p52};
        const double r = x[i] - (power.value - 0x1.8p52) * 0.6931471805599453;
        double sum = 1.0 / 362880;
        sum = ((sum * r + 1.0 / 40320) * r + 1.0 / 5040) * r + 1.0 / 720;
        sum = ((sum * r + 1.0 / 120) * r + 1.0 / 24) * r + 1.0 / 6;
        sum = ((sum * r + 0.5) * r + 1) * r + 1;
        power.bits = (power.bits + 1023) << 52;
        x[i] = sum * power.value;
    }
}

void otree_exponentiate(double *x, Py_ssize_t n) { otree_exponentiate_loop(x, n); }
