"""A fitted tree or forest without its estimator. Every export starts from this."""

from dataclasses import dataclass, replace

import numpy as np

from otree._model.ensemble import Ensemble
from otree._model.schema import Encoded, Schema
from otree._model.tree import FlatTree
from otree._parallel.threads import ThreadPool, count_threads
from otree._typing import Array, Floats, Ints

_WORK_FOR_A_THREAD = 20_000  # rows times trees


@dataclass(frozen=True)
class Decision:
    """Of two classes, `positive` is predicted where its probability is at least `threshold`."""

    threshold: float
    positive: int  # an index into the classes, 0 or 1


@dataclass(frozen=True, eq=False)
class Output:
    """One of several targets."""

    name: str
    classes: Array | None  # None for numbers


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Ensembles over one schema, which predict their mean. An estimator's `_as_model` makes it."""

    name: str  # of the estimator's class, for messages
    schema: Schema
    ensembles: tuple[Ensemble, ...]  # a forest has one for each tree
    classes: Array | None  # None for a regressor, and for several outputs
    is_forest: bool  # even if it has one tree
    n_jobs: int | None
    criterion: str  # the name of the loss that it was fitted by
    decision: Decision | None = None  # None predicts the most probable class
    outputs: tuple[Output, ...] = ()  # empty unless there are several
    class_shares: Floats | None = None  # of the rows, kept if a single tree had class weights

    @property
    def has_classes(self) -> bool:
        return (self.outputs[0] if self.outputs else self).classes is not None

    @property
    def is_single_tree(self) -> bool:
        return not self.is_forest and self.ensembles[0].is_single_tree

    @property
    def trees(self) -> tuple[FlatTree, ...]:
        """The members of all the ensembles."""
        return tuple(tree for each in self.ensembles for tree in each.members)

    def output(self, index: int) -> "FittedModel":
        """The same splits as a model of one of the outputs."""
        ensembles = tuple(Ensemble((tree.output(index),)) for tree in self.trees)
        return replace(self, ensembles=ensembles, classes=self.outputs[index].classes, outputs=())

    def choose_classes(self, probabilities: Floats) -> Ints:
        """The index of the class that is predicted for each row of probabilities."""
        if self.decision is None:
            best: Ints = probabilities.argmax(axis=1)
            return best
        positive = self.decision.positive
        passes = probabilities[:, positive] >= self.decision.threshold
        return np.where(passes, positive, 1 - positive)

    def predict(self, table: Encoded) -> Floats:
        """Each row adds the ensembles in their order, so the sum is the same for any `n_jobs`."""
        trees = self.trees
        total = np.zeros((table.n_rows, trees[0].width))
        n_parts = min(
            count_threads(self.n_jobs), 1 + table.n_rows * len(trees) // _WORK_FOR_A_THREAD
        )
        with ThreadPool(n_parts) as pool:

            def add_part(rows: Ints) -> None:
                monitor = pool.monitor()  # for all trees, since one alone may never reach a check
                for ensemble in self.ensembles:
                    ensemble.add_predictions(table, rows, total, monitor)

            pool.map(add_part, np.array_split(np.arange(table.n_rows, dtype=np.int32), n_parts))
        return total / len(self.ensembles)
