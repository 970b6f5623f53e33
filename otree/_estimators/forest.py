"""What the two forests share: growing in parallel, out-of-bag scores, and their trees' answers."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import r2_score

import otree._constants as constants
from otree._estimators.lazy import lazy_on_dask
from otree._estimators.targets import TreeEstimator, as_probabilities, most_probable
from otree._estimators.tree import BaseTree
from otree._fitting.config import FitConfig, make_config
from otree._fitting.driver import fit_tree
from otree._fitting.guards import guard_targets
from otree._fitting.overruling import warn_of_overruling
from otree._fitting.partitioned.forests import fit_partitioned_members
from otree._fitting.partitioned.overruling import warn_of_overruling_in_sample
from otree._fitting.partitioned.source import open_source
from otree._fitting.resampling import Resampling, plan_resampling
from otree._fitting.training_set import TrainingSet, read_training_set
from otree._input.frames import is_dask
from otree._input.outputs import Outputs
from otree._input.warn import warn
from otree._kernels.common import Monitor
from otree._loss.losses import find_loss
from otree._model.ensemble import Ensemble
from otree._model.schema import Schema
from otree._parallel.tasks import map_shared
from otree._parallel.threads import ThreadPool
from otree._parallel.turns import Turns
from otree._parameters import check_choice, check_verbose, check_whole, draw_seed
from otree._typing import Array, Floats, Ints

_ROWS_FOR_TURNS = 12_000  # with more, NumPy's calls are long enough to gain from threads
_Shared = tuple[TrainingSet, Resampling, BaseTree | FitConfig, Turns | None]


def _fit_member(shared: _Shared, seed: int) -> Ensemble:
    """A tree stands in for its config where that depends on the weight that is drawn."""
    training, resampling, config, turns = shared
    with nullcontext() if turns is None else turns.take():
        drawn = resampling.resample(training, seed)
        if not isinstance(config, FitConfig):
            config = make_config(config, drawn, drawn_from=training)
        member = fit_tree(drawn, config, seed, ThreadPool())
        # Its table of probabilities is cached now, or each predicting thread would work it out.
        member.members[0].constants(np.zeros(1, np.int32))
    return member


def _fit_on_sample(forest: "BaseForest", classes: Any, sample: TrainingSet, seed: int) -> Ensemble:
    training, resampling = plan_resampling(forest, sample, classes)
    return _fit_member((training, resampling, forest._template(None), None), seed)


def _seeds(seed: int, n_trees: int) -> list[int]:
    """A tree's seed depends on its position alone, so a warm start equals a single fit."""
    seeds: list[int] = np.random.SeedSequence(seed).generate_state(n_trees).tolist()
    return seeds


def _describe_draws(resampling: Resampling, is_used: Array) -> dict[str, Any]:
    """As plain data, by the user's rows. Equal chances are not written out."""
    draws: dict[str, Any] = {"n_rows": len(is_used), "n_draws": resampling.n_draws}
    for name in ("chance", "count"):
        if (values := getattr(resampling, name)) is not None:
            draws[name] = np.zeros(len(is_used))
            draws[name][is_used] = values
    if resampling.copy_of is not None:
        draws["copy_of"] = np.arange(len(is_used))
        draws["copy_of"][is_used] = np.flatnonzero(is_used)[resampling.copy_of]
    return draws if np.ptp(draws["chance"]) else draws | {"chance": None}


def _given_targets(training: TrainingSet, classes: Any) -> Array:
    """In the form that `predict` gives."""
    if (outputs := training.outputs) is None:
        return classes[training.y] if training.n_classes else training.y  # type: ignore[no-any-return]
    if classes is None:
        return outputs.matrix.T  # type: ignore[no-any-return]
    return most_probable(as_probabilities(outputs.matrix.toarray(), classes), classes)


class BaseForest(TreeEstimator, BaseEstimator):
    _tree_type: type[BaseTree]
    estimators_: list[Any]

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        has_classes = is_classifier(self)
        if is_dask(X):
            return self._fit_partitions(X, y, sample_weight, has_classes=has_classes)
        members = list(getattr(self, "estimators_", [])) if self.warm_start else []
        training, classes, is_used = read_training_set(
            X,
            y,
            sample_weight,
            self,
            has_classes=has_classes,
            schema=self._schema if members else None,
        )
        self._grow(training, classes, is_used, members)
        given = getattr(self, "class_weight", None)
        weighted = training.with_class_weight(
            "balanced" if isinstance(given, str) else given, classes
        )
        self._keep_scores(weighted.over_rows, len(training.y), self.n_jobs)

    def _fit_partitions(self, X: Any, y: Any, sample_weight: Any, *, has_classes: bool) -> None:
        n_trees = check_whole("n_estimators", self.n_estimators, 1)
        source = open_source(X, y, sample_weight, self, has_classes=has_classes)
        seeds, classes = _seeds(source.seed, n_trees), source.survey.classes
        fit = partial(_fit_on_sample, clone(self), classes)
        trees = fit_partitioned_members(source, self, self._template(None), fit, seeds)
        members = self._members(trees, seeds, source.survey.schema, classes, None)
        self._set_fitted(members, source.survey.schema, classes, None, {"_draws": None})
        warn_of_overruling_in_sample(self, source, self._as_model().predict_without_offset)
        self._keep_scores(source.over_rows(self), source.survey.totals.n_rows)

    def _fit_prepared(self, training: TrainingSet, classes: Any) -> Self:
        """Fit on a table that has been read already, as a multilabel wrapper does for all."""
        self._grow(training, classes, np.ones(len(training.y), bool), [])
        return self

    def _grow(
        self, training: TrainingSet, classes: Any, is_used: Array, members: list[Any]
    ) -> None:
        """Add trees to `members`. `is_used` marks the user's rows that the training set has."""
        n_trees = check_whole("n_estimators", self.n_estimators, 1)
        check_choice("warm_start", self.warm_start, (False, True))
        progress = "Growing trees" if check_verbose(self.verbose) else None
        if n_trees < len(members):
            raise ValueError(
                f"n_estimators={n_trees} must be at least the {len(members)} trees that "
                "warm_start keeps."
            )
        if members and not self._has_targets(training, classes):
            raise ValueError(
                "With warm_start, y must have the same classes and outputs as in the first fit."
            )
        if members and n_trees == len(members):
            warn("warm_start fits no new trees unless n_estimators is raised.")
        if not callable(self.oob_score):
            check_choice("oob_score", self.oob_score, (False, True))
        unweighted, n_kept = training, len(members)
        training, resampling = plan_resampling(self, training, classes)
        if self.oob_score and not all(
            resampling.explains(each.tree_, each.random_state, training) for each in members
        ):
            raise ValueError(
                "With warm_start, oob_score needs the rows, row order, weights, bootstrap and "
                "max_samples of the earlier fits, to tell which rows the kept trees drew."
            )
        template = self._template(training.outputs)
        config = make_config(template, training, drawn_from=training)
        schema, guarded = training.table.schema, guard_targets(training, template, is_used)

        draws = _describe_draws(resampling, is_used)
        earlier = vars(self).get("_draws") if members else draws
        if not (earlier and all(np.array_equal(draws[key], earlier.get(key, ())) for key in draws)):
            draws = {}

        new_seeds = _seeds(draw_seed(self.random_state), n_trees)[len(members) :]
        is_quick = len(training.y) < _ROWS_FOR_TURNS and config.has_constant_leaves
        by_weight = config.options["min_weight_leaf"] or config.options["min_gain"]
        turns = Turns() if is_quick and not config.refine else None
        shared: _Shared = guarded, resampling, template if by_weight else config, turns
        trees = map_shared(_fit_member, shared, new_seeds, n_jobs=self.n_jobs, progress=progress)
        members += self._members(list(trees), new_seeds, schema, classes, training.outputs)
        if getattr(self, "class_weight", None) is not None and training.outputs is None:
            totals = np.bincount(unweighted.y, unweighted.weights.weight, len(classes))
            for member in members[n_kept:]:
                member._keep_class_shares(totals)

        more = {"_draws": draws or None}
        if self.oob_score:
            more |= self._out_of_bag(members, training, resampling, classes, is_used)
        self._set_fitted(members, schema, classes, training.outputs, more)
        warn_of_overruling(self, guarded, classes, lambda table: self._as_model().predict(table))

    def _members(
        self,
        trees: list[Ensemble],
        seeds: list[int],
        schema: Schema,
        classes: Any,
        outputs: Outputs | None,
    ) -> list[Any]:
        options = self._template(outputs).get_params(deep=False)
        members = (self._tree_type(**options | {"random_state": seed}) for seed in seeds)
        return [
            member._set_fitted(tree, schema, classes, outputs)
            for member, tree in zip(members, trees, strict=True)
        ]

    def _set_fitted(
        self, members: list[Any], schema: Schema, classes: Any, outputs: Outputs | None, more: Any
    ) -> None:
        for estimator in (*members, self):
            estimator._set_targets(classes, outputs)
            estimator._set_schema(schema)
        for name in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(more, estimators_=members)

    def _has_targets(self, training: TrainingSet, classes: Any) -> bool:
        """Whether these are of the kind that the forest was fitted on."""
        if (outputs := training.outputs) is None:
            return self.n_outputs_ == 1 and np.array_equal(classes, getattr(self, "classes_", []))
        return (
            self.n_outputs_ == outputs.size
            and list(getattr(self, "output_names_", [])) == (outputs.names or [])
            and all(map(np.array_equal, classes or [], getattr(self, "classes_", [])))
        )

    def _template(self, outputs: Outputs | None) -> BaseTree:
        """A tree with the parameters of the members, and no seed."""
        own = self.get_params(deep=False).keys() - {"class_weight", "n_jobs", "verbose"}
        names = own & self._tree_type().get_params().keys()
        options = {name: getattr(self, name) for name in names} | {"random_state": None}
        if self.splitter != "axis" and isinstance(self.splitter_params, Mapping | None):
            usual = constants.F_TO_ENTER_IN_A_FOREST
            if outputs is not None:
                usual = constants.F_TO_ENTER_FOR_A_FOREST_OF_OUTPUTS
            options["splitter_params"] = {"f_to_enter": usual, **(self.splitter_params or {})}
        return self._tree_type(**options)

    def _out_of_bag(
        self,
        members: list[Any],
        training: TrainingSet,
        resampling: Resampling,
        classes: Any,
        is_used: Array,
    ) -> dict[str, Any]:
        has_classes = training.has_classes
        total, n_votes = (
            np.zeros((len(training.y), members[0].tree_.width)),
            np.zeros(len(training.y)),
        )
        takes_part = training.weights.evidence > 0
        for member in members:
            is_out = takes_part & (resampling.times(member.random_state) == 0)
            rows = np.flatnonzero(is_out).astype(np.int32)
            member._ensemble.add_predictions(training.table.raw, rows, total, Monitor())
            n_votes += is_out
        is_seen = n_votes > 0
        if not is_seen[takes_part].all():
            warn("Some rows were drawn for every tree and have no OOB score. Raise n_estimators.")
        mean = total[is_seen] / n_votes[is_seen, None]
        if has_classes:
            mean = as_probabilities(mean, classes)
        elif training.outputs is None:
            mean = mean[:, 0]
        if (offset := members[0]._as_model().offset) is not None:
            assert training.offset is not None
            mean = offset.added_values(mean, training.offset[is_seen])
            training = training.with_offset_again(find_loss(vars(self), has_classes=False))
        score = self._score(mean, training, classes, is_seen) if is_seen.any() else np.nan
        if isinstance(mean, list):  # scikit-learn's layout. Outputs of fewer classes end in zeros
            width = max(map(len, classes))
            mean = np.dstack([np.pad(each, [(0, 0), (0, width - each.shape[1])]) for each in mean])
        by_row = np.full((len(is_used), *mean.shape[1:]), np.nan)
        by_row[np.flatnonzero(is_used)[is_seen]] = mean
        name = "oob_decision_function_" if has_classes else "oob_prediction_"
        return {"oob_score_": score, name: by_row}

    def _score(self, predicted: Any, training: TrainingSet, classes: Any, is_seen: Array) -> Any:
        truth, weight = (
            _given_targets(training, classes)[is_seen],
            training.weights.sample_weight[is_seen],
        )
        if training.has_classes:
            predicted = most_probable(predicted, classes)
        if callable(self.oob_score):
            return self.oob_score(truth, predicted)
        if not training.has_classes:
            return r2_score(truth, predicted, sample_weight=weight)
        is_right = (truth == predicted).reshape(len(truth), -1).all(axis=1)
        return float(np.average(is_right, weights=weight))

    def _tree_estimators(self) -> list[Any]:
        return self.estimators_

    def __len__(self) -> int:
        self._check_fitted()
        return len(self.estimators_)

    def __bool__(self) -> bool:
        """True even before a fit, which `len` needs."""
        return True

    def __getitem__(self, index: Any) -> Any:
        self._check_fitted()
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        self._check_fitted()
        return iter(self.estimators_)

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The rows of the last fit that each tree drew. They are drawn again for each call."""
        self._check_fitted()
        if (draws := vars(self).get("_draws")) is None:
            raise AttributeError(
                "This forest does not know its draws: it was fitted on a Dask table or stored in "
                "format 1, or a warm start changed its rows or their chances."
            )
        chance = np.ones(draws["n_rows"]) if draws["chance"] is None else draws["chance"]
        resampling = Resampling(
            draws["n_draws"], chance, None, *map(draws.get, ("copy_of", "count"))
        )
        return [resampling.rows(tree.random_state) for tree in self.estimators_]

    @lazy_on_dask
    def apply(self, X: Any) -> Ints:
        """Return the leaf that each row reaches in each tree, as an array of rows by trees."""
        table = self._encode(X)
        leaves = [member.tree_.apply(table, self.n_jobs) for member in self.estimators_]
        return np.column_stack(leaves).astype(np.intp)

    def decision_path(self, X: Any) -> tuple[Any, Ints]:
        """Return the trees' decision paths side by side, and the column at which each begins."""
        leaves = self.apply(X).T.astype(np.int32, order="C")
        paths = [
            each.tree_.paths(leaf) for each, leaf in zip(self.estimators_, leaves, strict=True)
        ]
        return sp.hstack(paths, format="csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    @property
    def feature_importances_(self) -> Floats:
        """The mean of the trees' importances, by input column."""
        self._check_fitted()
        total: Floats = np.zeros(self.n_features_in_)
        for member in self.estimators_:
            total += member.feature_importances_
        return total / total.sum() if total.any() else total
