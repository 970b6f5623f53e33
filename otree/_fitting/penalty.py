"""The penalty of a split: the log likelihood, in nats, that it could gain by chance.

This module sizes its parts for a table. `_kernels/common/penalty.pxi` adds them up for a split.
"""

import math
from typing import NamedTuple, Self

import numpy as np

import otree._constants as constants
from otree._fitting.config import FitConfig
from otree._kernels.common import effective_classes, split_penalties
from otree._model.skeleton import Skeleton
from otree._typing import Floats, Ints, Mask


class Penalty(NamedTuple):
    base: float  # for the choice among all cuts
    width: float  # for the choice among very many columns
    term: float  # for each term of a sum after the first

    @classmethod
    def of(cls, config: FitConfig, evidence: float) -> Self:
        """For a tree on so many rows.

        It tries about as many cuts as it has rows, and the best of so many gains their logarithm.
        The best of very many columns gains more, and so does each further term picked among them.
        """
        base = max(constants.NATS_FOR_LOG_ROWS * math.log(max(evidence, 1)) + config.strictness, 0)
        width = width_penalty(config.options["max_features"])
        for_a_pick = constants.NATS_FOR_A_PICK * width if config.selects_features else 0
        return cls(base, width, constants.NATS_FOR_A_TERM + for_a_pick)

    def of_splits(
        self, n_terms: Ints, n_classes: Floats, evidence: Floats, is_inherited: Mask
    ) -> Floats:
        by_split = n_terms.astype(np.int64), n_classes, evidence, is_inherited.view(np.uint8)
        return split_penalties(self._asdict(), *by_split)


def width_penalty(n_choices: float) -> float:
    """What the best of so many columns gains by chance, beyond the best of a usual number."""
    return math.log(max(n_choices / constants.FREE_FEATURES, 1))


def stopping_early(config: FitConfig, evidence: float) -> FitConfig:
    """Under automatic pruning, let a branch end where pruning would keep nothing more of it.

    In a forest it ends where shrinkage would leave next to nothing of its split.
    """
    if config.prune != "auto":
        return config
    share = constants.PENALTY_IN_A_FOREST if config.is_in_forest else 1
    penalty = {name: share * x for name, x in Penalty.of(config, evidence)._asdict().items()}
    return config.with_options(penalty=penalty, root_evidence=evidence)


def count_classes(skeleton: Skeleton, total: Floats, node: Ints, count: Floats) -> Floats:
    """The effective number of classes at each split, if `node[i]` has `count[i]` rows of one."""
    share = np.minimum(total[skeleton.children_left], total[skeleton.children_right]) / total
    counted = effective_classes(share[node] * count)
    return np.bincount(node, counted, skeleton.node_count).astype(float)
