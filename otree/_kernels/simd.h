/* The innermost loops. simd.c and gram.c compile them once, for all the kernels. */
#ifndef OTREE_SIMD_H
#define OTREE_SIMD_H

#include <Python.h>
#include <stdint.h>

#if defined(__GNUC__)
#define otree_prefetch(address) __builtin_prefetch(address, 0, 2)
#else
#define otree_prefetch(address) ((void)0)
#endif

#define OTREE_LANES 8
#define OTREE_RUN 64

/* For each of n cells, add weight[row] * tile[row] to gram[level]. `size` entries of a row are
 * added, which is a multiple of OTREE_LANES. */
void otree_add_to_levels(const int32_t *level, const int32_t *row, Py_ssize_t n, const double *tile,
                         Py_ssize_t stride, Py_ssize_t size, const double *weight, Py_ssize_t width,
                         double *gram);

/* gram[i][j] += the number of bits that masks i and j share, for j <= i < size. A mask has
 * OTREE_LANES words, of which the first n_words are read. */
void otree_add_shared_bits(const uint64_t *masks, Py_ssize_t size, Py_ssize_t n_words,
                           Py_ssize_t width, double *gram);

/* out += the sum of factor[r] * matrix[r]. `width` is a multiple of OTREE_LANES. */
void otree_add_rows(const double *matrix, Py_ssize_t n_rows, Py_ssize_t stride,
                    const double *factor, Py_ssize_t width, double *out);

/* Add the weighted values and squares of these rows, measured from `origin`. */
void otree_add_powers(const double *const *rows, const double *weight, Py_ssize_t n_rows,
                      Py_ssize_t width, const double *origin, double *sums, double *squares);

/* Change x in place by a rule (fill, low, high, middle, scale): see _model/columns.py. */
void otree_apply_rule(const double *rule, double *x, Py_ssize_t n);

/* out = x - y */
void otree_subtract(const double *x, const double *y, Py_ssize_t n,
                    double *out);

/* y += factor * x */
void otree_axpy(double factor, const double *x, Py_ssize_t n, double *y);

double otree_dot(const double *x, const double *y, Py_ssize_t n);

/* The least and the greatest of n > 0 values, none of them NaN. */
void otree_extremes(const double *x, Py_ssize_t n, double *low, double *high);

/* The greatest value that is at most a point, and the least above it; or -DBL_MAX and DBL_MAX. */
void otree_neighbours(const double *x, Py_ssize_t n, double point, double *below, double *above);

/* Whether every value is one of these two. */
int otree_is_two_valued(const double *x, Py_ssize_t n, double low, double high);

/* The sums of y where x is at most a point, and where it is above. */
void otree_sum_sides(const double *x, double point, const double *y, Py_ssize_t n, double *sums);

/* x[m] becomes the sum of all the x[i], negated where i and m share an odd number of bits. This is
 * the Walsh-Hadamard transform, and n is a power of four. */
void otree_walsh_transform(double *x, Py_ssize_t n);

/* Whether no value is infinite or NaN. */
int otree_all_finite(const double *x, Py_ssize_t n);

/* Replace each value, which lies between -700 and 700, by its exponential to ten digits. */
void otree_exponentiate(double *x, Py_ssize_t n);

/* Stable sort of at most OTREE_RUN keys by counting the smaller ones, which never branches. */
void otree_sort_run(double *keys, int32_t *index, Py_ssize_t n);

/* gram += tile' tile, on and above the diagonal. A row of gram has `width` entries.
 *
 * The tile has `size` columns, padded with zeros to a multiple of OTREE_LANES. The cache lines in
 * `wanted` are fetched meanwhile, so that the next tile does not wait for memory. */
void otree_add_gram(const double *tile, Py_ssize_t n_rows, Py_ssize_t stride, Py_ssize_t size,
                    Py_ssize_t width, double *gram, const double *const *wanted,
                    Py_ssize_t n_wanted);

#endif
