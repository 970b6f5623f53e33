"""What the decompositions share: fitting the members, and turning scores into outputs."""

import copy
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, is_regressor
from sklearn.model_selection import KFold, check_cv
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from otree._estimators.base import TableEstimator
from otree._input.labels import read_labels
from otree._input.weights import read_weights
from otree._parallel.tasks import map_shared
from otree._parameters import check_verbose, check_whole, draw_seed, is_whole
from otree._typing import Array, Floats, Ints, Mask
from otree.multilabel import _thresholds as thresholds
from otree.multilabel._members import Members
from otree.multilabel._pruning import beats_label_rates, choose_pruning, has_rare_labels
from otree.multilabel._routing import Metadata, make_router, route
from otree.multilabel._training import (
    NATIVE_TYPES,
    ForeignLearner,
    Learner,
    NativeLearner,
    is_native,
    share_schema,
    take_rows,
)
from otree.tree import ObliqueTreeClassifier

LEFT_OUT = -1  # the outcome of a row that takes no part in a subproblem


def _fit_member(shared: tuple[Any, Learner, Mask, Mask], task: tuple[int, int]) -> tuple[Any, Ints]:
    model, learner, Y, is_training = shared
    index, seed = task
    outcome = model._subproblem(Y, index)
    is_kept = is_training & (outcome != LEFT_OUT)
    y = np.zeros(len(Y), np.intp)
    outcomes, y[is_kept] = np.unique(outcome[is_kept], return_inverse=True)
    try:
        member = learner.fit(y, len(outcomes), is_kept, seed) if len(outcomes) > 1 else None
    except Exception as error:
        sizes = np.bincount(y[is_kept]).tolist()
        error.add_note(f"This was member {index}, whose smallest class has {min(sizes)} row(s).")
        raise
    return member, outcomes.astype(np.int64)


@dataclass(eq=False, repr=False)
class _SharedParameters:
    """The parameters of every decomposition. A subclass that is a dataclass can add its own."""

    estimator: Any = None
    _: KW_ONLY
    threshold: Any = None
    top_k: int | None = None
    cv: Any = 5
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0


class Decomposition(
    _SharedParameters, TableEstimator, ClassifierMixin, MetaEstimatorMixin, BaseEstimator, ABC
):
    """A subclass lays out the subproblems, and joins the members' answers into scores."""

    _member_types = NATIVE_TYPES
    _beats_no_model = staticmethod(beats_label_rates)  # what whole members must show
    classes_: Array
    multilabel_: bool
    label_frequency_: Floats
    thresholds_: Floats | None
    estimators_: list[Any]
    outcomes_: list[Ints]

    @abstractmethod
    def _plan(self, Y: Mask, weight: Floats, rng: np.random.RandomState) -> int:
        """Check the subclass's parameters, set what defines the subproblems, and count them."""

    @abstractmethod
    def _subproblem(self, Y: Mask, index: int) -> Ints:
        """The outcome of each row: a whole number from 0, or LEFT_OUT."""

    @abstractmethod
    def _scores(self, members: Members) -> Floats:
        """A number from 0 to 1 for each row and label."""

    def _default_margins(self, members: Members) -> Floats:
        """The scores, shifted so that the labels to predict by default are above zero."""
        return self._scores(members) - thresholds.MIDDLE

    def _may_need_whole_trees(self, Y: Mask) -> bool:
        return has_rare_labels(Y)

    def _base_learner(self) -> Any:
        return ObliqueTreeClassifier() if self.estimator is None else self.estimator

    def __setattr__(self, name: str, value: Any) -> None:
        """Drop learnt thresholds when `threshold` no longer names the rule that learnt them."""
        is_learnt = name == "threshold" and getattr(self, "thresholds_", None) is not None
        if is_learnt and not (isinstance(value, str) and value == self.threshold):
            self.thresholds_ = None
        super().__setattr__(name, value)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Names such as ``estimator__max_depth`` reach the default tree too."""
        is_nested = any(name.startswith("estimator__") for name in params)
        if is_nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = ObliqueTreeClassifier()
        super().set_params(**params)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit a copy of the base learner on each subproblem.

        Parameters
        ----------
        X : table
            Whatever the base learner takes.
        y : indicator matrix, frame, list of sets, or vector of classes
            A dense or sparse matrix or a frame has 0 or 1 for each row and label. A vector makes
            this a multiclass classifier.
        sample_weight : array or None, default=None
            Passed on to the members. Rows of zero weight are dropped.
        **params
            With metadata routing, what the base learner or `cv` requests. The members then get
            `sample_weight` only if they request it.
        """
        model = type(self)(**self.get_params(deep=False))
        model._fit(X, y, *route(self, sample_weight, params))
        # Only a finished fit is taken over, and nothing is kept of an earlier one.
        for name in ("_schema", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(vars(model))
        return self

    def get_metadata_routing(self) -> Any:
        """Return the router that passes metadata from `fit` to the base learner and to `cv`."""
        return make_router(self, super().get_metadata_routing(), self._base_learner())

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, for_members: Metadata, for_cv: Metadata
    ) -> None:
        estimator, seed = _check_classifier(self._base_learner()), draw_seed(self.random_state)
        learner: Learner
        if is_native(estimator):
            learner = NativeLearner(estimator, X, sample_weight)
            self._set_schema(learner.table.schema)
        else:
            learner = ForeignLearner(estimator, X, sample_weight, for_members)
            validate_data(self, learner.X, skip_check_array=True)
        labels = read_labels(y, len(learner.is_used))
        self.classes_, self.multilabel_ = labels.names, labels.form != "classes"
        Y = labels.matrix[learner.is_used]
        if not self.multilabel_:
            self.classes_, Y = labels.names[Y.any(axis=0)], Y[:, Y.any(axis=0)]
        if not len(self.classes_):
            raise ValueError("Every label set in Y is empty, so there is nothing to learn.")
        if self.multilabel_ and len(self.classes_) <= 2:
            # scikit-learn's scorers take two `classes_` for a binary task, and then flip the scores
            # or keep one column. They leave numbers alone that are stored as objects.
            self.classes_ = self.classes_.astype(object)
        Y = np.asfortranarray(Y)
        self._check_rule()
        if not (hasattr(self.cv, "split") or np.iterable(self.cv)) or isinstance(self.cv, str):
            check_whole("cv", self.cv, 2)
        self.thresholds_ = None
        if self.multilabel_ and isinstance(learner, NativeLearner):
            learner = choose_pruning(self, learner, Y, seed)
        if isinstance(self.threshold, str):
            scores, rows = self._out_of_fold(learner, labels.matrix, Y, seed, for_cv)
            learn = thresholds.best_f1 if self.threshold == "tuned" else thresholds.same_cardinality
            self.thresholds_ = learn(scores, Y[rows], learner.weight[rows])
        self._fit_members(learner, Y, np.ones(len(Y), bool), seed, "Fitting members")

    def _check_rule(self) -> Floats | None:
        """Check `threshold` and `top_k`, and return the thresholds if they are given as numbers."""
        if not self.multilabel_ and (self.threshold is not None or self.top_k is not None):
            raise ValueError(
                "y has one class for each row, so threshold and top_k must be None. To predict "
                "label sets, pass a set for each row or an indicator matrix."
            )
        if self.threshold is not None and self.top_k is not None:
            raise ValueError("Give either threshold or top_k, not both.")
        if check_whole("top_k", self.top_k, 1, if_none=1) > len(self.classes_):
            raise ValueError(f"top_k is {self.top_k}, but Y has {len(self.classes_)} labels.")
        return thresholds.read_threshold(self.threshold, self.classes_.tolist())

    def _fit_members(
        self, learner: Learner, Y: Mask, is_training: Mask, seed: int, title: str
    ) -> None:
        seen, weight = Y[is_training], learner.weight[is_training]
        self.label_frequency_ = np.array([weight[has].sum() for has in seen.T]) / weight.sum()
        n_members = self._plan(seen, weight, np.random.RandomState(seed))
        seeds = np.random.SeedSequence(seed).generate_state(n_members).tolist()
        results = map_shared(
            _fit_member,
            (self, learner, Y, is_training),
            list(enumerate(seeds)),
            n_jobs=self.n_jobs,
            progress=title if check_verbose(self.verbose) else None,
            prefer=learner.prefer,
        )
        members, outcomes = [], []
        with closing(results):
            for member, seen_outcomes in results:
                if member is not None and isinstance(learner, NativeLearner):
                    share_schema(member, self._schema, getattr(self, "feature_names_in_", None))
                members.append(member)
                outcomes.append(seen_outcomes)
        self.estimators_, self.outcomes_ = members, outcomes

    def _out_of_fold(
        self, learner: Learner, given: Mask, Y: Mask, seed: int, for_cv: Metadata
    ) -> tuple[Floats, Ints]:
        """Return the out-of-fold scores, and the row of Y that each belongs to.

        `given` has all of the user's rows, which `cv` indexes. Y lacks those of zero weight.
        """
        used = np.flatnonzero(learner.is_used)
        if not is_whole(self.cv):
            folds = list(check_cv(self.cv).split(given, given.astype(np.int8), **for_cv))
        elif self.cv > len(Y):
            raise ValueError(f"cv is {self.cv}, but there are only {len(Y)} rows.")
        else:
            splits = KFold(self.cv, shuffle=True, random_state=seed).split(Y)
            folds = [(used[train], used[test]) for train, test in splits]
        if not folds:
            raise ValueError("cv gives no folds. An iterator serves only once: pass a list.")
        scores, rows, all_rows = [], [], np.arange(len(given))
        for number, fold in enumerate(folds, 1):
            try:
                is_training, is_test = (np.isin(used, all_rows[part]) for part in fold)
            except IndexError as error:
                raise ValueError(f"Fold {number} of cv does not fit the rows: {error}") from None
            if not (is_training.any() and is_test.any()):
                raise ValueError(f"Fold {number} of cv has no training rows or no test rows.")
            model = copy.copy(self)
            model._fit_members(learner, Y, is_training, seed, f"Fold {number} of {len(folds)}")
            rows.append(np.flatnonzero(is_test))
            if isinstance(learner, NativeLearner):
                table = take_rows(learner.table.raw, rows[-1])
            else:
                table = take_rows(learner.X, used[is_test])
            scores.append(model._scores(Members(model, table)))
        return np.concatenate(scores), np.concatenate(rows)

    def _members_for(self, X: Any) -> Members:
        check_is_fitted(self, "estimators_")
        if "_schema" in vars(self):
            return Members(self, self._encode(X))
        members = Members(self, X)
        if len(getattr(members.X, "shape", (0, 0))) == 1 and hasattr(self, "n_features_in_"):
            raise ValueError("X has one dimension, but had two in fit. Reshape your data.")
        validate_data(self, members.X, reset=False, skip_check_array=True)
        return members

    def _rule(self) -> tuple[int | None, Floats | None]:
        """Return `top_k` and the thresholds. At most one is set, and neither by default."""
        given = self._check_rule()
        if not isinstance(self.threshold, str):
            return (self.top_k if self.multilabel_ else 1), given
        if self.thresholds_ is None:
            raise ValueError(f"threshold={self.threshold!r} is learnt from data. Call fit again.")
        return None, self.thresholds_

    def _margins(self, members: Members) -> Floats:
        if self.threshold is not None or self.top_k is not None:
            return self._shift(self._scores(members))
        margins = self._default_margins(members)
        return margins if self.multilabel_ else self._shift(margins)

    def _shift(self, scores: Floats) -> Floats:
        k, cuts = self._rule()
        if k is not None:
            return thresholds.top_margins(scores, k, self.label_frequency_)
        return scores - (thresholds.MIDDLE if cuts is None else cuts)

    def _choose(self, members: Members) -> Mask:
        return self._margins(members) > 0

    def predict(self, X: Any) -> Array:
        """Return a matrix with 1 for each relevant label, or each row's class if y was a vector."""
        is_chosen = self._choose(self._members_for(X))
        if self.multilabel_:
            return is_chosen.astype(np.int64, order="C")
        classes: Array = self.classes_[is_chosen.argmax(axis=1)]
        return classes

    def predict_label_sets(self, X: Any) -> list[set[Any]]:
        """Return the names of each row's relevant labels, as a list of sets."""
        return [set(self.classes_[row].tolist()) for row in self._choose(self._members_for(X))]

    def decision_function(self, X: Any) -> Floats:
        """Return a dense score for each row and label, which is above zero if it is predicted.

        If y was a vector of two classes, only the scores of the second are returned.
        """
        margins = self._margins(self._members_for(X))
        return margins[:, 1] if not self.multilabel_ and len(self.classes_) == 2 else margins

    def predict_ranking(self, X: Any) -> Ints:
        """Return each row's label indices by falling score. A tie goes to the commoner label."""
        return thresholds.rank(self._margins(self._members_for(X)), self.label_frequency_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose whole label set is right. y may take any form of `fit`."""
        is_chosen = self._choose(self._members_for(X))
        truth, names = read_labels(y, len(is_chosen)), self.classes_.tolist()
        given = truth.names.tolist()
        is_by_name = truth.form in ("sets", "classes") or (
            truth.form == "frame" and set(given) == set(names)
        )
        if not is_by_name:
            has_other_names = list(range(len(names))) not in (names, given)
            if has_other_names or len(given) != len(names):
                raise ValueError(f"Y has the labels {given[:20]}, but in fit it had {names[:20]}.")
            given = names
        index_of = {name: index for index, name in enumerate(names)}
        index = np.array([index_of.get(name, -1) for name in given], np.intp)
        n_hits = (truth.matrix & is_chosen[:, index] & (index >= 0)).sum(axis=1)
        is_right = (n_hits == truth.matrix.sum(axis=1)) & (n_hits == is_chosen.sum(axis=1))
        weight = read_weights(sample_weight, len(is_right), "relative").weight
        return float(np.average(is_right, weights=weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags = copy.copy(get_tags(self.estimator).input_tags)
        return tags


def _check_classifier(estimator: Any) -> Any:
    has_methods = all(hasattr(estimator, name) for name in ("fit", "predict", "get_params"))
    is_instance = has_methods and not isinstance(estimator, type)
    if not is_instance or (isinstance(estimator, BaseEstimator) and is_regressor(estimator)):
        raise TypeError(
            f"The parameter estimator must be None or a classifier object, not {estimator!r}."
        )
    return estimator


def _has_probabilities(model: Decomposition) -> bool:
    members = (member for member in getattr(model, "estimators_", ()) if member is not None)
    return hasattr(next(members, model._base_learner()), "predict_proba")


class ProbabilisticDecomposition(Decomposition):
    """A decomposition whose scores are probabilities if those of its members are."""

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each label. If y was a vector of classes, rows sum to 1."""
        members = self._members_for(X)
        scores = self._scores(members)
        if self.multilabel_:
            return scores
        scores[~scores.any(axis=1)] = self.label_frequency_  # every member said no
        scores /= scores.sum(axis=1, keepdims=True)
        # Among equally probable classes `argmax` must find the one that `predict` gives.
        is_best = scores == scores.max(axis=1, keepdims=True)
        is_best[is_best.sum(axis=1) == 1] = False
        if is_best.any():
            is_best &= self._choose(members)
            scores[is_best] = np.nextafter(scores[is_best], 1)
        return scores
