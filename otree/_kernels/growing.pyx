"""Growing a tree: the weights of a split, its threshold, and the loop over the nodes."""

import otree._constants as constants

cdef intp_t ROUGH_POWER_STEPS = constants.ROUGH_POWER_STEPS
cdef float64_t CONVERGED_CLIMBING = constants.CONVERGED_CLIMBING
cdef float64_t FREE_FEATURES = constants.FREE_FEATURES
cdef float64_t PLASTIC_FRACTION = constants.PLASTIC_FRACTIONS[0]
cdef float64_t IDLE_PENALTY = constants.IDLE_PENALTY

include "directions/direction.pxi"
include "directions/support.pxi"
include "splitting/threshold.pxi"
include "directions/direct.pxi"
include "directions/climbing.pxi"
include "directions/cart_lc.pxi"
include "directions/grouping.pxi"
include "directions/response.pxi"
include "directions/lda.pxi"
include "directions/smooth.pxi"
include "directions/gradient.pxi"
include "directions/hhcart.pxi"
include "directions/logistic.pxi"
include "directions/oc1.pxi"
include "directions/random_projection.pxi"
include "splitting/split.pxi"
include "splitting/groups.pxi"
include "splitting/lookahead.pxi"
include "splitting/simplifying.pxi"
include "splitting/oblique.pxi"
include "splitting/residuals.pxi"
include "splitting/subset.pxi"
include "splitting/univariate.pxi"
include "splitting/search.pxi"
include "growing/builder.pxi"
include "growing/refine.pxi"
