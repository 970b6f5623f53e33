cimport cython
from libc.stdint cimport int32_t, uint64_t

include "common/basics.pxd"
include "common/monitor.pxd"
include "common/sorting.pxd"
include "common/decimals.pxd"
include "common/penalty.pxd"
