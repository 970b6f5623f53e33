"""What all kernels share: types, tolerances, sorting, and the link to Ctrl-C."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, floor, log10, pow, rint, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod
from libc.string cimport memcpy

import numpy as np

import otree._constants as constants

from otree._kernels.simd cimport RUN, sort_run

include "common/basics.pxi"
include "common/monitor.pxi"
include "common/sorting.pxi"
include "common/decimals.pxi"
include "common/penalty.pxi"
