include "scorecard/bins.pxd"
include "scorecard/design.pxd"
