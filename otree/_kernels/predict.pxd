include "predict/projection.pxd"
include "predict/router.pxd"
include "predict/terms.pxd"
