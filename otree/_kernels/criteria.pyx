"""The kernel of each loss."""

include "criteria/criterion.pxi"
include "criteria/quadratic.pxi"
include "criteria/absolute.pxi"
include "criteria/deviance.pxi"
include "criteria/entropy.pxi"
include "criteria/indicators.pxi"
include "criteria/values.pxi"
