/* The innermost loops of the booster. `rows[i]` has the `width` statistics at `stats + i * width`,
 * and a histogram has as many for each bin. `width` is a multiple of 4, up to 32. */
#ifndef OTREE_BOOSTING_LOOPS_H
#define OTREE_BOOSTING_LOOPS_H

#include <Python.h>
#include <stdint.h>

#define OTREE_COLUMNS_AT_ONCE 8
#define OTREE_MAX_BINS 256
#define OTREE_BUCKETS 64
#define OTREE_BUCKET_BITS 12
/* A sum whose error bound is this large says nothing about its row's side. */
#define OTREE_UNBOUNDED (1 << 26)

/* For each of n values, the first of the `n_bins` upper limits that it does not exceed. */
void otree_find_bins(const double *values, Py_ssize_t n, const double *high, int n_bins,
                     uint8_t *out, Py_ssize_t stride);

/* Add the rows to the histograms of neighbouring columns. Column j begins at bin `first[j]`. */
void otree_fill_histograms(const uint8_t *bins, Py_ssize_t stride, const int32_t *rows,
                           const int32_t *stats, Py_ssize_t n, int width, const int32_t *first,
                           int n_columns, int32_t *histogram);

/* Add to each bin those before it. Then subtract the result from `parent`, unless that is NULL. */
void otree_accumulate(int32_t *histogram, int n_bins, int width, int32_t *parent);

/* The greatest Newton score of n > 0 cuts, and the first cut that has it. The left side of cut i
 * has `cumulative[i] + extra`, and the right side the rest of `total`. */
double otree_best_cut(const int32_t *cumulative, int n, int width, int n_scores,
                      const int32_t *extra, const int32_t *total, double l2, int *best);

/* Add each of n bins' own gradient times `factor` to g, and its Hessian times the square to h.
 * `cumulative` points at the first gradient. */
void otree_add_bins(const int32_t *cumulative, int n, int width, double factor, double *g,
                    double *h);

/* The five sums of h, h z, h z z, g and g z. n is a multiple of 8. */
void otree_add_moments(const double *z, const double *g, const double *h, int n, double *sums);

/* sums[i] = the sum over the terms t of tables[t][the bin of rows[i] in the column slot[t]] */
void otree_look_up(const uint8_t *bins, Py_ssize_t stride, const int32_t *rows, Py_ssize_t n,
                   const int32_t *slot, const int64_t *tables, int n_terms, int64_t *sums);

/* Add each row to the bucket that the upper half of its sum falls in. */
void otree_fill_buckets(const int64_t *sums, const int32_t *stats, Py_ssize_t n, int width,
                        int32_t *histogram);

/* side[i] is 1 if the upper half of sums[i] is below the limit, and otherwise 0. It has 2 more if
 * the error bound in the lower half leaves that in doubt. Returns how many are below. */
Py_ssize_t otree_find_sides(const int64_t *sums, Py_ssize_t n, int32_t limit, uint8_t *side);

/* Write the positions whose side is in doubt, and return their number. It may write one more. */
Py_ssize_t otree_list_unsure(const uint8_t *side, Py_ssize_t n, int32_t *position);

/* Copy the rows of side 1 to the positions from `left` on, and the others to those from `right`.
 * A `width` of 0 moves no statistics. */
void otree_scatter(const uint8_t *side, const int32_t *rows, const int32_t *stats, Py_ssize_t n,
                   int width, Py_ssize_t left, Py_ssize_t right, int32_t *new_rows,
                   int32_t *new_stats);

#endif
