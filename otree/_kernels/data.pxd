cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from otree._kernels.common cimport Monitor, float64_t, intp_t

include "data/columns.pxd"
include "data/sample.pxd"
include "data/table.pxd"
