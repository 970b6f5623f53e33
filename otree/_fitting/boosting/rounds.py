"""One run of boosting, a round at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

import otree._constants as constants
from otree._fitting.boosting.binning import BinnedColumns
from otree._fitting.boosting.config import BoostingConfig
from otree._fitting.training_set import Labelled
from otree._kernels import predict
from otree._kernels.boosting import ByteTable, Gradients, Leaves, NewtonGrower, Partners, Team
from otree._kernels.common import LEAF, Monitor
from otree._kernels.data import Targets
from otree._kernels.pruning import order_leaves
from otree._model.links import Link
from otree._model.schema import Encoded
from otree._model.stack import Stack
from otree._parallel.threads import ThreadPool, count_threads
from otree._typing import Array, Floats, Ints

_ROWS_FOR_A_THREAD = 2000
_ROWS_FOR_A_SCALE = 10_000


class Shared(NamedTuple):
    """What all the runs of one fit have in common."""

    config: BoostingConfig
    bins: ByteTable
    n_drawn: int  # columns for a node
    partners: Partners | None
    team: Team
    monitor: Monitor


@contextmanager
def start_team(
    columns: BinnedColumns, config: BoostingConfig, pool: ThreadPool
) -> Iterator[Shared]:
    """The pool's threads wait for the grower's jobs, and can do nothing else until the end."""
    n_threads = min(pool.n_threads, 1 + columns.rows.n_rows // _ROWS_FOR_A_THREAD)
    team = Team(min(n_threads, count_threads(-1)) if n_threads > 1 else 1)
    try:
        pool.start(team.help, team.size - 1)
        n_drawn = config.count_drawn(columns.n_sources)
        yield Shared(
            config,
            columns.kernel(team),
            n_drawn,
            columns.partners(config.scorecard),
            team,
            pool.monitor(),
        )
    finally:
        team.stop()


class Tree(NamedTuple):
    nodes: Array  # records, as the grower gives them, but with gains for a unit of weight
    terms: Array
    value: Floats  # by node and score. Only those of leaves count
    weight: Floats  # of each leaf, as a share


class Run:
    """Fits trees to the rows of positive weight, and keeps the `scores` of all rows up to date."""

    def __init__(self, shared: Shared, rows: Labelled, scores: Floats, seed: Any) -> None:
        self.scores, self.trees, self._random = scores, list[Tree](), np.random.default_rng(seed)
        self._config, config, weights = shared.config, shared.config, rows.weights
        self._y, self._loss = np.ascontiguousarray(rows.y, float), config.loss
        self._weight, self._total_weight = weights.weight, weights.weight.sum()
        self._monitor = shared.monitor
        some = rows.rows[:: 1 + len(rows.rows) // _ROWS_FOR_A_SCALE].copy()
        first = self._loss.derivatives(rows.targets(), some, scores[some])
        # The penalty is in rows' worth of evidence, whatever the unit of the weights and targets.
        evidence = rows.of_rows(weights.evidence).sum()
        of_a_row = self._total_weight / evidence
        self.l2 = config.l2 * (first.dispersion if self._loss.link is Link.LOG else of_a_row)
        options = {
            "max_depth": config.max_depth,
            "max_leaves": config.max_leaves,
            "max_terms": config.max_terms,
            "n_drawn": shared.n_drawn,
            "min_count_leaf": config.min_count_leaf,
            "l2": self.l2,
            "subsample": config.subsample,
            # A gain is twice a log likelihood, so 2 is the full weight of the prior.
            "sparsity": config.is_random * 2 * evidence / (evidence + constants.ROWS_TO_JUDGE),
            "gradient_scale": _inverse_size(first.gradient),
            "hessian_scale": _inverse_size(first.hessian),
        }
        by_row = self._y, self._weight, weights.count, weights.key, scores
        gradients = Gradients(self._loss.criterion(), *by_row, options, shared.team)
        noise = np.exp(constants.GAIN_NOISE * config.is_random * ndtri(np.arange(0.5, 256) / 256))
        self._grower = NewtonGrower(shared.bins, gradients, noise, shared.partners, shared.monitor)
        self._leaves = Leaves(self._grower)

    def add_tree(self) -> None:
        self._monitor.check()
        nodes, terms = self._grower.grow(self._random.bit_generator.random_raw())
        nodes["gain"] /= self._total_weight
        sums = self._leaves.add_up()
        value, weight = self._values(sums), sums[:, -1] / self._total_weight
        if nodes["sign"].any():
            left, right = nodes["left"].copy(), nodes["right"].copy()
            predict.add_up(left, right, (through := weight[:, None].clip(1e-300)))
            sign = nodes["sign"].astype(np.int8)
            value = order_leaves(left, right, sign, value[:, 0], through[:, 0])[:, None]
        self._leaves.add_values(value)
        self.trees.append(Tree(nodes, terms, value, weight))

    def last_values(self, rows: Encoded | Ints) -> Floats:
        """What the newest tree gives some rows of the training table, or those of another table."""
        if isinstance(rows, Encoded):
            leaf = stack_trees(self.trees[-1:], self._config).apply(rows)
        else:
            leaf = np.asarray(self._leaves.of_row).take(rows)
        return self.trees[-1].value.take(leaf, axis=0)

    def finish(self) -> None:
        """Free the memory that growing takes."""
        del self._grower, self._leaves, self._y, self._weight

    def scores_after(self, n_rounds: int, table: Encoded) -> Floats:
        """Of the training table, without any later trees."""
        if n_rounds >= len(self.trees):
            return self.scores
        later, scores = stack_trees(self.trees[n_rounds:], self._config, -1), self.scores.copy()
        rows, kernel = np.arange(table.n_rows, dtype=np.int32), table.kernel()
        later.router.add_leaves(kernel, rows, later.root, later.constant, scores, self._monitor)
        return scores

    def _values(self, sums: Floats) -> Floats:
        """A share of each leaf's Newton step, or for a loss without one, of its best constant."""
        gradient, hessian = sums[:, :-1:2], sums[:, 1::2]
        if not self._loss.is_smooth:
            gradient = -hessian * self._best_constants(len(sums))
        return newton_steps(gradient, hessian, self.l2, self._config)

    def _best_constants(self, n_nodes: int) -> Floats:
        rows = np.flatnonzero(self._weight).astype(np.int32)
        leaf = np.asarray(self._leaves.of_row)[rows].astype(np.min_scalar_type(n_nodes))
        size = np.bincount(leaf, minlength=n_nodes).astype(np.int32)
        end, is_used, best = size.cumsum(dtype=np.int32), size > 0, np.zeros((n_nodes, 1))
        residuals = Targets(
            self._weight, self._weight, self._weight, value=self._y - self.scores[:, 0]
        )
        slices = rows[leaf.argsort(kind="stable")], (end - size)[is_used], end[is_used]
        best[is_used, 0] = self._loss.criterion().describe_slices(
            residuals, *slices, self._monitor
        )[0]
        return best


def newton_steps(gradient: Floats, hessian: Floats, l2: float, config: BoostingConfig) -> Floats:
    """From the sums of each leaf, and cut short by the learning rate."""
    step = np.divide(-gradient, hessian + l2, out=np.zeros(hessian.shape), where=hessian > 0)
    rate, size = config.learning_rate, abs(step)
    if config.loss.link is Link.IDENTITY:
        return rate * step
    # Where the prediction is far too small, Newton's step is about the exponential of the best.
    return np.copysign(np.minimum(rate * size, np.log1p(size)), step)  # type: ignore[no-any-return]


def _inverse_size(values: Floats) -> float:
    """A power of two, which changes no digits."""
    return float(np.ldexp(1.0, min(-np.frexp(abs(values).mean())[1], 900)))


def stack_trees(trees: list[Tree], config: BoostingConfig, share: float = 1.0) -> Stack:
    """With their values times `share`."""
    records, terms = (np.concatenate([x[i].view(np.uint8) for x in trees]) for i in (0, 1))
    nodes, terms = records.view(trees[0].nodes.dtype), terms.view(trees[0].terms.dtype)
    sizes = [len(each.nodes) for each in trees]
    root = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    left, right = (nodes[x] + root.repeat(sizes) * (nodes[x] != LEAF) for x in ("left", "right"))
    value = share * np.concatenate([each.value for each in trees])
    weight = np.concatenate([each.weight for each in trees]).clip(1e-100)[:, None]
    sums = np.hstack([value * weight, weight]) * (left == LEAF)[:, None]
    predict.add_up(left, right, sums)
    rate = config.learning_rate
    saved = share * rate * (2 - rate) / config.loss.loss_per_impurity
    return Stack(
        left,
        right,
        nodes["threshold"].copy(),
        np.r_[0, nodes["n_terms"].cumsum(dtype=np.int64)],
        *(terms[name].copy() for name in ("feature", "weight", "mean", "spread")),  # type: ignore[call-arg]
        root,
        np.where((left == LEAF)[:, None], value, sums[:, :-1] / sums[:, -1:]),
        nodes["gain"] * saved,
    )
