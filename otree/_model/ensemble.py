"""A fitted tree or forest without its estimator. Every export starts from this."""

from dataclasses import dataclass, replace

import numpy as np

from otree._kernels.monitor import Monitor
from otree._kernels.predict.router import add_leaf_values
from otree._model.schema import Encoded, Schema
from otree._model.tree import FlatTree
from otree._parallel.threads import ThreadPool, count_threads
from otree._typing import Array, Floats, Ints

_WORK_FOR_A_THREAD = 20_000  # rows times trees


@dataclass(frozen=True)
class Decision:
    """Of two classes, `positive` is predicted where its probability is at least `threshold`."""

    threshold: float
    positive: int  # a place in the classes, 0 or 1


@dataclass(frozen=True, eq=False)
class Output:
    """One of several targets."""

    name: str
    classes: Array | None  # None for numbers


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees over one schema, which predict their mean. An estimator's `_as_ensemble` makes it."""

    name: str  # of the estimator's class, for messages
    schema: Schema
    trees: tuple[FlatTree, ...]
    classes: Array | None  # None for a regressor, and for several outputs
    is_single_tree: bool  # false for a forest, even if it has one member
    n_jobs: int | None
    criterion: str  # which says what the trees' `impurity` is
    decision: Decision | None = None  # None predicts the most probable class
    outputs: tuple[Output, ...] = ()  # empty unless there are several

    @property
    def has_classes(self) -> bool:
        return (self.outputs[0] if self.outputs else self).classes is not None

    def output(self, place: int) -> "Ensemble":
        """The same splits as a model of one of the outputs."""
        trees = tuple(tree.output(place) for tree in self.trees)
        return replace(self, trees=trees, classes=self.outputs[place].classes, outputs=())

    def choose_classes(self, probabilities: Floats) -> Ints:
        """The number of the class that is predicted for each row of probabilities."""
        if self.decision is None:
            best: Ints = probabilities.argmax(axis=1)
            return best
        positive = self.decision.positive
        passes = probabilities[:, positive] >= self.decision.threshold
        return np.where(passes, positive, 1 - positive)

    def average(self, table: Encoded) -> Floats:
        """Each row adds the trees in their order, so the sum is the same for any `n_jobs`."""
        trees = self.trees
        total = np.zeros((table.n_rows, trees[0].width))
        n_parts = min(
            count_threads(self.n_jobs), 1 + table.n_rows * len(trees) // _WORK_FOR_A_THREAD
        )
        with ThreadPool(n_parts) as pool:

            def add_part(rows: Ints) -> None:
                monitor = pool.monitor()  # for all trees, since one alone may never reach a check
                for tree in trees:
                    add_predictions(tree, table, rows, total, self.has_classes, monitor)

            pool.map(add_part, np.array_split(np.arange(table.n_rows, dtype=np.int32), n_parts))
        return total / len(trees)


def add_predictions(
    tree: FlatTree, table: Encoded, rows: Ints, total: Floats, has_classes: bool, monitor: Monitor
) -> None:
    """Add one tree's probabilities or values to these rows of `total`."""
    leaf = np.empty(table.n_rows, np.int32)
    tree.router.route(table.kernel(), rows, leaf, monitor)
    if (outputs := tree.model_outputs(table, rows, leaf[rows])) is not None:
        total[rows] += outputs
    else:
        own = leaf[rows]
        values, place = tree.probability_table(own) if has_classes else (tree.value, own)
        add_leaf_values(values, place, rows, total)
