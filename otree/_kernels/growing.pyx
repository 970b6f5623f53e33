"""Growing a tree: the weights of a split, its threshold, and the loop over the nodes."""

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.limits cimport INT_MAX, INT_MIN
from libc.math cimport (
    INFINITY, NAN, copysign, exp, expm1, fabs, ilogb, isfinite, isnan, log, log1p, sqrt,
)
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcmp, memcpy, memset

import numpy as np

import otree._constants as constants

from otree._kernels.common cimport (
    ALIGNED, BACKWARD, COARSE, KEEP_ALL, LEAF, ROUNDING, TIE, UPHILL, Monitor, Sorter, between,
    clip, decimal_exponent, effective_class, exceeds, float64_t, goes_left, intp_t, mix,
    split_penalty, times_ten_to, to_digits, uniform, unit_interval,
)
from otree._kernels.criteria cimport Criterion, SoftCost, unsplit_purity, xlogx
from otree._kernels.data cimport BlockJob, Features, Node, Sample, Table, Targets, block_start
from otree._kernels.moments cimport (
    Context, FeatureStatistics, MomentCache, Moments, Options, Screening, Shortlist, SplitTerm,
    Stepwise, falling_key,
)
from otree._kernels.predict cimport Plane, Projector, partition
from otree._kernels.simd cimport (
    CACHED_NUMBERS, Grid, add_rows, add_to_buckets, add_to_classes, all_finite, axpy, dot, extremes,
    is_two_valued, list_between, neighbours, padded, sum_sides, walsh_transform,
)

from otree._kernels.common import aligned
from otree._kernels.criteria import AbsoluteError

# These serve several files. Any other constant is read in the file that uses it.
cdef intp_t POWER_STEPS = constants.POWER_STEPS
cdef float64_t CONVERGED = constants.CONVERGED
cdef float64_t FREE_FEATURES = constants.FREE_FEATURES
cdef float64_t PLASTIC_FRACTION = constants.PLASTIC_FRACTIONS[0]
cdef float64_t IDLE_COST = constants.IDLE_COST
cdef float64_t IDLE_PENALTY = constants.IDLE_PENALTY
cdef float64_t LOPSIDED = constants.LOPSIDED
cdef float64_t NATS_FOR_A_TERM = constants.NATS_FOR_A_TERM

# A base class comes before its subclasses.
include "growing/directions/direction.pxi"
include "growing/directions/support.pxi"
include "growing/directions/direct.pxi"
include "growing/directions/climbing.pxi"
include "growing/directions/cart_lc.pxi"
include "growing/directions/grouping.pxi"
include "growing/directions/response.pxi"
include "growing/directions/lda.pxi"
include "growing/directions/smooth.pxi"
include "growing/directions/gradient.pxi"
include "growing/directions/hhcart.pxi"
include "growing/directions/logistic.pxi"
include "growing/directions/oc1.pxi"
include "growing/directions/random_projection.pxi"

include "growing/splitting/threshold.pxi"
include "growing/splitting/split.pxi"
include "growing/splitting/far_rows.pxi"
include "growing/splitting/groups.pxi"
include "growing/splitting/lookahead.pxi"
include "growing/splitting/simplifying.pxi"
include "growing/splitting/oblique.pxi"
include "growing/splitting/residuals.pxi"
include "growing/splitting/subset.pxi"
include "growing/splitting/univariate.pxi"
include "growing/splitting/search.pxi"

include "growing/builder.pxi"
include "growing/refine.pxi"
