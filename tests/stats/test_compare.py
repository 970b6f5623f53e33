import dataclasses
import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import stats
from statsmodels.stats.multitest import multipletests

from otree.stats import compare

METHODS = ["nemenyi", "shaffer", "bergmann-hommel", "bonferroni-dunn", "holm", "hochberg", "hommel"]
STATSMODELS = {
    "bonferroni-dunn": "bonferroni",
    "holm": "holm",
    "hochberg": "simes-hochberg",
    "hommel": "hommel",
}
tied_tables = arrays(
    np.int64,
    array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=6),
    elements=st.integers(0, 3),
)
quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def random_scores(n, k, seed=0):
    return np.random.default_rng(seed).normal(size=(n, k)) + 0.4 * np.arange(k)


def exhaustive_sets(k):
    """Every set of pairs that can be the equal ones, found by labelling in every way."""
    pairs = [frozenset(pair) for pair in itertools.combinations(range(k), 2)]
    return {
        frozenset(pair for pair in pairs if len({labels[i] for i in pair}) == 1)
        for labels in itertools.product(*(range(i + 1) for i in range(k)))
    }


def test_ties_share_the_average_rank():
    scores = {"a": [0.9, 0.5], "b": [0.8, 0.5], "c": [0.1, 0.7]}
    assert compare(scores).average_ranks == {"a": 1.75, "b": 2.25, "c": 2.0}
    assert compare(scores, higher_is_better=False).average_ranks == {"a": 2.25, "b": 1.75, "c": 2.0}


@pytest.mark.parametrize(
    ("row", "ranks"),
    [
        ([0.1 + 0.2, 0.3, 0.5], [2.5, 2.5, 1]),
        ([0.1 + 0.2 - 0.3, 0.0, 0.5], [2.5, 2.5, 1]),
        ([1e9 * (0.1 + 0.2), 3e8 - 1e-7, 1.0], [1.5, 1.5, 3]),
        (np.float32([0.3, np.nextafter(np.float32(0.3), 1), 0.5]), [2.5, 2.5, 1]),
        ([0.3, 0.3 + 1e-9, 0.5], [3, 2, 1]),
        ([1e-20, 2e-20, 0.5], [3, 2, 1]),
        ([0.0, 1e-20, 2e-20], [3, 2, 1]),
        ([0.1, 0.2, 1e30], [3, 2, 1]),
    ],
)
def test_only_rounding_noise_makes_a_tie(row, ranks):
    assert list(compare(np.array([row])).average_ranks.values()) == ranks


def test_omnibus_tests_agree_with_scipy_and_with_anova_on_ranks():
    scores = random_scores(15, 5)
    result, expected = compare(scores), stats.friedmanchisquare(*scores.T)
    assert dataclasses.astuple(result.friedman) == pytest.approx(tuple(expected))

    ranks = stats.rankdata(scores, axis=1)
    between = 15 * ((ranks.mean(axis=0) - 3) ** 2).sum() / 4
    within = ((ranks - ranks.mean(axis=0)) ** 2).sum() / 56
    assert result.iman_davenport.statistic == pytest.approx(between / within)
    assert result.iman_davenport.pvalue == pytest.approx(stats.f.sf(between / within, 4, 56))


def test_ties_are_corrected_for_only_on_request():
    scores = random_scores(15, 5).round()
    corrected = compare(scores, tie_correction=True).friedman.statistic
    assert corrected == pytest.approx(stats.friedmanchisquare(*scores.T).statistic)
    factor = np.mean([stats.tiecorrect(stats.rankdata(row)) for row in scores])
    assert compare(scores).friedman.statistic == pytest.approx(corrected * factor)


@pytest.mark.parametrize("tie_correction", [False, True])
def test_a_fully_tied_table_gives_p_of_one(tie_correction):
    result = compare(np.ones((5, 3)), tie_correction=tie_correction)
    assert result.friedman.pvalue == result.iman_davenport.pvalue == 1
    assert result.wilcoxon(0, 1).pvalue == 1
    assert {t.adjusted_pvalue for method in METHODS for t in result.posthoc(method)} == {1}


@pytest.mark.parametrize("row", [(1, 2, 3), (1, 1, 2)])
def test_a_unanimous_table_gets_the_exact_probability(row):
    tables = list(itertools.product(itertools.permutations(row), repeat=3))
    chance = np.mean([len(set(table)) == 1 for table in tables])
    result = compare([row] * 3, tie_correction=True)
    assert result.iman_davenport.pvalue == pytest.approx(chance)


@pytest.mark.parametrize(("k", "alpha"), [(2, 0.05), (7, 0.01), (25, 0.2)])
def test_critical_differences_are_exceeded_with_probability_alpha(k, alpha):
    result = compare(random_scores(12, k), alpha=alpha)
    error = math.sqrt(k * (k + 1) / 72)
    draws = np.random.default_rng(0).normal(size=(100_000, k)) * error / math.sqrt(2)
    exceeded = np.ptp(draws, axis=1) > result.critical_difference("nemenyi")
    assert exceeded.mean() == pytest.approx(alpha, rel=0.1)
    z = result.critical_difference("bonferroni-dunn") / error
    assert 2 * stats.norm.sf(z) * (k - 1) == pytest.approx(alpha)


@pytest.mark.parametrize(("method", "control"), [("nemenyi", None), ("bonferroni-dunn", 0)])
def test_a_pair_differs_when_it_is_a_critical_difference_apart(method, control):
    result = compare(random_scores(20, 7))
    ranks, tests = result.average_ranks, result.posthoc(method, control)
    assert {test.reject for test in tests} == {False, True}
    for test in tests:
        distance = abs(ranks[test.a] - ranks[test.b])
        assert test.reject == (distance >= result.critical_difference(method))


@pytest.mark.parametrize("alpha", [1e-6, 1e-20])
def test_the_range_of_two_is_normal_far_into_the_tail(alpha):
    found = compare([[1, 2]], alpha=alpha).critical_difference("nemenyi")
    assert found == pytest.approx(stats.norm.isf(alpha / 2))


def test_nemenyi_p_values_are_tails_of_the_studentized_range():
    for test in compare(random_scores(12, 5)).posthoc("nemenyi"):
        expected = stats.studentized_range.sf(abs(test.z) * math.sqrt(2), 5, np.inf)
        assert test.adjusted_pvalue == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("method", STATSMODELS)
@pytest.mark.parametrize("control", [None, 0, 3])
@pytest.mark.parametrize("seed", range(3))
def test_adjustments_agree_with_statsmodels(method, control, seed):
    result = compare(random_scores(8, 6, seed).round())
    tests = result.posthoc(method, control)
    assert len(tests) == (15 if control is None else 5)
    z = [
        (result.average_ranks[t.a] - result.average_ranks[t.b]) / math.sqrt(42 / 48) for t in tests
    ]
    assert [test.z for test in tests] == pytest.approx(z)
    reject, adjusted, *_ = multipletests(2 * stats.norm.sf(np.abs(z)), method=STATSMODELS[method])
    assert [test.adjusted_pvalue for test in tests] == pytest.approx(adjusted)
    assert [test.reject for test in tests] == list(reject)


@pytest.mark.parametrize("k", range(2, 8))
def test_shaffer_and_bergmann_hommel_agree_with_enumeration(k):
    result, sets = compare(random_scores(14, k, seed=k).round(1)), exhaustive_sets(k)
    tests = result.posthoc("bergmann-hommel")
    p = {frozenset((test.a, test.b)): test.pvalue for test in tests}
    for test in tests:
        holding = [s for s in sets if frozenset((test.a, test.b)) in s]
        expected = max(len(s) * min(p[pair] for pair in s) for s in holding)
        assert test.adjusted_pvalue == pytest.approx(min(1, expected))

    expected = 0
    for n_rejected, test in enumerate(result.posthoc("shaffer")):
        n_true = max(len(s) for s in sets if len(s) <= len(p) - n_rejected)
        expected = max(expected, n_true * test.pvalue)
        assert test.adjusted_pvalue == pytest.approx(min(1, expected))


def test_bergmann_hommel_has_a_limit_and_shaffer_has_none():
    assert len(compare(random_scores(20, 10)).posthoc("bergmann-hommel")) == 45
    with pytest.raises(ValueError, match=r"limited to 12.*there are 13.*shaffer"):
        compare(random_scores(20, 13)).posthoc("bergmann-hommel")
    assert len(compare(random_scores(20, 60)).posthoc("shaffer")) == 1770


@quick
@given(tied_tables, st.randoms(use_true_random=False))
def test_nothing_depends_on_column_order(values, random):
    columns = [(f"c{j}", column) for j, column in enumerate(values.T)]
    one, other = compare(dict(columns)), compare(dict(random.sample(columns, len(columns))))
    assert (one.average_ranks, one.friedman) == (other.average_ranks, other.friedman)
    assert (str(one), one.to_latex()) == (str(other), other.to_latex())
    for method in METHODS:
        assert one.posthoc(method) == other.posthoc(method)


@quick
@given(tied_tables, st.booleans())
def test_more_powerful_procedures_never_give_larger_p_values(values, tie_correction):
    result = compare(np.tile(values, (3, 1)), tie_correction=tie_correction)
    assert 0 < result.friedman.pvalue <= 1
    assert 0 < result.iman_davenport.pvalue <= 1
    p = {m: np.array([test.adjusted_pvalue for test in result.posthoc(m)]) for m in METHODS}
    p["raw"] = np.array([test.pvalue for test in result.posthoc("holm")])
    for chain in (
        ["raw", "bergmann-hommel", "shaffer", "holm", "bonferroni-dunn"],
        ["raw", "hommel", "hochberg", "holm"],
        ["raw", "nemenyi", "bonferroni-dunn"],
    ):
        assert (np.diff([p[method] for method in chain], axis=0) >= -1e-12).all()


@pytest.mark.parametrize("n", [6, 20, 70])
def test_wilcoxon_agrees_with_scipy(n):
    scores = random_scores(n, 3)
    expected = stats.wilcoxon(scores[:, 0], scores[:, 2])
    for a, b in [(0, 2), (2, 0)]:
        assert dataclasses.astuple(compare(scores).wilcoxon(a, b)) == pytest.approx(tuple(expected))


def test_wilcoxon_sees_ties_through_rounding_noise():
    a, b = np.random.default_rng(0).integers(1, 7, size=(2, 20))
    result = compare({"a": a * 0.1, "b": b / 10})
    expected = stats.wilcoxon(a, b, zero_method="zsplit")
    assert dataclasses.astuple(result.wilcoxon("a", "b")) == pytest.approx(tuple(expected))
    assert result.win_tie_loss("a", "b") == ((a > b).sum(), (a == b).sum(), (a < b).sum())


def test_the_lower_score_wins_when_lower_is_better():
    result = compare({"a": [1, 1, 2, 3], "b": [2, 2, 2, 2]}, higher_is_better=False)
    assert result.win_tie_loss("a", "b") == (2, 1, 1)


@pytest.mark.parametrize(
    "scores",
    [
        pd.DataFrame({"a": [2.0, 4.0], "b": [1, 3]}, index=["x", "y"]),
        pd.DataFrame({"name": ["x", "y"], "a": [2, 4], "b": [1, 3]}).convert_dtypes(),
        pl.DataFrame({"name": ["x", "y"], "a": [2, 4], "b": [1, 3]}),
        pa.table({"name": ["x", "y"], "a": [2, 4], "b": [1, 3]}),
        {"a": {"x": 2, "y": 4}, "b": {"y": 3, "x": 1}},
        {"a": pd.Series({"x": 2, "y": 4}), "b": pd.Series({"y": 3, "x": 1})},
    ],
)
def test_every_kind_of_table_is_read_by_name(scores):
    result = compare(scores)
    assert result.average_ranks == {"a": 1, "b": 2}
    assert "| y " in result.to_markdown()


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [1, None]}, index=["x", "y"]), "'b' on .* 'y' is missing"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None])}), "'b' on data set 1 is missing"),
        ({"a": {"x": 1, "y": 2}, "b": {"x": 1}}, "'b' on data set 'y' is missing"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 4), "1 on data set 1 is missing"),
        ({"a": [1, np.inf], "b": [1, 2]}, "'a' on data set 1 is infinite"),
        ({"a": ["0,5", "0,6"], "b": [1, 2], "c": [1, 2]}, "'a' on data set 0 is not a number"),
        (pd.DataFrame([[1, 2, 3]], columns=["a", "b", "a"]), "Duplicate classifier name 'a'"),
        (pd.DataFrame(np.eye(2), index=["x", "x"]), "Duplicate data set name 'x'"),
        ({"a": [1, 2]}, "two classifiers.*only 'a'"),
        ({"a": [1, 2], "b": [1]}, "'b' has 1 scores"),
        ({"a": 1, "b": 2}, "'a' needs a score for each"),
        ({"a": [], "b": []}, "no rows"),
        ([[1, 2], [1]], "rows of equal length"),
    ],
)
def test_a_bad_table_is_refused_by_name(scores, message):
    with pytest.raises(ValueError, match=message):
        compare(scores)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: compare(np.eye(2), alpha=5), "alpha"),
        (lambda r: compare(np.eye(2), higher_is_better="no"), "higher_is_better"),
        (lambda r: r.posthoc("tukey"), "method must be one of"),
        (lambda r: r.posthoc("holm", control="z"), "control='z' is not one of"),
        (lambda r: r.posthoc("shaffer", control="a"), "takes no control"),
        (lambda r: r.critical_difference("holm"), "test must be"),
        (lambda r: r.wilcoxon("a", "a"), "both 'a'"),
        (lambda r: r.to_latex(control="a"), "control needs a method"),
        (lambda r: r.to_markdown(float_format="%.2f"), "float_format"),
    ],
)
def test_a_bad_argument_is_refused_by_name(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(compare({"a": [1, 2], "b": [2, 3]}))


SHARES = {"a": [0.9, 0.8, 0.7], "b": [0.8, 0.7, 0.6]}


@pytest.mark.parametrize(
    "naming",
    [
        {"Unnamed: 0": [0, 1, 2]},
        {"dataset": [31, 37, 1461]},
        {"OpenML ID": [31.0, 37.0, 1461.0]},
        {"Unnamed: 0": [0, 1, 2], "source": ["iris", "wine", "zoo"], "task_id": [3, 6, 11]},
        {"source": ["2dplanes", "20", "zoo"]},
        {"Data set": ["3.5mm", "20", "30"]},
    ],
)
def test_columns_that_name_the_data_sets_are_not_ranked(naming):
    result = compare(pd.DataFrame(naming | SHARES))
    assert result.average_ranks == {"a": 1, "b": 2}
    names = naming.get("source", next(iter(naming.values())))
    assert f"| {names[-1]} " in result.to_markdown()


def test_a_classifier_may_have_the_heading_of_an_id():
    assert compare({"index": [0.1, 0.2, 0.3]} | SHARES).average_ranks["index"] == 3


@pytest.mark.parametrize(
    ("column", "culprit"),
    [([31, 37, 1461], "like ids"), (["20", "30", "zoo"], "'zoo'"), (["x", "y", "0.5"], "'x'")],
)
def test_a_first_column_that_may_hold_names_or_scores_is_refused(column, culprit):
    with pytest.raises(ValueError, match=f"'source'.*{culprit}.*call it 'dataset'"):
        compare({"source": column} | SHARES)
