import os
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import average_precision_score, f1_score, make_scorer, roc_auc_score
from sklearn.model_selection import KFold, RandomizedSearchCV, StratifiedKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from otree.multilabel import BinaryRelevance
from otree.stats import compare, evaluate

X, y = load_iris(return_X_y=True)
IRIS = {"iris": (X, y)}
BOTH = {**IRIS, "wine": load_wine(return_X_y=True)}
TREE = DecisionTreeClassifier(random_state=0)


def entries(folder):
    return list(folder.rglob("output.pkl"))


@pytest.fixture
def fits(monkeypatch):
    """The training rows of each fit of a GaussianNB."""
    seen, fit = [], GaussianNB.fit

    def record(self, X, y):
        seen.append(X)
        return fit(self, X, y)

    monkeypatch.setattr(GaussianNB, "fit", record)
    return seen


def test_scores_and_sizes_are_those_of_cross_validate():
    result = evaluate({"tree": TREE, "bayes": GaussianNB()}, BOTH, scoring=["f1_macro", "accuracy"])
    for name, data in BOTH.items():
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        run = cross_validate(
            TREE, *data, cv=folds, scoring=["f1_macro", "accuracy"], return_estimator=True
        )
        assert result.scores["tree"][name] == run["test_f1_macro"].mean()
        assert result.metrics["accuracy"]["tree"][name] == run["test_accuracy"].mean()
        assert result.sizes["tree"][name] == np.mean([t.get_n_leaves() for t in run["estimator"]])
        assert np.isnan(result.sizes["bayes"][name])
    assert compare(result).average_ranks == compare(pd.DataFrame(result.scores)).average_ranks
    assert compare(result.fit_times).n_datasets == compare(result.predict_times).n_datasets == 2
    assert not hasattr(TREE, "tree_")


def test_a_regression_target_of_whole_numbers_is_not_stratified():
    data, tree = load_diabetes(return_X_y=True), DecisionTreeRegressor(max_depth=2, random_state=0)
    expected = cross_validate(tree, *data, cv=KFold(3, shuffle=True, random_state=7))["test_score"]
    result = evaluate([tree], [("diabetes", *data)], cv=3, random_state=7)
    assert result.scores == {repr(tree): {"diabetes": expected.mean()}}


@pytest.mark.parametrize("cv", [2, KFold(2, shuffle=True), KFold(2).split(X)])
def test_all_estimators_get_the_same_folds_even_unseeded(fits, cv):
    models = {"a": GaussianNB(), "b": GaussianNB()}
    evaluate(models, {"one": (X, y), "two": (X, y)}, cv=cv, random_state=None)
    assert len(fits) == 8
    np.testing.assert_array_equal(fits[0::2], fits[1::2])


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, sparse.coo_matrix, np.ndarray.tolist]
)
def test_every_kind_of_data_gives_the_same_scores(convert, tmp_path):
    result = evaluate([TREE], {"iris": (convert(X), y)}, cache=tmp_path)
    assert result.scores == evaluate([TREE], IRIS).scores


def test_sizes_look_inside_pipelines_and_ensembles():
    forest = RandomForestClassifier(3, max_depth=1, random_state=0)
    result = evaluate({"forest": make_pipeline(FunctionTransformer(), forest)}, IRIS, cv=2)
    assert result.sizes == {"forest": {"iris": 6}}


def test_the_progress_bar_can_be_turned_off(capsys):
    evaluate([TREE], IRIS)
    assert "5/5" in capsys.readouterr().err
    evaluate([TREE], IRIS, verbose=False)
    assert capsys.readouterr().err == ""


def test_a_failing_fit_is_reported_and_loses_nothing_else(tmp_path):
    holed = X.copy()
    holed[0, 0] = np.nan
    models, data = {"tree": TREE, "bayes": GaussianNB()}, {**IRIS, "holed": (holed, y)}
    with pytest.warns(FitFailedWarning, match="'bayes' on 'holed': ValueError.*NaN"):
        result = evaluate(models, data, cache=tmp_path)
    assert {(f.estimator, f.dataset) for f in result.failures} == {("bayes", "holed")}
    assert pd.DataFrame(result.scores).notna().to_numpy().sum() == 3
    assert len(entries(tmp_path)) == 15
    assert "5 of the fits failed" in repr(result)
    with pytest.raises(ValueError, match="'bayes' on data set 'holed' is missing"):
        compare(result)


def test_a_fit_that_kills_its_worker_loses_nothing_else():
    fatal = make_pipeline(FunctionTransformer(lambda X: os._exit(1)), TREE)
    cv = [next(KFold(2, shuffle=True, random_state=0).split(X))]
    with pytest.warns(FitFailedWarning, match="'fatal' on 'iris': The worker process died"):
        result = evaluate({"fatal": fatal, "tree": TREE}, IRIS, cv=cv, n_jobs=2)
    assert result.scores["tree"] == evaluate({"tree": TREE}, IRIS, cv=cv).scores["tree"]


def test_parallel_results_equal_serial_ones():
    with joblib.parallel_config(backend="threading"):
        parallel = evaluate([TREE, GaussianNB()], BOTH, n_jobs=2)
    serial = evaluate([TREE, GaussianNB()], BOTH)
    assert [f.scores for f in parallel.folds] == [f.scores for f in serial.folds]


def test_an_interrupted_run_resumes(fits, tmp_path, monkeypatch):
    fit = GaussianNB.fit

    def interrupt(self, X, y):
        if len(fits) == 3:
            raise KeyboardInterrupt
        return fit(self, X, y)

    with monkeypatch.context() as patch:
        patch.setattr(GaussianNB, "fit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            evaluate([GaussianNB()], IRIS, cache=tmp_path)
    resumed = evaluate([GaussianNB()], IRIS, cache=tmp_path)
    assert len(fits) == 5
    entry = entries(tmp_path)[0]
    entry.write_bytes(entry.read_bytes()[:20])
    for _ in range(2):  # the damaged entry is computed again, and then mended
        assert evaluate([GaussianNB()], IRIS, cache=tmp_path).scores == resumed.scores
        assert len(fits) == 6


def test_the_cache_keeps_to_a_subfolder(tmp_path):
    evaluate([TREE], IRIS, cv=2, cache=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["otree-folds"]


def scaled(factor):
    return make_pipeline(FunctionTransformer(lambda X: X * factor), GaussianNB())


@pytest.mark.parametrize(
    "change",
    [
        {"estimators": {"m": scaled(2)}},
        {"estimators": {"m": scaled(1).set_params(gaussiannb__var_smoothing=0.1)}},
        {"estimators": {"m": make_pipeline(FunctionTransformer(lambda X: X + 1), GaussianNB())}},
        {"datasets": {"iris": (X + np.eye(150, 4, k=-70) * 1e-9, y)}},
        {"datasets": {"iris": (X, 2 - y)}},
        {"datasets": {"iris": (pd.DataFrame(X), y)}},
        {"scoring": "f1_macro"},
        {"random_state": 1},
    ],
)
def test_the_cache_is_used_only_while_nothing_changes(fits, tmp_path, change):
    call = {"estimators": {"m": scaled(1)}, "datasets": IRIS, "cv": 2, "cache": tmp_path}
    evaluate(**call)
    evaluate(**call | {"estimators": {"m": scaled(1)}, "datasets": {"iris": (X.copy(), y)}})
    assert len(fits) == 2
    evaluate(**call | change)
    assert len(fits) == 4


def test_the_cache_follows_parameters_that_refer_to_themselves(tmp_path):
    for deepest, n_entries in [(3, 2), (3, 2), (4, 4)]:
        depths = {"max_depth": stats.randint(1, deepest)}
        search = RandomizedSearchCV(TREE, depths, n_iter=1, cv=2, random_state=0)
        evaluate({"search": search}, IRIS, cv=2, cache=tmp_path)
        assert len(entries(tmp_path)) == n_entries


def test_the_cache_outlives_the_process_and_notices_edited_code(tmp_path):
    script = """
import pandas as pd
from sklearn.base import BaseEstimator
from otree.stats import evaluate

class Model(BaseEstimator):
    def fit(self, X, y): print("fit", end=" ")
    def predict(self, X): return X
    def score(self, X, y): return SCORE if X.columns[0] in {"a", "b", "c"} else 0

X = pd.DataFrame({"a": pd.Categorical(list("xyxy")), "b": list("abcd"), "c": 1.5})
run = evaluate({"m": Model()}, {"d": (X, X.a)}, cv=2, cache="cache", verbose=False)
print(run.scores["m"]["d"])
"""

    def run(*scores, before=""):
        code = before + "".join(script.replace("SCORE", score) for score in scores)
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)

    elsewhere = script.replace("SCORE", "1").replace('"cache"', '"other"')
    assert run("1", before=elsewhere) == "fit fit 1.0\n" * 2
    assert run("1", "2") == "1.0\nfit fit 2.0\n"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimators": TREE}, "estimators must be a dict or a list"),
        ({"estimators": [TREE, TREE]}, "Duplicate name 'DecisionTree"),
        ({"estimators": {"t": DecisionTreeClassifier}}, "Estimator 't'"),
        ({"datasets": {}}, "datasets is empty"),
        ({"datasets": (X, y)}, "datasets must be"),
        ({"datasets": {"d": X}}, "'d' must be a pair"),
        ({"datasets": {"d": (X, y[1:])}}, "data set 'd'.*inconsistent"),
        ({"cv": 1}, "cv must be"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"cache": __file__}, "cache must be a folder"),
    ],
)
def test_a_bad_argument_is_refused_by_name(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate(**{"estimators": [TREE], "datasets": IRIS} | change)


LABELS = (X[:, :2] > [5.8, 3]).astype(int)
EVEN, ODD = np.arange(0, 150, 2), np.arange(1, 150, 2)


@pytest.mark.parametrize("names", [[0, 1], [1, 2], ["a", "b"]])
def test_two_labels_are_not_scored_as_two_classes(names):
    model, Y = BinaryRelevance(GaussianNB()), pd.DataFrame(LABELS, columns=names)
    scoring = {
        "precision": "average_precision",
        "auc": make_scorer(roc_auc_score, response_method="predict_proba"),
        "names": lambda model, X, y: model.classes_.tolist() == names,
        "score": None,
    }
    run = evaluate([make_pipeline(model)], {"d": (X, Y)}, cv=[(EVEN, ODD)], scoring=scoring)
    model.fit(X[EVEN], LABELS[EVEN])
    assert run.folds[0].scores == {
        "precision": average_precision_score(LABELS[ODD], model.decision_function(X[ODD])),
        "auc": roc_auc_score(LABELS[ODD], model.predict_proba(X[ODD])),
        "names": 1,
        "score": model.score(X[ODD], LABELS[ODD]),
    }


@pytest.mark.parametrize("row", [set, list, tuple])
@pytest.mark.parametrize("column", [list, pd.Series])
def test_label_sets_are_scored_and_sized_even_if_a_fold_lacks_a_label(row, column):
    Y = np.column_stack([np.arange(150) == 1, LABELS])
    sets = column([row(np.array([*"abc"])[has > 0].tolist()) for has in Y])
    model = BinaryRelevance(random_state=0)
    fold = evaluate([model], {"d": (X, sets)}, cv=[(EVEN, ODD)], scoring="f1_micro").folds[0]
    absent, *members = model.fit(X[EVEN], Y[EVEN]).estimators_
    assert fold.scores["f1_micro"] == f1_score(Y[ODD], model.predict(X[ODD]), average="micro")
    assert absent is None
    assert fold.size == sum(member.get_n_leaves() for member in members)
    assert not evaluate([model], {"d": (X, sets)}, cv=2, scoring="f1_micro").failures
