"""The steps of every fit, in their order: grow, prune, refine, `ccp_alpha`, shrink, constrain.

Each kind of leaf and of table has a `Grown`, which supplies the statistics that the steps need.
The guard against mistyped targets comes before them, once for all the trees of a forest.
The levels of a many-level column are pooled before them, and named again after them.
"""

from functools import partial

import numpy as np

from otree._fitting import holdout, pruning
from otree._fitting.config import FitConfig
from otree._fitting.constant import ConstantTree
from otree._fitting.grown import Grown
from otree._fitting.levels.naming import name_levels
from otree._fitting.levels.pooling import needs_pooling, pool_levels
from otree._fitting.monotone import constrain_leaves, without_idle_splits
from otree._fitting.outputs import ClassOutputsTree, NumericOutputsTree
from otree._fitting.scorecard.assembling import Measure
from otree._fitting.scorecard.tree import ScorecardTree
from otree._fitting.shrinkage import shrink, smooth
from otree._fitting.training_set import TrainingSet
from otree._model.ensemble import Ensemble
from otree._model.tree import FlatTree
from otree._parallel.threads import ThreadPool
from otree._typing import Floats, Ints, Mask


@np.errstate(under="ignore")
def fit_tree(
    training: TrainingSet,
    config: FitConfig,
    seed: int,
    pool: ThreadPool,
    measure: Measure | None = None,
) -> Ensemble:
    """`measure` lets a scorecard's weights rest on more rows, of which `training` is a sample."""
    if not needs_pooling(config):
        return complete(*_grow(training, config, seed, pool, measure))
    pooled, pooling, codes = pool_levels(training)
    model = complete(*_grow(pooled, pooling.config(config), seed, pool, measure))
    return name_levels(model, pooling, (pooled, codes) if config.is_in_forest else None)


@np.errstate(under="ignore")
def pruning_path(
    training: TrainingSet, config: FitConfig, seed: int, pool: ThreadPool
) -> tuple[Floats, Floats]:
    """The values of `ccp_alpha` at which the tree would shrink, and its impurity at each."""
    if needs_pooling(config):
        training, pooling, _ = pool_levels(training)
        config = pooling.config(config)
    grown, keeps_split = _grow(training, config, seed, pool, None)
    tree, _ = _prune_and_refine(grown, keeps_split)
    return pruning.cost_complexity_path(tree, grown.leaf_risk(tree))


@np.errstate(under="ignore")
def complete(grown: Grown, keeps_split: Mask | None = None) -> Ensemble:
    """The steps after growing. `keeps_split` is given if held-out rows have pruned the tree."""
    config = grown.config
    tree, nodes = _prune_and_refine(grown, keeps_split)
    if config.ccp_alpha:
        alphas = pruning.alphas(tree, grown.leaf_risk(tree))
        skeleton, kept = tree.subtree(alphas > config.ccp_alpha)
        nodes = None if nodes is None else nodes[kept]
        tree = grown.finish(skeleton, nodes)
    if config.has_constant_leaves:
        tree = (shrink if config.shrinks else smooth)(tree, grown, nodes)
    if config.has_constant_leaves and config.sign.any():
        tree = without_idle_splits(constrain_leaves(tree, config))
    return Ensemble((tree,), grown.link)


def _grow(
    training: TrainingSet, config: FitConfig, seed: int, pool: ThreadPool, measure: Measure | None
) -> tuple[Grown, Mask | None]:
    grow: holdout.Grow
    if not config.has_constant_leaves:
        grow = partial(ScorecardTree, training, config, seed, pool, measure)
    elif training.outputs is None:
        grow = partial(ConstantTree, training, config, seed, pool)
    else:
        kind = ClassOutputsTree if config.loss.has_classes else NumericOutputsTree
        grow = partial(kind, training, config, seed, pool)
    if config.holds_rows_out:
        return holdout.prune(training, config, grow, seed)
    return grow(training), None


def _prune_and_refine(grown: Grown, keeps_split: Mask | None) -> tuple[FlatTree, Ints | None]:
    """Also returns the number that each node has in the grown tree, unless refinement moved it."""
    if keeps_split is None:
        keeps_split = pruning.worthwhile_splits(grown) & grown.allowed_splits()
    skeleton, nodes = grown.skeleton.subtree(keeps_split)
    tree = grown.finish(skeleton, nodes)
    return (grown.refine(tree), None) if grown.config.refine else (tree, nodes)
