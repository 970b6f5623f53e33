cimport cython
from libc.float cimport DBL_EPSILON
from libc.stdint cimport int8_t, int32_t, uint64_t

from otree._kernels.common cimport COARSE, Monitor, PenaltyParts, Sorter, float64_t, intp_t
from otree._kernels.criteria cimport Criterion
from otree._kernels.data cimport BlockJob, Features, Node, Table

include "moments/context.pxd"
include "moments/feature_statistics.pxd"
include "moments/moments.pxd"
include "moments/cache.pxd"
include "moments/shortlist.pxd"
include "moments/pairs.pxd"
include "moments/screening.pxd"
include "moments/stepwise.pxd"
