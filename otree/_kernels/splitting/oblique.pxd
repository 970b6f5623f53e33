cimport cython
from libc.stdint cimport int8_t, int32_t

from otree._kernels.common cimport Monitor, float64_t, intp_t
from otree._kernels.data cimport BlockJob, Node, Table
from otree._kernels.moments cimport FeatureStatistics, Options, Term
from otree._kernels.predict cimport Plane, Projector


@cython.final
cdef class RowReader(BlockJob):
    cdef Table table
    cdef Monitor monitor
    cdef Projector projector
    cdef intp_t n_features, n_to_gather
    cdef int32_t[::1] feature
    cdef float64_t[:, ::1] values  # by place among the features, and by row of the node
    cdef float64_t* sums  # where the pass under way writes the projection, or NULL

    cdef void clear_features(self) noexcept nogil
    cdef void add_feature(self, intp_t feature) noexcept nogil
    cdef int project(self, Node node, Plane plane, float64_t[::1] out) except -1 nogil
    cdef int gather(self, Node node) except -1 nogil
    cdef int _read(self, Node node) except -1 nogil


@cython.final
cdef class ObliqueSearch:
    cdef Options options
    cdef const float64_t[::1] scale, shift
    cdef const int8_t[::1] sign
    cdef Direction direction
    cdef FeatureStatistics statistics
    cdef Simplifier simplifier
    cdef Scanner scanner
    cdef RowReader reader
    cdef SplitRecord trial, inherited
    cdef bint is_inherited  # whether the best plane is
    # Of the best plane, and of the trial. Sums that are closer than the gap tie on paper.
    cdef float64_t[::1] projection, trial_projection
    cdef float64_t min_gap, trial_gap

    cdef void inherit(self, const Term* terms, intp_t n_terms) noexcept nogil
    cdef int search(self, Node node, SplitRecord best) except -1 nogil
    cdef int _offer_trial(self, Node node, float64_t charge, SplitRecord best) except -1 nogil
    cdef bint _take_proposal(self, Node node) noexcept nogil
    cdef bint _take_inherited(self) noexcept nogil
    cdef bint _finish_trial(self, float64_t from_mean) noexcept nogil
