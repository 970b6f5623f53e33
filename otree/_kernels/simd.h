/* The innermost loops, compiled for several instruction sets and chosen at load time.
 *
 * Each loop runs its vector lanes over independent sums. None reorders a sum or fuses a
 * multiplication with an addition, so every CPU gives the same bits. See also gram.h.
 */
#ifndef OTREE_SIMD_H
#define OTREE_SIMD_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__has_attribute)
#if __has_attribute(target_clones)
#define OTREE_CLONED __attribute__((target_clones("avx512f", "avx2", "default"), unused)) static
#endif
#endif
#ifndef OTREE_CLONED
#define OTREE_CLONED static inline
#endif

#if defined(__GNUC__)
#define otree_prefetch(address) __builtin_prefetch(address, 0, 2)
#else
#define otree_prefetch(address) ((void)0)
#endif

#define OTREE_LANES 8
#define OTREE_RUN 64

/* Add weight * b [z b]' to gram, on and below the diagonal, for a binary vector b that has its
 * ones at the ascending places `on`. `size`, the length of z, is a multiple of OTREE_LANES. */
OTREE_CLONED void otree_add_outer(const int32_t *restrict on, Py_ssize_t n_on,
                                  const double *restrict z, Py_ssize_t size, double weight,
                                  Py_ssize_t width, double *restrict gram) {
    for (Py_ssize_t a = 0; a < n_on; a++) {
        double *out = gram + on[a] * width;
        for (Py_ssize_t j = 0; j < size; j += OTREE_LANES) {
#pragma omp simd
            for (int k = 0; k < OTREE_LANES; k++) out[j + k] += weight * z[j + k];
        }
        for (Py_ssize_t b = 0; b <= a; b++) out[on[b]] += weight;
    }
}

/* out += the sum of factor[r] * matrix[r]. `width` is a multiple of OTREE_LANES. */
OTREE_CLONED void otree_add_rows(const double *restrict matrix, Py_ssize_t n_rows,
                                 Py_ssize_t stride, const double *restrict factor,
                                 Py_ssize_t width, double *restrict out) {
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

/* The weighted sums and sums of squares of the chosen rows, measured from `origin`. */
OTREE_CLONED void otree_power_sums(const double *restrict matrix, Py_ssize_t width,
                                   const int32_t *restrict rows, const double *restrict weight,
                                   Py_ssize_t n_rows, const double *restrict origin,
                                   double *restrict sums, double *restrict squares) {
    Py_ssize_t r = 0;
    memset(sums, 0, width * sizeof(double));
    memset(squares, 0, width * sizeof(double));
    for (; r + 4 <= n_rows; r += 4) {
        const double *a = matrix + rows[r] * width, *b = matrix + rows[r + 1] * width;
        const double *c = matrix + rows[r + 2] * width, *d = matrix + rows[r + 3] * width;
        const double wa = weight[r], wb = weight[r + 1], wc = weight[r + 2], wd = weight[r + 3];
        if (r + 12 <= n_rows && width <= 128)
            for (int ahead = 8; ahead < 12; ahead++)
                for (Py_ssize_t j = 0; j < width; j += 8)
                    otree_prefetch(matrix + rows[r + ahead] * width + j);
#pragma omp simd
        for (Py_ssize_t j = 0; j < width; j++) {
            double za = a[j] - origin[j], zb = b[j] - origin[j];
            double zc = c[j] - origin[j], zd = d[j] - origin[j];
            sums[j] += (wa * za + wb * zb) + (wc * zc + wd * zd);
            squares[j] += (wa * za * za + wb * zb * zb) + (wc * zc * zc + wd * zd * zd);
        }
    }
    for (; r < n_rows; r++) {
        const double *a = matrix + rows[r] * width;
#pragma omp simd
        for (Py_ssize_t j = 0; j < width; j++) {
            double z = a[j] - origin[j];
            sums[j] += weight[r] * z;
            squares[j] += weight[r] * z * z;
        }
    }
}

/* out = x - y */
OTREE_CLONED void otree_subtract(const double *restrict x, const double *restrict y, Py_ssize_t n,
                                 double *restrict out) {
    for (Py_ssize_t i = 0; i < n; i++) out[i] = x[i] - y[i];
}

/* y += factor * x */
OTREE_CLONED void otree_axpy(double factor, const double *restrict x, Py_ssize_t n,
                             double *restrict y) {
    for (Py_ssize_t i = 0; i < n; i++) y[i] += factor * x[i];
}

OTREE_CLONED double otree_dot(const double *restrict x, const double *restrict y, Py_ssize_t n) {
    double sum[OTREE_LANES] = {0}, rest = 0;
    Py_ssize_t i = 0;
    for (; i + OTREE_LANES <= n; i += OTREE_LANES) {
#pragma omp simd
        for (int k = 0; k < OTREE_LANES; k++) sum[k] += x[i + k] * y[i + k];
    }
    for (; i < n; i++) rest += x[i] * y[i];
    return ((sum[0] + sum[4]) + (sum[2] + sum[6])) + ((sum[1] + sum[5]) + (sum[3] + sum[7])) + rest;
}

/* The least and the greatest of n > 0 values, none of them NaN. */
OTREE_CLONED void otree_extremes(const double *restrict x, Py_ssize_t n, double *low,
                                 double *high) {
    double least = x[0], greatest = x[0];
#pragma omp simd reduction(min : least) reduction(max : greatest)
    for (Py_ssize_t i = 0; i < n; i++) {
        least = x[i] < least ? x[i] : least;
        greatest = x[i] > greatest ? x[i] : greatest;
    }
    *low = least;
    *high = greatest;
}

/* The least distance of a value from a point. */
OTREE_CLONED double otree_least_distance(const double *restrict x, Py_ssize_t n, double point) {
    double least = DBL_MAX;
#pragma omp simd reduction(min : least)
    for (Py_ssize_t i = 0; i < n; i++) {
        const double distance = fabs(x[i] - point);
        least = distance < least ? distance : least;
    }
    return least;
}

/* Whether no value is infinite or NaN. */
OTREE_CLONED int otree_all_finite(const double *restrict x, Py_ssize_t n) {
    double zero = 0;
#pragma omp simd reduction(+ : zero)
    for (Py_ssize_t i = 0; i < n; i++) zero += x[i] - x[i];
    return zero == 0;
}

/* Stable sort of at most OTREE_RUN keys by counting the smaller ones, which never branches. */
OTREE_CLONED void otree_sort_run(double *restrict keys, int32_t *restrict index, Py_ssize_t n) {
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
        int64_t place = rank[i] + taken[rank[i]]++;
        keys[place] = old_keys[i];
        index[place] = old_index[i];
    }
}

#endif
