"""The table, its targets, and the rows of a node."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, isinf
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from functools import partial

import numpy as np

import otree._constants as constants

from otree._kernels.common cimport Monitor, exceeds, float64_t, intp_t, mix
from otree._kernels.simd cimport all_finite, apply_rule, extremes, prefetch

include "data/columns.pxi"
include "data/sample.pxi"
include "data/summary.pxi"
include "data/table.pxi"
include "data/hashing.pxi"
