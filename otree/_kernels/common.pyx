"""What all kernels share: types, tolerances, sorting, and the link to Ctrl-C."""

include "common/basics.pxi"
include "common/monitor.pxi"
include "common/sorting.pxi"
include "common/decimals.pxi"
include "common/penalty.pxi"
