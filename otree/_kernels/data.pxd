include "data/columns.pxd"
include "data/sample.pxd"
include "data/table.pxd"
