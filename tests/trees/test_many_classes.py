"""A large tree of many classes keeps only the counts that are not zero."""

import json
import pickle
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from otree import ObliqueForestClassifier, ObliqueTreeClassifier, export_text, load, save
from otree.multilabel import PairwiseRanking


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    X = random.random((4000, 2))
    cells = ((X + random.normal(0, 0.02, X.shape)).clip(0, 0.999) * 20).astype(int)
    return X, cells @ [20, 1]


@pytest.mark.parametrize(
    "model",
    [
        ObliqueTreeClassifier(),
        ObliqueTreeClassifier(prune=None),
        ObliqueTreeClassifier(prune="cv", prune_metric="log_loss", random_state=0),
        ObliqueForestClassifier(2, random_state=0),
    ],
    ids=repr,
)
def test_sparse_counts_give_the_bits_of_dense_ones(table, model, tmp_path):
    X, y = table
    with mock.patch("otree._fitting.node_statistics._MOST_DENSE_CLASSES", 1000):
        expected = model.fit(X, y).predict_proba(X)
        (dense, *_), labels = model._as_model().trees, model.predict(X)
    save(model.fit(X, y), tmp_path / "model.json")
    for each in (model, pickle.loads(pickle.dumps(model)), load(tmp_path / "model.json")):
        assert each._as_model().trees[0].is_sparse
        np.testing.assert_array_equal(each.predict_proba(X), expected)
        np.testing.assert_array_equal(each.predict_proba(X[7:8]), expected[7:8])
        np.testing.assert_array_equal(each.predict(X), labels)
        np.testing.assert_array_equal(each._as_model().trees[0].value, dense.value)


def test_fitting_predicting_and_saving_need_no_table_of_nodes_by_classes(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(6000, 3)), np.arange(6000) % 2000
    tracemalloc.start()
    try:
        model = ObliqueTreeClassifier(prune=None).fit(X, y)
        assert model.score(X, y) == 1
        save(model, tmp_path / "model.json")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 2000 * model.tree_.node_count / 3


def test_such_a_tree_prints_or_says_that_it_is_too_large(table):
    model = ObliqueTreeClassifier().fit(*table)
    limit = mock.patch("otree._model.tree._MAX_DENSE_CELLS", 1000)
    with limit, pytest.raises(ValueError, match="nodes and classes"):
        export_text(model)
    assert "predict" in export_text(model)


@pytest.mark.parametrize(
    ("key", "entry", "message"),
    [
        ("start", 10**9, "start must rise"),
        ("column", 400, "out of range"),
        ("column", 0, "must rise within"),
        ("weight", -1, "negative"),
        ("shape", 3, "shape"),
    ],
)
def test_damaged_counts_are_refused(table, tmp_path, key, entry, message):
    save(ObliqueTreeClassifier().fit(*table), file := tmp_path / "model.json")
    document = json.loads(file.read_text())
    document["model"]["tree"]["sparse_value"][key][1] = entry
    file.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        load(file)


def test_too_many_duels_are_refused_before_any_is_fitted():
    with pytest.raises(ValueError, match="199,990,000 pairs of labels"):
        PairwiseRanking().fit(np.zeros((4, 1)), np.eye(4, 20_000, dtype=bool))


def test_a_stored_file_with_sparse_counts_gives_its_old_numbers():
    model = load(Path(__file__).parents[1] / "export" / "version-2" / "sparse-counts.json")
    assert model.tree_.is_sparse
    expected = [0.9245482408709499, 0.06783374097803904, 0.00761801815101122]
    np.testing.assert_allclose(model.predict_proba([[7.0]]), [expected], rtol=1e-14)


def test_the_intercepts_of_many_classes_pay_for_no_split():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 2))
    y = (X[:, :1] * random.normal(size=40) + random.gumbel(size=(4000, 40))).argmax(axis=1)
    assert ObliqueTreeClassifier(leaf_model="linear").fit(X, y).get_n_leaves() == 1


@pytest.mark.parametrize(
    ("model", "n_classes", "limit"),
    [
        (ObliqueTreeClassifier(leaf_model="additive"), 513, "512"),
        (ObliqueForestClassifier(leaf_model="linear"), 513, "512"),
        (ObliqueTreeClassifier(), 2**15 + 1, "32,768"),
    ],
    ids=str,
)
def test_too_many_classes_are_refused_before_anything_is_grown(model, n_classes, limit):
    y = np.arange(4 * n_classes) % n_classes
    with (
        mock.patch("otree._fitting.growing.Builder", None),
        pytest.raises(ValueError, match=f"{n_classes:,} classes.*the limit is {limit}"),
    ):
        model.fit(y[:, None], y)
