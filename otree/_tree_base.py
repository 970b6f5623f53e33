"""What the classification tree and the regression tree share."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import Bunch

from otree._describe.leaves import Leaf, list_leaves
from otree._fitting.config import make_config
from otree._fitting.partitioned.source import open_source
from otree._fitting.partitioned.steps import fit_partitioned_tree
from otree._fitting.pruning import cost_complexity_path
from otree._fitting.steps import fit_tree, leaf_risk
from otree._fitting.training_set import TrainingSet, read_training_set
from otree._lazy import lazy_on_dask
from otree._model.tree import FlatTree
from otree._parallel.threads import ThreadPool, count_threads
from otree._parameters import check_max_features, check_verbose, draw_seed
from otree._plot.notebook import tree_as_html
from otree._targets import TreeEstimator
from otree._typing import Floats, Ints
from otree.encoder import SymbolicEncoder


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


class BaseTree(TreeEstimator, BaseEstimator):
    tree_: FlatTree

    def _grow(self, training: TrainingSet, classes: Any) -> None:
        config, seed = make_config(self, training), draw_seed(self.random_state)
        with ThreadPool(count_threads(self.n_jobs), verbose=check_verbose(self.verbose)) as pool:
            tree = fit_tree(training, config, seed, pool)
        self.tree_ = tree
        self._set_targets(classes, training.outputs)
        self._set_schema(training.table.schema)

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any, *, has_classes: bool) -> Self:
        source = open_source(X, y, sample_weight, self, has_classes=has_classes)
        self.tree_ = fit_partitioned_tree(source, self)
        self._set_targets(source.survey.classes, None)
        self._set_schema(source.survey.schema)
        return self

    def _trees(self) -> tuple[FlatTree, ...]:
        return (self.tree_,)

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
            features = tree.term_feature[tree.terms(node)].tolist()
            names = [schema.feature_names[feature] for feature in features]
            columns = sorted(set(schema.column_of[features].tolist()))
            splits.append(
                Split(
                    node,
                    tuple(map(schema.column_name, columns)),
                    dict(zip(names, tree.term_weight[tree.terms(node)].tolist(), strict=True)),
                    float(tree.threshold[node]),
                    int(tree.children_left[node]),
                    int(tree.children_right[node]),
                )
            )
        return splits

    def get_leaves(self) -> list[Leaf]:
        """Return a `Leaf` with the value or the whole model of each leaf, in preorder."""
        return list_leaves(self._as_ensemble())

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Fit a copy of this estimator, and return the steps by which `ccp_alpha` would shrink it.

        The path starts from the tree that `prune` leaves.

        Returns
        -------
        Bunch
            `ccp_alphas`, rising from 0, and the total leaf `impurities` at each. The impurity
            of a leaf with a model is what that model leaves unexplained.
        """
        full = clone(self).set_params(ccp_alpha=0.0)
        training, classes, _ = read_training_set(
            X, y, sample_weight, full, has_classes=is_classifier(full)
        )
        full._fit_prepared(training, classes)
        risk = leaf_risk(full.tree_, training, make_config(full, training), ThreadPool())
        alphas, impurities = cost_complexity_path(full.tree_, risk)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @property
    def feature_importances_(self) -> Floats:
        """Each input column's share of the fall in impurity, whatever its unit."""
        self._check_fitted()
        return self.tree_.importances(self._schema.column_of, self._schema.n_columns)

    @property
    def max_features_(self) -> int:
        """The number of input columns that a node draws."""
        self._check_fitted()
        return check_max_features(self.max_features, self.n_features_in_)

    @property
    def encoder_(self) -> SymbolicEncoder:
        """The fitted encoder whose features the splits weigh."""
        self._check_fitted()
        encoder = SymbolicEncoder(categorical_features=self.categorical_features)
        encoder._set_schema(self._schema)
        return encoder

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
