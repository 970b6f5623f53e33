include "criteria/criterion.pxd"
include "criteria/quadratic.pxd"
