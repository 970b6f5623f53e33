"""`weight_digits`: round weights, and the shortest thresholds that part the rows alike."""

import itertools
import re
from decimal import ROUND_CEILING, Context, Decimal

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import mixed, plane

from otree import ObliqueTreeClassifier, ObliqueTreeRegressor, export_text
from otree._kernels.common import shortest

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def digits(number):
    return len(Decimal(repr(float(number))).normalize().as_tuple().digits)


def fewest_digits(low, high):
    """Of any decimal that is read as a double in [low, high]."""
    if low <= 0 <= high:
        return 1
    start = Decimal(repr(float(low)))
    return next(
        n for n in itertools.count(1) if float(Context(n, ROUND_CEILING).plus(start)) <= high
    )


def stump(X, y, **options):
    return ObliqueTreeClassifier(max_depth=1, **options).fit(X, y)


@pytest.mark.parametrize("n_digits", [1, 2, 3, 6])
def test_weights_are_the_exact_ones_rounded(n_digits):
    X, y = plane(3000, noise=0.3)
    exact = naive.root_weights(stump(X, y, weight_digits=None))
    expected = [float(f"{weight:.{n_digits}g}") for weight in exact]
    assert naive.root_weights(stump(X, y, weight_digits=n_digits)).tolist() == expected


@pytest.mark.parametrize("n_digits", [15, 16, 17, 400])
def test_more_digits_than_a_double_has_change_nothing(n_digits):
    X, y = plane(noise=0.3)
    exact, found = (naive.root_weights(stump(X, y, weight_digits=n)) for n in (None, n_digits))
    np.testing.assert_allclose(found, exact, rtol=1e-14)


@quick
@given(st.lists(st.floats(-1.5, 1.5), min_size=4, max_size=4), st.integers(-9, 9))
def test_a_sum_is_scaled_to_weights_that_people_can_read(powers, shared):
    X, y = plane(noise=0.3)
    weights = abs(naive.root_weights(stump(X * 10.0 ** np.add(powers, shared), y)))
    assert max(map(digits, weights)) <= 2
    assert 0.01 <= weights.min() <= weights.max() < 1000


def test_the_smallest_weight_stays_readable_where_not_all_can():
    X, y = plane(noise=0.3)
    assert 0.01 <= abs(naive.root_weights(stump(X * [1, 1e7, 1, 1], y))).min() < 0.1


def test_two_timestamps_get_the_digits_that_their_difference_needs():
    random = np.random.default_rng(0)
    start, wait = random.uniform(0, 1e5, 40_000), random.uniform(0, 3000, 40_000)
    X, y = np.c_[start, (start + wait) / 1.045], wait > 1500
    tree = stump(X, y)
    assert max(map(digits, naive.root_weights(tree))) in (3, 4)
    assert tree.score(X, y) > stump(X, y, weight_digits=None).score(X, y) - 0.03 > 0.9


@pytest.mark.parametrize("unit", ["D", "h", "s"])
def test_a_date_in_a_sum_prints_a_round_weight(unit):
    random = np.random.default_rng(0)
    age, amount = random.integers(1000, size=2000), random.normal(size=2000)
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(age, unit)
    tree = stump(pd.DataFrame({"joined": joined, "amount": amount}), age / 317 + amount > 1.5)
    terms = export_text(tree).split(" <=")[0]
    assert "(joined - " in terms
    assert max(map(digits, re.findall(r"([\d.]+) \*", terms))) <= 2


@pytest.mark.parametrize(
    "scales", [[1e-300] * 4, [1e300] * 4, [1e-300, 1e300, 1, 1], [1e-150, 1e150, 1e20, 1e-20]]
)
def test_extreme_scales_get_round_weights_too(scales):
    X, y = plane(2000)
    tree = stump(X * scales, y)
    assert tree.score(X * scales, y) > 0.97
    assert max(map(digits, naive.root_weights(tree))) <= 2
    np.testing.assert_array_equal(tree.apply(X * scales), naive.leaves(tree, X * scales))


@settings(quick, max_examples=500)
@given(
    st.floats(-10, 10, allow_subnormal=False).filter(lambda x: x == 0 or abs(x) > 1e-3),
    st.floats(-12, 1),
    st.floats(0, 1),
    st.sampled_from([-300, -30, -3, 0, 5, 25, 300]),
)
def test_the_shortest_number_of_a_range_is_that_of_a_search(start, log_width, place, power):
    low, high = start * 10.0**power, (start + 10**log_width) * 10.0**power
    (found,) = shortest(*np.array([[low], [high], [low + place * (high - low)]]))
    assert low <= found <= high
    assert digits(found) == fewest_digits(low, high)


@pytest.mark.parametrize("kind", [ObliqueTreeClassifier, ObliqueTreeRegressor])
@pytest.mark.parametrize(
    "options",
    [{}, {"prune": None}, {"refine": 2}, {"prune": "reduced_error"}, {"ccp_alpha": 0.01}],
    ids=str,
)
@settings(quick, max_examples=8)
@given(seed=st.integers(0, 10**6), unit=st.sampled_from([1e-5, 1, 3e7]))
def test_thresholds_are_the_shortest_that_part_the_rows_alike(kind, options, seed, unit):
    X, labels, score = mixed(300, seed)
    X, y = X[["a", "b", "d"]] * unit, labels if kind is ObliqueTreeClassifier else score
    tree = kind(random_state=0, **options).fit(X, y)
    reaches = tree.decision_path(X).toarray().T == 1
    np.testing.assert_array_equal(reaches.sum(axis=1), tree.tree_.n_node_samples)
    for split in tree.get_splits():
        sums = sum(weight * X[name] for name, weight in split.weights.items())
        below, above = sums[reaches[split.left]].max(), sums[reaches[split.right]].min()
        assert below < split.threshold < above
        assert digits(split.threshold) == fewest_digits(below, above)


@pytest.mark.parametrize(
    ("below", "above", "threshold"), [(39, 40, 39), (0.5, 0.6, 0.5), (0.3, 0.4, 0.35), (-7, 9, 1)]
)
def test_a_threshold_is_a_training_value_only_if_single_precision_holds_it(below, above, threshold):
    X, y = np.repeat([[below], [above]], 20, axis=0), np.repeat([0, 1], 20)
    tree = stump(X, y)
    assert tree.get_splits()[0].threshold == threshold
    np.testing.assert_array_equal(tree.predict(X.astype(np.float32)), y)
