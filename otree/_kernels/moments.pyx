"""From the rows of a node to its candidate features and their moments."""

cimport cython
from libc.math cimport INFINITY, copysign, expm1, fabs, log, sqrt
from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

import numpy as np

import otree._constants as constants

from otree._kernels.common cimport (
    AVOIDED, BACKWARD, FORWARD, KEEP_ALL, ROUNDING, TIE, Monitor, Sorter, exceeds, float64_t,
    intp_t, mix, unit_interval,
)
from otree._kernels.criteria cimport Criterion
from otree._kernels.data cimport (
    BlockJob, Features, Matrix, Node, Table, block_start, count_blocks, row_of,
)
from otree._kernels.simd cimport (
    CACHED_NUMBERS, LANES, add_gram, add_powers, add_rows, add_shared_bits, add_to_levels, axpy,
    dot, padded, subtract,
)

from otree._kernels.common import aligned

include "moments/context.pxi"
include "moments/feature_statistics.pxi"
include "moments/moments.pxi"
include "moments/cache.pxi"
include "moments/shortlist.pxi"
include "moments/pairs.pxi"
include "moments/screening.pxi"
include "moments/stepwise.pxi"
