"""A tree on a Dask table. Pruning and all counts rest on every row."""

from dataclasses import replace
from typing import Any

import numpy as np

from otree._fitting.levels.naming import name_levels
from otree._fitting.partitioned.counted import Counted
from otree._fitting.partitioned.growing import Grower, finish, grow_in_rounds, make_grower
from otree._fitting.partitioned.leaf_models import fit_leaf_models
from otree._fitting.partitioned.levels import pool_if_needed
from otree._fitting.partitioned.source import Source
from otree._model.ensemble import Ensemble
from otree._model.skeleton import Skeleton


@np.errstate(under="ignore")
def fit_partitioned_tree(source: Source, estimator: Any) -> Ensemble:
    source, pooling = pool_if_needed(source)
    totals, class_weight = source.totals(Skeleton.leaf()), getattr(estimator, "class_weight", None)
    grower = make_grower(source, estimator, class_weight, totals, pooling)
    if grower.config.has_constant_leaves:
        model = finish(source, grower, *grow_in_rounds(source, grower, totals))
    else:
        model = _recounted(source, grower, fit_leaf_models(source, grower, totals))
    return model if pooling is None else name_levels(model, pooling, None)


def _recounted(source: Source, grower: Grower, model: Ensemble) -> Ensemble:
    (tree,) = model.members
    names = "compact_constant", "terms", "limits", "distribution", "constraints"
    leaves = {name: getattr(tree, name) for name in names}
    recounted = Counted(source, grower.class_factors, tree, source.totals(tree)).tree()
    return replace(model, members=(replace(recounted, **leaves),))
