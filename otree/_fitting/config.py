"""A tree estimator's parameters, checked and turned into what the kernels take."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import otree._constants as constants
from otree._fitting.constraints import read_constraints
from otree._fitting.interaction_sets import InteractionSets, read_interaction_sets
from otree._fitting.shaping import Shaping, read_shaping, warn_of_points
from otree._fitting.special_values import SpecialValuesAsked, read_special_values
from otree._fitting.splitters import SPLITTERS, check_splitter
from otree._fitting.training_set import TrainingSet
from otree._kernels.common import (
    AVOIDED,
    BACKWARD,
    FORWARD,
    KEEP_ALL,
    UNCONSTRAINED,
    UPHILL,
    Monitor,
)
from otree._kernels.growing import Direction
from otree._kernels.moments import Context
from otree._loss.base import Loss
from otree._loss.losses import SquaredLoss, find_loss
from otree._model.links import Link
from otree._model.schema import Schema
from otree._model.tree import Constraints
from otree._parameters import (
    check_choice,
    check_count_or_share,
    check_max_features,
    check_real,
    check_whole,
    is_whole,
    refuse,
)
from otree._typing import Ints, Mask

_SELECTIONS = {"forward": FORWARD, "backward": BACKWARD, None: KEEP_ALL}
_FOR_ONE_OUTPUT: dict[str, Any] = {
    "leaf_model": "constant",
    "monotonic_cst": None,
    "refine": 0,
    "offset": None,
}
_FOR_LEAF_MODELS = {"max_effects": "auto", "special_values": "auto", "interaction_cst": None}
_FOR_LEAF_MODELS |= {"bins": None, "overrides": None}
_HELD_OUT = "cv", "reduced_error"
_UNLIMITED = 2**31 - 1


@dataclass(frozen=True)
class FitConfig:
    schema: Schema
    n_outputs: int
    loss: Loss
    splitter: str
    settings: dict[str, Any]  # of the splitter
    options: dict[str, Any]  # becomes the struct in `_kernels/moments/context.pxd`
    prune: str | None
    prune_confidence: float
    prune_metric: str  # "error" or "log_loss"
    ccp_alpha: float
    refine: int
    leaf_model: str
    sign: Ints  # by feature: 1 or -1 if the prediction must rise or fall with it
    interaction_sets: InteractionSets
    special_values: SpecialValuesAsked
    shaping: Shaping
    max_effects: float  # the most lines in a scorecard's tables
    has_usual_size: bool  # that limit is the default, and a line must be worth reading
    is_in_forest: bool
    is_pooled: bool = False  # the schema has groups in place of many levels

    @property
    def has_constant_leaves(self) -> bool:
        return self.leaf_model == "constant"

    @property
    def is_piecewise_linear(self) -> bool:
        """Whether splits must make up for straight effects on a target that they fit directly."""
        return self.leaf_model == "linear" and isinstance(self.loss, SquaredLoss)

    @property
    def has_leaf_equations(self) -> bool:
        """Whether each leaf's terms are merged into one linear equation with limits.

        With constraints, special values, edits or a limit on its lines, it stays a scorecard.
        """
        is_shaped = self.sign.any() or self.special_values.codes or self.max_effects < math.inf
        return self.is_piecewise_linear and not (is_shaped or self.shaping.is_asked)

    @property
    def holds_rows_out(self) -> bool:
        return self.prune in _HELD_OUT

    @property
    def strictness(self) -> float:
        """The nats that `prune_confidence` adds to the penalty of a split."""
        return math.log(constants.USUAL_CONFIDENCE / self.prune_confidence)

    @property
    def may_bend(self) -> bool:
        return self.leaf_model == "additive"

    @property
    def has_conditions(self) -> bool:
        """Whether the root's lines may have them. A forest's many splits leave no need."""
        return self.may_bend and self.options["max_depth"] > 0 and not self.is_in_forest

    @property
    def is_smoothed(self) -> bool:
        return self.may_bend and self.prune is not None and not self.is_in_forest

    @property
    def limits_columns(self) -> bool:
        return bool(self.options["max_terms"] < self.schema.n_columns)

    @property
    def constraints(self) -> Constraints | None:
        if self.interaction_sets.is_free and not self.sign.any():
            return None
        sign, (most, sets) = np.zeros(self.schema.n_columns, np.int8), self.interaction_sets
        sign[self.schema.value_columns] = self.sign[: len(self.schema.fill)]
        return Constraints(sign, np.array([min(most, len(sign))], np.int64), sets)

    def partners(self, columns: Iterable[int]) -> Mask:
        """As in `InteractionSets`. A column with overrides has only its plain line of the root."""
        columns, held = set(columns), list(self.shaping.overrides)
        allowed = self.interaction_sets.partners(columns) & columns.isdisjoint(held)
        allowed[held] &= not columns
        return allowed

    def rows_in_a_segment(self, n_rows: float) -> float:
        """The fewest on each side of a scorecard's split or condition, in a table of so many."""
        least = min(constants.ROWS_IN_A_SEGMENT, n_rows * constants.SMALL_LEAF_SHARE)
        return max(float(self.options["min_count_leaf"]), least * (1 - constants.TIE))

    @property
    def is_pruned(self) -> bool:
        """In a forest, "auto" leaves to averaging what pruning would do."""
        return self.prune is not None and not (self.prune == "auto" and self.is_in_forest)

    @property
    def shrinks(self) -> bool:
        is_asked = self.prune == "auto" or self.prune_metric == "log_loss"
        return is_asked and self.has_constant_leaves

    @property
    def selects_features(self) -> bool:
        return bool(self.options["selection"] != KEEP_ALL)

    @property
    def make_direction(self) -> Callable[..., Direction] | None:
        direction = SPLITTERS[self.splitter].direction
        return None if direction is None else partial(direction, **self.settings)

    def with_options(self, **options: Any) -> "FitConfig":
        return replace(self, options=self.options | options)

    def context(
        self, training: TrainingSet, max_rows: int, monitor: Monitor, **options: Any
    ) -> Context:
        """For the kernels of one thread, with these options in place of the estimator's."""
        features, criterion = training.table.kernel(), training.criterion(self.loss)
        sign = options.pop("sign", self.sign)
        return Context(features, criterion, self.options | options, sign, max_rows, monitor)


def default_tree(**changed: Any) -> Any:
    """The parameters of a tree that a fit grows for its own ends, with no rounded weights."""
    none = "splitter_params", "max_depth", "max_leaf_nodes", "max_features", "monotonic_cst"
    zero = "ccp_alpha", "refine", "min_weight_fraction_leaf", "min_impurity_decrease"
    usual = {
        "criterion": "entropy",
        "splitter": "lda",
        "feature_selection": "forward",
        "max_terms": "auto",
        "weight_digits": None,
        "prune": "auto",
        "prune_confidence": constants.USUAL_CONFIDENCE,
        "min_samples_split": 2,
        "min_samples_leaf": 1,
        "leaf_model": "constant",
    } | _FOR_LEAF_MODELS
    return SimpleNamespace(**dict.fromkeys(none) | dict.fromkeys(zero, 0) | usual | changed)


def needs_one_output(tree: Any) -> list[str]:
    """The parameters whose values rule out several outputs."""
    items = _FOR_ONE_OUTPUT.items()
    return [name for name, usual in items if not np.array_equal(getattr(tree, name, usual), usual)]


class TableSize(NamedTuple):
    """What the parameters must be checked against, and what their shares are shares of."""

    schema: Schema
    has_classes: bool
    n_classes: int
    n_outputs: int
    n_rows: float  # with frequency weights as repeats
    weight: float


def table_size(training: TrainingSet, drawn_from: TrainingSet | None = None) -> TableSize:
    """For a forest's member, `drawn_from` has all the rows, and a share of the rows is of those."""
    whole = drawn_from or training
    count = whole.of_rows(whole.weights.count).sum()
    return TableSize(
        training.table.schema,
        training.has_classes,
        training.n_classes,
        1 if training.outputs is None else training.outputs.size,
        float(f"{count:.12g}"),  # the shares of copies add up inexactly
        training.weights.weight.sum(),
    )


def make_config(
    tree: Any, training: TrainingSet, drawn_from: TrainingSet | None = None
) -> FitConfig:
    """Read the parameters of a tree estimator."""
    return configure(tree, table_size(training, drawn_from), is_in_forest=drawn_from is not None)


def _check_metric(tree: Any, has_classes: bool) -> str:
    metric: str = getattr(tree, "prune_metric", "auto")
    check_choice("prune_metric", metric, ("auto", "error", "log_loss"))
    if metric == "log_loss" and tree.prune not in _HELD_OUT:
        raise ValueError(
            f"prune_metric={metric!r} is for prune='cv' or 'reduced_error', not {tree.prune!r}."
        )
    if metric == "auto":  # errors cannot see a split that takes a risk from 2% to 20%
        return "log_loss" if has_classes and tree.prune in _HELD_OUT else "error"
    return metric


def _check_max_effects(tree: Any, n_scores: int, *, is_in_forest: bool) -> tuple[float, bool]:
    """The default limits only a card that is meant to be read: an additive, pruned, single tree."""
    given = tree.max_effects
    if isinstance(given, str) and given == "auto":
        if tree.leaf_model == "additive" and tree.prune is not None and not is_in_forest:
            return int(constants.USUAL_LINES * room_for_classes(n_scores)), True
        return math.inf, False
    if given is not None and not (is_whole(given) and given >= 1):
        raise refuse("max_effects", given, "'auto', None or a whole number of at least 1")
    return math.inf if given is None else int(given), False


def room_for_classes(n_scores: int) -> float:
    """The factor on the size of a scorecard."""
    return float(max(n_scores - 1, 1) ** constants.TERMS_BY_CLASSES)


def _refuse_idle_parameters(tree: Any) -> None:
    for name, usual in _FOR_LEAF_MODELS.items():
        given = getattr(tree, name, None)
        if not (given is None or (isinstance(given, str) and given == usual)):
            raise ValueError(
                f"{name} shapes a scorecard, but leaf_model is 'constant'. Use "
                f"leaf_model='additive' or 'linear', or leave {name} at {usual!r}."
            )


def configure(tree: Any, size: TableSize, *, is_in_forest: bool = False) -> FitConfig:
    schema, has_classes, n_classes, n_outputs, count, weight = size
    loss = find_loss(vars(tree), has_classes=has_classes, n_classes=n_classes)
    check_choice("feature_selection", tree.feature_selection, _SELECTIONS)
    check_choice("prune", tree.prune, ("auto", "pessimistic", *_HELD_OUT, None))
    metric = _check_metric(tree, has_classes)
    leaf_model = tree.leaf_model
    check_choice("leaf_model", leaf_model, ("constant", "linear", "additive"))
    if leaf_model != "constant" and not loss.is_smooth:
        raise ValueError(
            f"criterion={tree.criterion!r} has no smooth loss to fit leaf_model={leaf_model!r} by. "
            "Use leaf_model='constant', or another criterion."
        )
    if n_outputs > 1 and (names := needs_one_output(tree)):
        raise ValueError(
            f"{names[0]} needs one output, but y has {n_outputs}. Leave it at "
            f"{_FOR_ONE_OUTPUT[names[0]]!r}, or fit a model for each output."
        )
    if leaf_model == "constant":
        _refuse_idle_parameters(tree)
    sign = read_constraints(tree.monotonic_cst, schema, n_classes)
    least_depth = int(leaf_model == "constant")  # terms make a model even with no split
    settings = check_splitter(tree.splitter, tree.splitter_params, n_classes=n_classes)
    confidence = check_real("prune_confidence", tree.prune_confidence, 0, 0.5, above_low=True)

    min_split = check_count_or_share("min_samples_split", tree.min_samples_split, 2, count)
    min_leaf = check_count_or_share("min_samples_leaf", tree.min_samples_leaf, 1, count)
    if tree.prune == "auto" and not loss.has_classes:
        odds = max(loss.quantile, 1 - loss.quantile) / min(loss.quantile, 1 - loss.quantile)
        wanted = round(constants.ROWS_FOR_A_MEAN * odds)  # so that some lie beyond a quantile
        min_leaf = max(min_leaf, min(wanted, int(count * constants.SMALL_LEAF_SHARE)))
    min_share = check_real("min_weight_fraction_leaf", tree.min_weight_fraction_leaf, 0, 0.5)
    min_decrease = check_real("min_impurity_decrease", tree.min_impurity_decrease, 0)
    is_auto = isinstance(tree.max_terms, str)
    if is_auto and tree.max_terms != "auto":
        raise refuse("max_terms", tree.max_terms, "'auto', None or a whole number of at least 1")
    slack = 1 - constants.ROUNDING  # a limit that is met on paper is met
    options = {
        "selection": _SELECTIONS[tree.feature_selection],
        "f_to_enter": settings.pop("f_to_enter", 0.0),
        "max_terms": check_whole(
            "max_terms", None if is_auto else tree.max_terms, 1, if_none=_UNLIMITED
        ),
        "has_short_splits": is_auto and tree.feature_selection is not None,
        "weight_digits": min(check_whole("weight_digits", tree.weight_digits, 1, if_none=0), 17),
        "max_features": check_max_features(tree.max_features, schema.n_columns),
        "max_depth": check_whole("max_depth", tree.max_depth, least_depth, if_none=_UNLIMITED),
        "max_leaf_nodes": check_whole("max_leaf_nodes", tree.max_leaf_nodes, 2, if_none=0),
        # The defaults set no limit, not even on rows of fractional frequency.
        "min_count_split": min_split * slack if min_split > 2 else 0,
        "min_count_leaf": min_leaf * slack if min_leaf > 1 else 0,
        "min_weight_leaf": min_share * weight * slack,
        "has_linear_leaves": False,
        "monotone": (UPHILL if leaf_model == "constant" else AVOIDED)
        if sign.any()
        else UNCONSTRAINED,
        "min_gain": min_decrease * weight * loss.cost_per_impurity * n_outputs * slack,
        "handicap": 0.0 if has_classes else constants.REGRESSION_HANDICAP,
        "penalty": {"base": 0.0, "width": 0.0, "term": 0.0},
        "root_evidence": 0.0,
        "sampled_rows": 0,
    }
    # Only a tree that grows on freely can mend a split that a sample placed roughly.
    limits = tree.max_depth, tree.max_leaf_nodes, min_decrease, min_share
    is_free = not any(limits) and max(min_leaf, min_split / 2) < constants.SAMPLED_ROWS / 20
    if is_in_forest and is_free and leaf_model == "constant" and tree.prune in ("auto", None):
        options["sampled_rows"] = constants.SAMPLED_ROWS
    edits = getattr(tree, "bins", None), getattr(tree, "overrides", None)
    shaping = read_shaping(*edits, schema, n_classes)
    if loss.link is not Link.IDENTITY:
        warn_of_points(shaping, schema)
    return FitConfig(
        schema,
        n_outputs,
        loss,
        tree.splitter,
        settings,
        options,
        tree.prune,
        confidence,
        metric,
        check_real("ccp_alpha", tree.ccp_alpha, 0),
        check_whole("refine", tree.refine, 0),
        leaf_model,
        sign,
        read_interaction_sets(tree.interaction_cst, schema),
        read_special_values(tree.special_values, schema),
        shaping,
        *_check_max_effects(tree, loss.n_scores, is_in_forest=is_in_forest),
        is_in_forest,
    )
