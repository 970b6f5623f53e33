"""Prediction: the way down a tree, and the models in its leaves."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int8_t, int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

import numpy as np

from otree._kernels.common cimport LEAF, TIE, Monitor, clip, exceeds, float64_t, goes_left, intp_t
from otree._kernels.data cimport Matrix, Table, row_of
from otree._kernels.simd cimport axpy, neighbours, prefetch

include "predict/projection.pxi"
include "predict/router.pxi"
include "predict/terms.pxi"
include "predict/shrinkage.pxi"
include "predict/traversal.pxi"
