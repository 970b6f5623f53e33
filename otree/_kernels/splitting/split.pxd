cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.data cimport Table
from otree._kernels.predict cimport Plane


@cython.final
cdef class SplitRecord:
    cdef Plane plane  # points into the two arrays below
    cdef int32_t[::1] feature
    cdef float64_t[::1] weight
    cdef float64_t gain
    cdef float64_t merit  # the gain less a charge for the freedom that was used to find it

    cdef void clear(self) noexcept nogil
    cdef bint is_found(self) noexcept nogil
    cdef intp_t count_terms(self) noexcept nogil
    cdef void append(self, intp_t feature, float64_t weight) noexcept nogil
    cdef void take(self, Plane plane, float64_t gain, float64_t merit) noexcept nogil
    cdef void take_feature(
        self, intp_t feature, float64_t threshold, float64_t gain, float64_t merit
    ) noexcept nogil
    cdef bint is_sum(self, Table table) noexcept nogil
    cdef bint to_subset(self, Table table) noexcept nogil
