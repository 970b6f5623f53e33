/* The histogram of a threshold scan. */
#ifndef OTREE_BUCKETS_H
#define OTREE_BUCKETS_H

#include <Python.h>
#include <stdint.h>

/* A value x is in bucket (x - low) * scale, which must be below `size`. Neighbouring values go to
 * separate copies of the buckets, so that equal ones do not wait for each other's sums. `n_copies`
 * is a power of two. Each array of sums needs room for all copies, and the result is in the first.
 *
 * `ranges` gets minus the least value of each bucket, and its greatest. Both are minus infinity
 * for an empty one. */
typedef struct {
    double low, scale;
    Py_ssize_t size, n_copies;
} otree_grid;

/* pairs[bucket] becomes the sums of `first` and of `second`. `ranges` may be NULL. */
void otree_add_to_buckets(const double *x, Py_ssize_t n, otree_grid grid, const double *first,
                          const double *second, double *pairs, double *ranges);

/* cells[bucket][label] becomes the sum of `mass`. */
void otree_add_to_classes(const double *x, Py_ssize_t n, otree_grid grid, const int32_t *label,
                          const double *mass, Py_ssize_t n_classes, double *cells, double *ranges);

/* List the positions of the values from `low` to `high`, and return their number. `index` needs
 * room for one more. */
Py_ssize_t otree_list_between(const double *x, Py_ssize_t n, double low, double high,
                              int32_t *index);

#endif
