"""The terms of a leaf model: candidates from histograms, derivatives and selection."""

include "scorecard/bins.pxi"
include "scorecard/design.pxi"
include "scorecard/candidates.pxi"
include "scorecard/interactions.pxi"
include "scorecard/sweep.pxi"
