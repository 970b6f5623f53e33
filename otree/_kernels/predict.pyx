"""Prediction: the way down a tree, and the models in its leaves."""

include "predict/projection.pxi"
include "predict/router.pxi"
include "predict/terms.pxi"
include "predict/shrinkage.pxi"
include "predict/traversal.pxi"
