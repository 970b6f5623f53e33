"""The tables of Demšar (2006) and García and Herrera (2008), where a copy is at hand."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from otree.stats import compare
from otree.stats._posthoc import partitions, possible_true_counts

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"
KEYS = {
    "nemenyi": "nemenyi",
    "bonferroni-dunn": "bonferroni",
    "holm": "holm",
    "hochberg": "hochberg",
    "hommel": "hommel",
    "shaffer": "shaffer_static",
    "bergmann-hommel": "bergmann_hommel",
}
pytestmark = pytest.mark.skipif(not REFERENCE.is_dir(), reason="../shared/reference is absent")


def close(value, tolerance=1e-9):
    return pytest.approx(value, abs=tolerance, rel=0)


@pytest.fixture(scope="module")
def expected():
    return json.loads((REFERENCE / "expected.json").read_text())


@pytest.fixture(params=["demsar2006", "demsar2006_published_ranks", "garcia_herrera2008"])
def case(request, expected):
    block = expected[request.param]
    scores = pd.read_csv(REFERENCE / block["file"], index_col=0)
    if change := block.get("override"):
        scores.loc[change["dataset"], change["classifier"]] = change["value"]
    return scores, block


def test_ranks_and_omnibus_tests(case):
    scores, block = case
    assert list(compare(scores).average_ranks.values()) == close(block["average_ranks"]["values"])
    for suffix in ("", "_tie_corrected"):
        result = compare(scores, tie_correction=bool(suffix))
        for name in ("friedman", "iman_davenport"):
            assert getattr(result, name).statistic == close(block[name + suffix]["statistic"])
            assert getattr(result, name).pvalue == close(block[name + suffix]["p_value"])


@pytest.mark.parametrize("test", ["nemenyi", "bonferroni-dunn"])
@pytest.mark.parametrize("alpha", ["0.05", "0.10"])
def test_critical_differences(case, expected, test, alpha):
    scores, block = case
    key = test.replace("-", "_")
    found = compare(scores, alpha=float(alpha)).critical_difference(test)
    assert found == close(block["critical_difference"][key][alpha], 1e-6)
    values = expected["critical_values"]
    for k, value in zip(values["k"], values[key][alpha], strict=True):
        found = compare(np.ones((1, k)), alpha=float(alpha)).critical_difference(test)
        assert found / math.sqrt(k * (k + 1) / 6) == close(value, 1e-6)


@pytest.mark.parametrize("method", KEYS)
def test_posthoc_procedures(case, method):
    scores, block = case
    families = {None: block["all_pairs"], **block["versus_control"]["by_control"]}
    for control, family in families.items():
        if KEYS[method] not in family:
            continue
        pairs = family.get("pairs") or [(other, control) for other in family["others"]]
        tests = {frozenset((t.a, t.b)): t for t in compare(scores).posthoc(method, control)}
        assert len(tests) == len(pairs)
        for i, (a, b) in enumerate(pairs):
            test = tests[frozenset((a, b))]
            assert (test.z if test.a == a else -test.z) == close(family["z"][i])
            assert test.pvalue == close(family["raw"][i])
            tolerance = 1e-6 if method == "nemenyi" else 1e-9
            assert test.adjusted_pvalue == close(family[KEYS[method]][i], tolerance)


def test_counts_of_exhaustive_sets_and_true_hypotheses(expected):
    for k, count in expected["exhaustive_sets"]["count"].items():
        assert partitions(int(k)).shape[1] - 1 == count
    for k, counts in expected["shaffer_true_counts"]["S"].items():
        assert possible_true_counts(int(k)) == counts
