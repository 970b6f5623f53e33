"""Post-hoc procedures: p-values adjusted for the number of comparisons."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from otree._typing import Floats

TITLES = {
    "nemenyi": "Nemenyi",
    "shaffer": "Shaffer",
    "bergmann-hommel": "Bergmann-Hommel",
    "bonferroni-dunn": "Bonferroni-Dunn",
    "holm": "Holm",
    "hochberg": "Hochberg",
    "hommel": "Hommel",
}
_ALL_PAIRS_ONLY = ("nemenyi", "shaffer", "bergmann-hommel")

# 12 classifiers have 4.2 million partitions, and 13 have 28 million.
_MAX_BERGMANN_HOMMEL = 12

# SciPy takes the tail of the range as 1 - cdf, which is noise further out than this. There,
# Bonferroni's bound is tight.
_FAR_TAIL = 1e-10


@dataclass(frozen=True)
class PairTest:
    """The post-hoc test of one pair of classifiers.

    Attributes
    ----------
    a, b : str or int
        The two classifiers. Among all pairs, `a` has the better average rank. Against a
        control, `b` is the control.
    z : float
        The average rank of `a` less that of `b`, in standard errors: negative if `a` is better.
    pvalue : float
        The two-sided p-value of `z`, not adjusted.
    adjusted_pvalue : float
        The p-value adjusted for the whole family of comparisons.
    reject : bool
        Whether `adjusted_pvalue` is at most alpha, that is, whether the two differ.
    """

    a: Hashable
    b: Hashable
    z: float
    pvalue: float
    adjusted_pvalue: float
    reject: bool


def standard_error(n_datasets: int, k: int) -> float:
    """Return the standard error of the difference between two average ranks."""
    return math.sqrt(k * (k + 1) / (6 * n_datasets))


def critical_value(test: str, k: int, alpha: float) -> float:
    """Return the smallest |z| that `test` finds significant among `k` classifiers."""
    if test == "nemenyi":
        if alpha < _FAR_TAIL:
            return float(stats.norm.isf(alpha / (k * (k - 1))))
        return float(stats.studentized_range.isf(alpha, k, np.inf)) / math.sqrt(2)
    if test == "bonferroni-dunn":
        return float(stats.norm.isf(alpha / (2 * (k - 1))))
    raise ValueError(
        f"test must be 'nemenyi' or 'bonferroni-dunn', got {test!r}. "
        "The other procedures have no single critical difference."
    )


def pair_tests(
    ranks: Floats, names: list[Hashable], method: str, control: int | None, alpha: float
) -> list[PairTest]:
    """Test all pairs of columns, or each against column `control`; smallest p-value first."""
    n, k = ranks.shape
    _check_method(method, k, control is not None)
    if control is None:
        first, second = np.triu_indices(k, 1)
    else:
        first, second = np.delete(np.arange(k), control), np.full(k - 1, control)
    # Rank sums are exact, so equal distances give equal p-values.
    sums = ranks.sum(axis=0)
    z = (sums[first] - sums[second]) / (n * standard_error(n, k))
    order = np.argsort(-np.abs(z), kind="stable")
    first, second, z = first[order], second[order], z[order]
    p = 2 * stats.norm.sf(np.abs(z))

    if method == "nemenyi":
        adjusted = _nemenyi(z, p, k)
    elif method == "shaffer":
        adjusted = _shaffer(p, k)
    elif method == "bergmann-hommel":
        adjusted = _bergmann_hommel(p, list(zip(first, second, strict=True)), k)
    else:
        adjusted = _FOR_ANY_FAMILY[method](p)
    return [
        PairTest(names[i], names[j], float(z_), float(p_), float(q), bool(q <= alpha))
        for i, j, z_, p_, q in zip(first, second, z, p, np.minimum(adjusted, 1.0), strict=True)
    ]


def _check_method(method: str, k: int, has_control: bool) -> None:
    if not isinstance(method, str) or method not in TITLES:
        raise ValueError(f"method must be one of {', '.join(map(repr, TITLES))}; got {method!r}.")
    if has_control and method in _ALL_PAIRS_ONLY:
        raise ValueError(
            f"method={method!r} compares all pairs and takes no control. "
            f"Against a control, use one of {', '.join(map(repr, _FOR_ANY_FAMILY))}."
        )
    if method == "bergmann-hommel" and k > _MAX_BERGMANN_HOMMEL:
        raise ValueError(
            "Bergmann-Hommel visits every partition of the classifiers, so it is limited to "
            f"{_MAX_BERGMANN_HOMMEL} of them, and there are {k}. Use Shaffer's procedure "
            "(method='shaffer'), which is nearly as powerful."
        )


# Each procedure takes p-values in ascending order, and may return values above 1.


def _bonferroni(p: Floats) -> Floats:
    return len(p) * p


def _holm(p: Floats) -> Floats:
    return np.maximum.accumulate(np.arange(len(p), 0, -1) * p)


def _hochberg(p: Floats) -> Floats:
    return np.minimum.accumulate(np.arange(1, len(p) + 1) * p[::-1])[::-1]


def _hommel(p: Floats) -> Floats:
    """Take the largest Simes p-value among the subsets that hold each hypothesis.

    Of the subsets of one size, the worst adds the largest other p-values.
    """
    adjusted = p.copy()
    for size in range(2, len(p) + 1):
        simes = np.min(size * p[-size:] / np.arange(1, size + 1))
        adjusted = np.maximum(adjusted, np.minimum(size * p, simes))
    return adjusted


_FOR_ANY_FAMILY = {
    "bonferroni-dunn": _bonferroni,
    "holm": _holm,
    "hochberg": _hochberg,
    "hommel": _hommel,
}


def _nemenyi(z: Floats, p: Floats, k: int) -> Floats:
    distinct, position = np.unique(np.abs(z), return_inverse=True)
    tail = stats.studentized_range.sf(distinct * math.sqrt(2), k, np.inf)[position]
    bound = _bonferroni(p)
    return np.where(bound < _FAR_TAIL, bound, np.clip(tail, p, bound))


def possible_true_counts(k: int) -> list[int]:
    """Return how many of the pairwise equalities among `k` classifiers can hold at once."""
    # Bit t of reachable[n] says that n classifiers can have exactly t equal pairs.
    reachable = [1]
    for n in range(1, k + 1):
        bits = 0
        for group in range(1, n + 1):
            bits |= reachable[n - group] << math.comb(group, 2)
        reachable.append(bits)
    return [t for t in range(math.comb(k, 2) + 1) if reachable[k] >> t & 1]


def _shaffer(p: Floats, k: int) -> Floats:
    """Holm's procedure, counting only the hypotheses that can still be true together."""
    counts = np.array(possible_true_counts(k))
    remaining = np.arange(len(p), 0, -1)
    return np.maximum.accumulate(counts[np.searchsorted(counts, remaining, "right") - 1] * p)


def partitions(k: int) -> NDArray[np.int8]:
    """Return every partition of `k` items as a column that gives each item's group."""
    groups = np.zeros((1, 1), dtype=np.int8)
    for _ in range(1, k):
        # The next item joins one of the groups so far, or opens the next one.
        n_groups = groups.max(axis=0) + 1
        grown = []
        for group in range(len(groups) + 1):
            parents = groups.compress(n_groups >= group, axis=1)
            grown.append(np.vstack([parents, np.full(parents.shape[1], group, dtype=np.int8)]))
        groups = np.hstack(grown)
    return groups


def _bergmann_hommel(p: Floats, pairs: list[tuple[int, int]], k: int) -> Floats:
    """Take the largest |I| * min(p in I) among the exhaustive sets I that hold each pair.

    An exhaustive set is the set of pairs that share a group in some partition.
    """
    groups = partitions(k)
    size = np.zeros(groups.shape[1], dtype=np.int8)
    smallest = np.zeros(groups.shape[1])
    for (i, j), pvalue in zip(pairs[::-1], p[::-1], strict=True):
        together = groups[i] == groups[j]
        size += together
        smallest[together] = pvalue
    bound = size * smallest
    return np.array([bound[groups[i] == groups[j]].max() for i, j in pairs])
