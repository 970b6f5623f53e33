cimport cython
from libc.stdint cimport int32_t

from otree._kernels.common cimport float64_t, intp_t
from otree._kernels.pace cimport BlockJob, Pace
from otree._kernels.sample cimport Node
from otree._kernels.table cimport Table


cdef struct Tally:
    # One sparse feature or level. All zero between surveys.
    float64_t origin  # its first stored value
    float64_t weight, mass  # of the rows that have it, in the class being read
    float64_t sum, mass_sum  # the same, times the value less the origin
    float64_t all_weight, all_sum, all_squares
    float64_t between, between_if_full
    intp_t n_rows


@cython.final
cdef class Survey(BlockJob):
    cdef Node node
    cdef Table table
    cdef Pace pace

    # The result: the features that vary in the node, and by feature, valid for those alone:
    cdef intp_t n_varying
    cdef int32_t[::1] varying
    cdef float64_t[::1] mean, variance
    cdef float64_t[::1] score  # the share of the variance that the target explains
    # By symbolic column:
    cdef int32_t[::1] n_levels  # present in the node
    cdef float64_t[::1] column_score  # Pearson's chi-squared over the weight

    cdef float64_t[:, ::1] sums, squares  # of a dense block, by class + block
    cdef Tally* tallies
    cdef int32_t[::1] touched, present

    cdef int run(self) except -1 nogil
    cdef int _survey_dense(self) except -1 nogil
    cdef int _survey_sparse(self) except -1 nogil
    cdef int _survey_levels(self) except -1 nogil
    cdef void note(
        self, intp_t feature, float64_t mean, float64_t scatter, float64_t between
    ) noexcept nogil
