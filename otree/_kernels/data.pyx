"""The table, its targets, and the rows of a node."""

include "data/columns.pxi"
include "data/sample.pxi"
include "data/summary.pxi"
include "data/table.pxi"
