"""Stepwise selection on a quadratic loss, by the sweep operator (Goodnight, 1979)."""

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, uint8_t

import numpy as np

from otree._kernels.common cimport TIE, Monitor, exceeds, float64_t, intp_t
from otree._kernels.simd cimport axpy

cdef enum:
    OUT = 0
    IN = 1
    BARRED = 2  # it has left or was refused, and may not come back


def select(
    hessian, target, const float64_t[::1] penalty, const int8_t[::1] sign,
    const int32_t[::1] column, intp_t n_known, intp_t max_terms, intp_t max_columns,
    const float64_t[:, ::1] variance, const uint8_t[::1] is_exempt, Monitor monitor,
):
    """Lower w'Hw / 2 - target'w plus the penalty of each weight that is not zero. Return w.

    The first `n_known` terms start inside. A term of no penalty stays. A weight keeps to its `sign`
    unless that is zero. At most `max_terms` are inside, on at most `max_columns` columns, where a
    column of -1 is none. `variance` is None, or the covariance of the gradient in the unit of H.
    A term whose score varies more than H says must then gain that much more to enter, unless it
    `is_exempt`.
    """
    cdef intp_t n = penalty.shape[0], j, n_inside = 0, n_columns = 0
    cdef float64_t[:, ::1] matrix = np.column_stack([hessian, target])
    cdef const float64_t[::1] diagonal = np.diagonal(hessian).copy()
    cdef int8_t[::1] state = np.zeros(n, np.int8)
    with nogil:
        for j in range(n_known):
            if matrix[j, j] > TIE * diagonal[j]:
                n_inside += 1
                n_columns += is_alone(j, column, state)
                state[j] = IN
                sweep(matrix, j, 1)
                monitor.tick(n * n // 4)
        while True:
            j = worst_inside(matrix, penalty, sign, state)
            if j >= 0:
                n_inside -= 1
                n_columns -= is_alone(j, column, state)
                state[j] = BARRED
                sweep(matrix, j, -1)
            elif n_inside < max_terms:
                j = best_outside(
                    matrix, diagonal, penalty, sign, column, state, n_columns >= max_columns
                )
                if j >= 0 and variance is not None and not is_exempt[j] and exceeds(
                    2 * penalty[j] * score_variance(matrix, variance, state, j),
                    matrix[j, n] * matrix[j, n],
                ):
                    state[j] = BARRED
                elif j >= 0:
                    n_inside += 1
                    n_columns += is_alone(j, column, state)
                    state[j] = IN
                    sweep(matrix, j, 1)
            if j < 0:
                break
            monitor.tick(n * n // 4)
    return np.where(np.asarray(state) == IN, np.asarray(matrix)[:, n], 0.0)


cdef float64_t score_variance(
    const float64_t[:, ::1] matrix, const float64_t[:, ::1] variance, const int8_t[::1] state,
    intp_t j,
) noexcept nogil:
    """Of the part of term j that the terms inside leave. Its row has its regression on them."""
    cdef intp_t a, b, n = state.shape[0]
    cdef float64_t total = variance[j, j], product
    for a in range(n):
        if state[a] == IN:
            product = -2 * variance[j, a]
            for b in range(n):
                if state[b] == IN:
                    product += variance[a, b] * matrix[j, b]
            total += matrix[j, a] * product
    return total


cdef bint is_alone(intp_t j, const int32_t[::1] column, const int8_t[::1] state) noexcept nogil:
    """Whether the term has a column, which no other term inside has."""
    cdef intp_t i
    for i in range(column.shape[0]):
        if i != j and state[i] == IN and column[i] == column[j]:
            return False
    return column[j] >= 0


cdef intp_t worst_inside(
    const float64_t[:, ::1] matrix, const float64_t[::1] penalty, const int8_t[::1] sign,
    const int8_t[::1] state,
) noexcept nogil:
    """A term of the wrong sign, or else the one that earns the least of its penalty, or -1."""
    cdef intp_t j, worst = -1, n = penalty.shape[0]
    cdef float64_t earned, least = 1
    for j in range(n):
        if state[j] == IN:
            if matrix[j, n] * sign[j] < 0:
                return j
            earned = INFINITY
            if penalty[j] > 0:
                earned = matrix[j, n] / -matrix[j, j] * matrix[j, n] / 2 / penalty[j]
            if exceeds(least, earned):
                worst, least = j, earned
    return worst


cdef intp_t best_outside(
    const float64_t[:, ::1] matrix, const float64_t[::1] diagonal, const float64_t[::1] penalty,
    const int8_t[::1] sign, const int32_t[::1] column, const int8_t[::1] state, bint is_full,
) noexcept nogil:
    cdef intp_t j, best = -1, n = penalty.shape[0]
    cdef float64_t merit, most = 0
    for j in range(n):
        if state[j] == OUT and matrix[j, j] > TIE * diagonal[j] and matrix[j, n] * sign[j] >= 0:
            merit = matrix[j, n] / matrix[j, j] * matrix[j, n] / 2 - penalty[j]
            if exceeds(merit, most) and not (is_full and is_alone(j, column, state)):
                best, most = j, merit
    return best


cdef void sweep(float64_t[:, ::1] matrix, intp_t k, float64_t way) noexcept nogil:
    """Bring term k in (way 1) or out (-1). The last column has the weights of those inside."""
    cdef intp_t i, width = matrix.shape[1]
    cdef float64_t inverse = 1 / matrix[k, k], factor
    for i in range(matrix.shape[0]):
        if i != k:
            factor = matrix[i, k] * inverse
            if factor != 0:
                axpy(-factor, &matrix[k, 0], width, &matrix[i, 0])
            matrix[i, k] = way * factor
    for i in range(width):
        matrix[k, i] *= way * inverse
    matrix[k, k] = -inverse
