"""The steps of a fit, in their order."""

from otree._fitting import pruning
from otree._fitting.growing import grow
from otree._fitting.problem import Problem
from otree._fitting.recipe import Recipe
from otree._fitting.tally import tally
from otree._flat_tree import FlatTree
from otree._threads import Crew


def fit_tree(problem: Problem, recipe: Recipe, seed: int, crew: Crew) -> FlatTree:
    grown = grow(problem, recipe, seed, crew)
    keeps_split = grown.skeleton.is_split
    if recipe.prune == "pessimistic":
        keeps_split = pruning.pessimistic(grown, recipe.prune_confidence, problem.n_classes > 0)
    tree = tally(grown.skeleton.subtree(keeps_split)[0], problem, recipe.criterion, crew)
    if recipe.ccp_alpha:
        skeleton = tree.subtree(pruning.alphas(tree) > recipe.ccp_alpha)[0]
        tree = tally(skeleton, problem, recipe.criterion, crew)
    return tree
