cimport cython
from libc.stdint cimport int8_t, int32_t

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.moments cimport Moments


@cython.final
cdef class Simplifier:
    cdef Moments moments
    cdef const int32_t[::1] family_of
    cdef const float64_t[::1] scale, unit
    cdef const int8_t[::1] sign  # by feature
    cdef bint shortens, is_constrained, follows_target
    cdef intp_t size, n_groups
    # By term, which is a candidate that had a weight.
    cdef int32_t[::1] candidate, feature
    cdef int32_t[::1] leader  # the first term with which it shares its weight, or -1 if dropped
    cdef float64_t[::1] weight  # of the standardised candidate
    cdef float64_t[::1] factor  # from that to a weight in the user's units
    cdef float64_t[::1] user_weight, spare
    cdef float64_t[:, ::1] inverse

    cdef void take(self, const float64_t[::1] weights) noexcept nogil
    cdef bint simplify(self, intp_t response) noexcept nogil
    cdef int _orientation(self, intp_t response) noexcept nogil
    cdef bint _drop_misaligned(self, int orientation) noexcept nogil
    cdef bint _make_cheapest_change(self, float64_t variance) noexcept nogil
    cdef float64_t to_user_units(self, int digits) noexcept nogil
    cdef float64_t _covariance(self, const float64_t* a, const float64_t* b) noexcept nogil
    cdef void _invert(self) noexcept nogil
    cdef float64_t _cost(self, intp_t s, intp_t t) noexcept nogil
    cdef void _constrain(self, intp_t s, intp_t t) noexcept nogil
    cdef int _choose_shift(self) noexcept nogil
    cdef bint _round(self, int digits, int shift, float64_t divisor, float64_t most) noexcept nogil
