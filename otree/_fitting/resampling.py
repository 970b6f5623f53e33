"""The rows that each tree of a forest is grown on."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from otree._fitting.levels.pooling import many_level_columns
from otree._fitting.training_set import TrainingSet
from otree._input.limits import MAX_ROWS, check_size
from otree._model.tree import FlatTree
from otree._parameters import check_choice, check_real, check_whole
from otree._typing import Array, Floats, Ints

_of_thread = threading.local()


def _random_state(seed: int) -> np.random.RandomState:
    """Making a new one takes as long as drawing 20,000 rows, so each thread reuses its own."""
    if not hasattr(_of_thread, "random"):
        _of_thread.random = np.random.RandomState()
    random: np.random.RandomState = _of_thread.random
    random.seed(seed)
    return random


@dataclass(frozen=True, eq=False)
class Resampling:
    """How each tree's rows are drawn. The tree's seed fixes them."""

    n_draws: int | None  # None for all rows, once each
    chance: Floats  # by row, in proportion to its class weight, and 1 on average
    balanced_classes: Any  # if not None, these get equal weight in each resample
    copy_of: Ints | None = None  # by row, the first of its copies, which is drawn for them all
    count: Floats | None = None  # if weights are counts, each of the rows counted may be drawn

    @cached_property
    def _candidates(self) -> tuple[Ints, Floats | None]:
        """The rows that have a chance, and those chances unless they are equal."""
        rows = np.flatnonzero(self.chance)
        chance = self.chance[rows]
        return rows, None if chance.min() == chance.max() else chance / chance.sum()

    def _draw(self, seed: int) -> Ints:
        rows, chance = self._candidates
        if self.n_draws is None:
            return rows
        if chance is None:
            return rows[_random_state(seed).randint(len(rows), size=self.n_draws, dtype=np.int64)]
        return _random_state(seed).choice(rows, self.n_draws, p=chance)

    def times(self, seed: int) -> Array:
        """How often each row is drawn, or what share of its count."""
        if self.count is not None and self.n_draws is not None:
            chance = self.chance * self.count
            drawn = _random_state(seed).multinomial(self.n_draws, chance / chance.sum())
            return drawn / np.where(chance > 0, self.count, np.inf)
        times = np.bincount(self._draw(seed), minlength=len(self.chance))
        return times if self.copy_of is None else times[self.copy_of]

    def rows(self, seed: int) -> Ints:
        """Each as often as it is drawn. A row with a count comes at most once."""
        if self.count is not None:
            return np.flatnonzero(self.times(seed)).astype(np.int32)
        if self.copy_of is not None:
            return np.arange(len(self.chance), dtype=np.int32).repeat(self.times(seed))
        return self._draw(seed).astype(np.int32)

    def resample(self, training: TrainingSet, seed: int) -> TrainingSet:
        weights = training.weights.repeated(self.times(seed).astype(float))
        if self.chance.max() > 1:  # the draws that a class weight adds are no further evidence
            chance = self.chance if self.copy_of is None else self.chance[self.copy_of]
            weights = replace(weights, evidence=weights.evidence / chance.clip(1))
        drawn = replace(training, weights=weights)
        if self.balanced_classes is None:
            return drawn
        return drawn.with_class_weight("balanced", self.balanced_classes)

    def explains(self, tree: FlatTree, seed: int, training: TrainingSet) -> bool:
        """Whether the totals in a fitted tree's leaves are those of the rows its seed draws."""
        weights, leaf = self.resample(training, seed).weights, tree.apply(training.table.raw)
        totals = [
            tree.add_up(np.bincount(leaf, of_row, tree.node_count))
            for of_row in (weights.weight, weights.n_rows * (weights.weight > 0))
        ]
        # Rows reach other leaves than in the fit if other rows' targets pooled their levels.
        nodes = slice(1 if many_level_columns(training.table.schema).any() else None)
        found = np.array([tree.weighted_n_node_samples, tree.n_node_samples])[:, nodes]
        return np.allclose(np.array(totals)[:, nodes], found, rtol=1e-9, atol=0)


def plan_resampling(
    forest: Any, training: TrainingSet, classes: Any
) -> tuple[TrainingSet, Resampling]:
    """Read a forest's parameters. Class weights go into the chances, or else into the rows."""
    check_choice("bootstrap", forest.bootstrap, (True, False))
    class_weight, balanced = getattr(forest, "class_weight", None), None
    if isinstance(class_weight, str):
        check_choice("class_weight", class_weight, ("balanced", "balanced_subsample"))
        if class_weight == "balanced_subsample":
            class_weight, balanced = None, classes
    weighted, size = training.with_class_weight(class_weight, classes), forest.max_samples
    rows, chance = weighted.rows, np.zeros(len(training.y))
    chance[rows] = 1
    if not forest.bootstrap:
        if size is not None or forest.oob_score:
            raise ValueError("max_samples and oob_score need bootstrap=True.")
        return weighted, Resampling(None, chance, balanced)
    copy_of, count = None, training.weights.count if training.weights.count.max() > 1 else None
    if (key := training.weights.key) is not None and training.weights.shown is not None:
        _, first, observation = np.unique(key, return_index=True, return_inverse=True)
        copy_of = first[observation]
        chance *= copy_of == np.arange(len(key))
        rows = np.flatnonzero(chance)
    if class_weight is not None:
        chance[rows] = training.class_factors(class_weight, classes)[rows]
        chance /= np.average(chance[rows], weights=None if count is None else count[rows])
    n_rows = len(rows) if count is None else max(min(round(count[rows].sum()), MAX_ROWS), 1)
    if isinstance(size, float | np.floating):
        size = max(round(check_real("max_samples", size, 0, above_low=True) * n_rows), 1)
    n_draws = check_whole("max_samples", size, 1, if_none=n_rows)
    check_size("draws in max_samples", n_draws, MAX_ROWS, "Draw fewer rows.")
    return training, Resampling(n_draws, chance, balanced, copy_of, count)
