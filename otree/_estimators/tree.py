"""What the classification tree and the regression tree share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Bunch

from otree._describe.leaves import Leaf, list_leaves
from otree._estimators.lazy import lazy_on_dask
from otree._estimators.targets import TreeEstimator
from otree._fitting.config import FitConfig, make_config
from otree._fitting.driver import fit_tree, pruning_path
from otree._fitting.guards import guard_targets
from otree._fitting.overruling import warn_of_overruling
from otree._fitting.partitioned.overruling import warn_of_overruling_in_sample
from otree._fitting.partitioned.source import open_source
from otree._fitting.partitioned.tree import fit_partitioned_tree
from otree._fitting.signing.finishing import finish_card
from otree._fitting.signing.tally import OverRows
from otree._fitting.training_set import TrainingSet, read_training_set
from otree._input.frames import is_dask
from otree._input.outputs import Outputs
from otree._io.layout import FITTED_WITH
from otree._model.ensemble import Ensemble
from otree._model.schema import Schema
from otree._model.skeleton import Skeleton
from otree._model.tree import FlatTree
from otree._parallel.threads import ThreadPool, count_threads
from otree._parameters import check_max_features, check_verbose, draw_seed
from otree._plot.notebook import tree_as_html
from otree._typing import Array, Floats, Ints

Result = TypeVar("Result")


@dataclass(frozen=True)
class Split:
    """One internal node. A row goes left if the sum of weight * feature is at most `threshold`.

    Attributes
    ----------
    node, left, right : int
        The numbers of the node and of its children, as in `apply` and `decision_path`.
    columns : tuple of str
        The input columns that the split reads.
    weights : dict
        The weight of each encoded feature by its name, in the order in which they are added.
    threshold : float
    """

    node: int
    columns: tuple[str, ...]
    weights: dict[str, float]
    threshold: float
    left: int
    right: int


def _fit_and_finish(
    keeps_evidence: bool, training: TrainingSet, config: FitConfig, seed: int, pool: ThreadPool
) -> tuple[Ensemble, OverRows]:
    model = fit_tree(training, config, seed, pool)
    finished = finish_card(model, config, training.over_rows, keeps_evidence=keeps_evidence)
    return finished, training.over_rows


class BaseTree(TreeEstimator, BaseEstimator):
    _ensemble: Ensemble

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        if not is_dask(X):
            return self._fit_prepared(*self._read(X, y, sample_weight), keeps_evidence=True)
        source = open_source(X, y, sample_weight, self, has_classes=is_classifier(self))
        ensemble, over_rows = fit_partitioned_tree(source, self), source.over_rows(self)
        ensemble = finish_card(ensemble, source.config, over_rows, keeps_evidence=True)
        self._set_fitted(ensemble, source.survey.schema, source.survey.classes, None)
        warn_of_overruling_in_sample(self, source, ensemble.predict)
        if getattr(self, "class_weight", None) is not None:
            self._keep_class_shares(source.totals(Skeleton.leaf()).weight)
        self._keep_scores(over_rows, source.survey.totals.n_rows)
        return self

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[TrainingSet, Any]:
        training, classes, is_used = read_training_set(
            X, y, sample_weight, self, has_classes=is_classifier(self)
        )
        return guard_targets(training, self, is_used), classes

    def _run(self, job: Callable[..., Result], training: TrainingSet, classes: Any) -> Result:
        training = training.with_class_weight(getattr(self, "class_weight", None), classes)
        config, seed = make_config(self, training), draw_seed(self.random_state)
        with ThreadPool(count_threads(self.n_jobs), verbose=check_verbose(self.verbose)) as pool:
            return job(training, config, seed, pool)

    def _fit_prepared(
        self, training: TrainingSet, classes: Any, *, keeps_evidence: bool = False
    ) -> Self:
        """Fit on a table that has been read already, as a multilabel wrapper does for all."""
        ensemble, over_rows = self._run(partial(_fit_and_finish, keeps_evidence), training, classes)
        self._set_fitted(ensemble, training.table.schema, classes, training.outputs)
        warn_of_overruling(self, training, classes, ensemble.predict)
        if getattr(self, "class_weight", None) is not None and training.outputs is None:
            self._keep_class_shares(np.bincount(training.y, training.weights.weight, len(classes)))
        if keeps_evidence:
            self._keep_scores(over_rows, len(training.y))
        return self

    def _keep_class_shares(self, totals: Array) -> None:
        """The nodes hold only weighted classes. With these, printouts can give the rows' rates."""
        self._class_shares = totals / totals.sum()

    def _set_fitted(
        self, ensemble: Ensemble, schema: Schema, classes: Any, outputs: Outputs | None
    ) -> Self:
        self._ensemble = ensemble
        self.__dict__.pop("_class_shares", None)
        self._fitted_with = {
            name: getattr(self, name) for name in FITTED_WITH if hasattr(self, name)
        }
        self._set_targets(classes, outputs)
        self._set_schema(schema)
        return self

    def _tree_estimators(self) -> list[Any]:
        return [self]

    @property
    def tree_(self) -> FlatTree:
        """The flat arrays of the tree, whose layout is private."""
        self._check_fitted()
        return self._ensemble.members[0]

    @lazy_on_dask
    def apply(self, X: Any) -> Ints:
        """Return the number of the leaf that each row reaches."""
        return self._leaves(X).astype(np.intp)

    def _leaves(self, X: Any) -> Ints:
        table = self._encode(X)
        return self.tree_.apply(table, self.n_jobs)

    def decision_path(self, X: Any) -> Any:
        """Return a CSR matrix with a row for each row of X, which marks the nodes on its path."""
        leaves = self._leaves(X)
        return self.tree_.paths(leaves)

    def get_depth(self) -> int:
        """Return the greatest number of splits between the root and a leaf."""
        self._check_fitted()
        return int(self.tree_.depth.max())

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._check_fitted()
        return (self.tree_.node_count + 1) // 2

    def get_splits(self) -> list[Split]:
        """Return a `Split` for each internal node, in preorder.

        The weights apply to the features that ``encoder_.transform`` makes.
        """
        self._check_fitted()
        tree, schema = self.tree_, self._schema
        splits = []
        for node in np.flatnonzero(tree.is_split).tolist():
            features = tree.term_feature[tree.split_terms(node)].tolist()
            names = [schema.feature_names[feature] for feature in features]
            columns = sorted(set(schema.column_of[features].tolist()))
            splits.append(
                Split(
                    node,
                    tuple(map(schema.column_name, columns)),
                    dict(
                        zip(names, tree.term_weight[tree.split_terms(node)].tolist(), strict=True)
                    ),
                    float(tree.threshold[node]),
                    int(tree.children_left[node]),
                    int(tree.children_right[node]),
                )
            )
        return splits

    def get_leaves(self) -> list[Leaf]:
        """Return a `Leaf` with the value or the whole model of each leaf, in preorder."""
        return list_leaves(self._as_model())

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the steps by which `ccp_alpha` would shrink a tree on these rows.

        The path starts from the tree that `prune` and `refine` leave. The estimator is not fitted.

        Returns
        -------
        Bunch
            `ccp_alphas`, rising from 0, and the total leaf `impurities` at each. The impurity
            of a leaf with a model is what that model leaves unexplained.
        """
        alphas, impurities = self._run(pruning_path, *self._read(X, y, sample_weight))
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @property
    def feature_importances_(self) -> Floats:
        """Each input column's share of the fall in impurity, whatever its unit."""
        self._check_fitted()
        return self._ensemble.importances(self._schema.column_of, self._schema.n_columns)

    @property
    def max_features_(self) -> int:
        """The number of input columns that a node draws."""
        self._check_fitted()
        return check_max_features(self._fitted_with["max_features"], self.n_features_in_)

    def _shows_rules(self) -> bool:
        return "_schema" in vars(self) and get_config()["display"] == "diagram"

    @property
    def _repr_html_(self) -> Any:
        """A notebook shows the rules of a fitted tree, in place of scikit-learn's diagram."""
        return partial(tree_as_html, self) if self._shows_rules() else super()._repr_html_

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if self._shows_rules():
            return {"text/plain": repr(self), "text/html": self._repr_html_()}
        return super()._repr_mimebundle_(**options)
