"""From the rows of a node to its candidate features and their moments."""

include "moments/context.pxi"
include "moments/feature_statistics.pxi"
include "moments/moments.pxi"
include "moments/cache.pxi"
include "moments/shortlist.pxi"
include "moments/screening.pxi"
include "moments/stepwise.pxi"
