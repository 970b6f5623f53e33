"""Fits and predictions on Dask tables, against the same rows in memory."""

import os
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from made_up import mixed, rare_risk
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss, mean_poisson_deviance, mean_squared_error

import otree
from otree import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    ObliqueTreeClassifier,
    ObliqueTreeRegressor,
)
from otree._fitting.partitioned import pieces
from otree.multilabel import BinaryRelevance
from otree.stats import evaluate

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

N_ROWS, PIECE_ROWS = 12_000, 2000
X, labels, score = mixed(N_ROWS)
TABLES = Path(__file__).parents[3] / "shared" / "data" / "tables"
TEST = mixed(6000, seed=1)


@pytest.fixture(autouse=True)
def small_pieces():
    """Tasks run in this process, unless a test asks for the cluster."""
    with dask.config.set({"otree.piece-size": PIECE_ROWS * 256, "scheduler": "synchronous"}):
        yield


def spread(*columns, n=5):
    """As Dask collections with like partitions."""
    return [
        dd.from_pandas(pd.Series(each) if each.ndim == 1 else each, npartitions=n, sort=False)
        for each in columns
    ]


def from_parts(*parts):
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=parts[0][:0], verify_meta=False)


def target_for(model, classes=labels, numbers=score):
    if is_classifier(model):
        return classes
    return np.exp(numbers / 2) if model.criterion in ("poisson", "gamma") else numbers


def held_out_loss(model):
    y = target_for(model, *TEST[1:])
    if is_classifier(model):
        return log_loss(y, model.predict_proba(TEST[0]))
    loss = mean_squared_error if model.criterion == "squared_error" else mean_poisson_deviance
    return loss(y, model.predict(TEST[0]))


def answers(model, table):
    return getattr(model, "predict_proba", model.predict)(table)


TREES = [
    ObliqueTreeClassifier(),
    ObliqueTreeClassifier(class_weight="balanced", criterion="gini"),
    ObliqueTreeClassifier(prune="pessimistic", ccp_alpha=0.002),
    ObliqueTreeClassifier(max_leaf_nodes=8),
    ObliqueTreeClassifier(leaf_model="additive"),
    ObliqueTreeRegressor(),
    ObliqueTreeRegressor(criterion="poisson"),
    ObliqueTreeRegressor(criterion="gamma", prune="pessimistic"),
    ObliqueTreeRegressor(monotonic_cst={"a": 1, "b": -1}),
    ObliqueTreeRegressor(leaf_model="linear"),
    ObliqueTreeRegressor(leaf_model="additive", criterion="poisson"),
]


@pytest.mark.parametrize("weights", ["none", "counts", "shares"])
@pytest.mark.parametrize("model", TREES, ids=repr)
def test_a_table_of_one_piece_gives_the_local_tree(model, weights):
    table, y = X[:480], target_for(model)[:480]
    weight = {"counts": np.arange(480) % 3, "shares": np.linspace(0, 0.01, 480)}.get(weights)
    local = clone(model).set_params(random_state=0).fit(table, y, weight)
    parts = spread(table, y) if weight is None else spread(table, y, weight)
    found = clone(local).fit(*parts)
    np.testing.assert_allclose(answers(found, TEST[0]), answers(local, TEST[0]), atol=1e-9)
    for name in ("impurity", "n_node_samples", "evidence", "margin", "value"):
        expected = getattr(local.tree_, name)
        np.testing.assert_allclose(getattr(found.tree_, name), expected, atol=1e-8, err_msg=name)


@pytest.mark.parametrize("model", TREES, ids=repr)
def test_a_larger_table_gives_as_good_a_tree_with_the_counts_of_all_rows(model, tmp_path):
    y, sizes, make = target_for(model), [], pieces._piece

    def measured(*arguments):
        sizes.append(len(arguments[-1]))
        return make(*arguments)

    with mock.patch.object(pieces, "_piece", measured):
        found = clone(model).set_params(random_state=0).fit(*spread(X, y))
    assert 0 < max(sizes) <= 1.05 * PIECE_ROWS
    assert held_out_loss(found) < 1.1 * held_out_loss(clone(model).fit(X, y))
    reaches = found.decision_path(X)
    np.testing.assert_array_equal(found.tree_.n_node_samples, reaches.sum(axis=0).A1)
    if is_classifier(model) and model.class_weight is None:
        np.testing.assert_array_equal(found.tree_.value, reaches.T @ np.eye(3)[y])
    otree.save(found, tmp_path / "model.json")
    for copy in (otree.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(found))):
        assert otree.export_text(copy) == otree.export_text(found)
        np.testing.assert_array_equal(answers(copy, X), answers(found, X))


def test_an_unpruned_tree_is_split_again_until_its_leaves_are_pure():
    table = np.random.default_rng(0).random((N_ROWS, 7))
    y = (table[:, 0] > 0.9) | (np.arange(N_ROWS) % 1500 == 0)
    parts = (da.from_array(each, chunks=2500) for each in (table, y))
    assert ObliqueTreeClassifier(prune=None).fit(*parts).score(table, y) == 1


@pytest.mark.parametrize(
    ("limit", "least"),
    [({"min_samples_leaf": 700}, 700), ({"min_weight_fraction_leaf": 0.1}, 1200)],
)
def test_limits_hold_on_all_the_rows(limit, least):
    model = ObliqueTreeClassifier(max_depth=3, random_state=0, **limit).fit(*spread(X, labels))
    assert model.tree_.n_node_samples.min() >= least
    assert (model.get_depth(), model.get_n_leaves() > 3) == (3, True)


@pytest.mark.parametrize("kind", [ObliqueTreeClassifier, ObliqueTreeRegressor])
def test_all_rows_set_the_weights_of_leaf_models(kind):
    random = np.random.default_rng(0)
    table, truth = random.uniform(-1, 1, (200_000, 2)), np.array([1.5, -1])
    noise = random.logistic(size=len(table))
    y = table @ truth + noise > 0 if kind is ObliqueTreeClassifier else table @ truth + noise
    parts = (da.from_array(each, chunks=50_000) for each in (table, y))
    model = kind(leaf_model="linear", random_state=0).fit(*parts)
    points = np.array([[0, 0], [0.5, 0], [0, 0.5]])
    found = answers(model, points)
    found = np.log(found[:, 1] / found[:, 0]) if found.ndim == 2 else found
    np.testing.assert_allclose(found, points @ truth, atol=0.015)  # a sample errs by 0.05


def test_partitions_may_be_empty_sorted_and_unlike_in_their_categories():
    frame = X.assign(y=np.array(["low", "mid", "high"])[labels], code=labels * 10, size=1.0)
    frame.loc[[5000], ["colour", "a", "y", "code", "size"]] = "mauve", np.nan, "odd", 99, 1e6
    frame.loc[frame["y"] == "low", "shape"] = None
    parts = [part.astype({"colour": "category"}) for _, part in frame.groupby("y")]
    whole = from_parts(parts[0][:0], *parts, parts[0][:0])
    model = ObliqueTreeClassifier(categorical_features=["code"], random_state=0)
    found = clone(model).fit(whole.drop(columns="y"), whole["y"])
    local = model.fit(frame.drop(columns="y"), frame["y"])
    assert found.classes_.tolist() == ["high", "low", "mid", "odd"]
    assert found._schema.feature_names == local._schema.feature_names
    np.testing.assert_array_equal(found._schema.maximum, local._schema.maximum)
    np.testing.assert_allclose(found._schema.fill, local._schema.fill, atol=0.15)
    assert found.score(whole.drop(columns="y"), whole["y"]) > 0.999


def test_a_rare_class_is_sampled_more_often_and_keeps_its_rate():
    table, y, risk = rare_risk(60_000)
    model = ObliqueTreeClassifier(leaf_model="linear", random_state=0)
    found = model.fit(da.from_array(table, (9000, 2)), da.from_array(y, 9000)).predict_proba(table)
    assert found[:, 1].mean() == pytest.approx(y.mean(), rel=0.01)
    assert np.corrcoef(found[:, 1], risk)[0, 1] > 0.9


@pytest.mark.parametrize("kind", [ObliqueForestClassifier, ObliqueForestRegressor])
def test_each_tree_of_a_forest_has_a_bounded_sample(kind):
    model = kind(8, max_samples=1.0, random_state=0)
    y = target_for(model)
    found = clone(model).fit(*spread(X, y))
    assert max(tree.tree_.n_node_samples[0] for tree in found) <= PIECE_ROWS
    assert len({otree.export_text(tree) for tree in found}) == 8
    assert held_out_loss(found) < 1.1 * held_out_loss(model.fit(X[:PIECE_ROWS], y[:PIECE_ROWS]))
    small = clone(model).fit(*spread(X[:480], y[:480]))
    np.testing.assert_allclose(answers(small, X), answers(model.fit(X[:480], y[:480]), X))


@pytest.mark.parametrize(
    "model",
    [
        ObliqueForestClassifier(4, class_weight="balanced", max_depth=9),
        ObliqueForestRegressor(4, min_samples_leaf=8),
    ],
    ids=repr,
)
def test_a_forest_grows_on_the_rows_of_four_pieces(model):
    table, y = X[:7000], target_for(model)[:7000]
    local = clone(model).set_params(random_state=0).fit(table, y)
    found = clone(local).fit(*spread(table, y))
    constant = clone(local).set_params(min_samples_split=10**6).fit(table, y)
    gain = held_out_loss(constant) - held_out_loss(local)
    assert held_out_loss(found) < held_out_loss(local) + 0.03 * gain
    for tree in found:
        assert tree.tree_.n_node_samples[0] == pytest.approx(7000 * (1 - 1 / np.e), rel=0.03)
        assert tree.tree_.n_node_samples.min() >= model.min_samples_leaf
        assert tree.get_depth() <= (model.max_depth or np.inf)
    np.testing.assert_array_equal(answers(pickle.loads(pickle.dumps(found)), X), answers(found, X))


def test_a_limit_on_leaves_keeps_the_best_splits_of_all_rows():
    table = np.random.default_rng(0).random((N_ROWS, 7))
    y = 4.0 * (table[:, 0] > 0.5) + 2 * (table[:, 1] > 0.5) + (table[:, 2] > 0.5)
    parts = (da.from_array(each, chunks=2500) for each in (table, y))
    model = ObliqueTreeRegressor(max_leaf_nodes=4, splitter="axis", random_state=0).fit(*parts)
    assert [split.columns for split in model.get_splits()] == [("x0",), ("x1",), ("x1",)]


@pytest.mark.parametrize("leaf_model", ["linear", "additive"])
def test_leaf_models_keep_a_rare_strong_level_and_no_split_of_chance(leaf_model):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(N_ROWS, 6))).add_prefix("x")
    is_rare, y = np.arange(N_ROWS) % 500 == 0, table.x0 + random.normal(size=N_ROWS)
    model = ObliqueTreeRegressor(leaf_model=leaf_model, random_state=0)
    assert model.fit(*spread(table, y)).get_n_leaves() == 1
    table["tier"] = np.where(is_rare, "vip", "usual")
    found = model.fit(*spread(table, y + 50 * is_rare)).predict(table[is_rare])
    assert found.mean() == pytest.approx(50, abs=3)


@pytest.mark.parametrize(
    "model",
    [ObliqueTreeRegressor(), ObliqueForestRegressor(2), otree.ObliqueBoostingRegressor(5)],
    ids=repr,
)
def test_an_overruled_constraint_is_reported(model):
    table = X[["a", "b"]][:3000]
    with pytest.warns(UserWarning, match="clearly show the opposite"):
        clone(model).set_params(monotonic_cst={"b": -1}).fit(*spread(table, table.b.fillna(0)))


@pytest.mark.parametrize(
    "model",
    [
        ObliqueTreeClassifier(leaf_model="linear"),
        ObliqueTreeRegressor(),
        ObliqueForestClassifier(2),
    ],
    ids=repr,
)
def test_answers_are_lazy_and_those_of_the_rows_in_memory(model):
    table, y = X[:900], target_for(model, np.array(["x", "y", "z"])[labels])[:900]
    weight, reads = np.linspace(0, 5, 900) ** 3, []
    lazy = from_parts(table[:100], table[:0], table[100:])
    watched = lazy.map_partitions(lambda part: reads.append(1) or part, meta=table[:0])
    model = clone(model).fit(table, y)
    names = [
        n for n in ("predict", "predict_proba", "predict_log_proba", "apply") if n in dir(model)
    ]
    results = {name: (getattr(model, name)(watched), getattr(model, name)(table)) for name in names}
    assert not reads
    others = [from_parts(*(pd.Series(x)[at] for at in np.s_[:100, :0, 100:])) for x in (y, weight)]
    assert model.score(lazy, *others) == pytest.approx(model.score(table, y, weight))
    if hasattr(model, "tree_"):
        expected = otree.segments(model, table, y, weight)
        pd.testing.assert_frame_equal(otree.segments(model, lazy, *others), expected)
    model.fit(table[:50], y[:50])
    for found, expected in results.values():
        assert found.dtype == expected.dtype
        np.testing.assert_array_equal(found.compute(), expected)


def test_an_array_keeps_its_known_chunks():
    table = X[["a", "b"]].to_numpy()
    found = ObliqueTreeClassifier().fit(table, labels).predict_proba(da.from_array(table, 5000))
    assert found.chunks == ((5000, 5000, 2000), (3,))


def test_x_and_y_of_one_parquet_file_keep_like_partitions(tmp_path):
    spread(X.assign(y=labels), n=8)[0].to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    model = ObliqueTreeClassifier(random_state=0).fit(frame.drop(columns="y"), frame["y"])
    assert model.tree_.n_node_samples[0] == N_ROWS


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (ObliqueTreeClassifier(prune="cv"), "prune='cv'"),
        (ObliqueTreeClassifier(refine=1), "refine=1"),
        (ObliqueTreeRegressor(criterion="absolute_error"), "criterion"),
        (ObliqueForestClassifier(oob_score=True), "oob_score"),
        (ObliqueForestClassifier(warm_start=True), "warm_start"),
        (ObliqueTreeClassifier(max_depth=-1), "max_depth"),
    ],
)
def test_what_cannot_work_is_refused_by_name(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(*spread(X[:100], labels[:100]))
    assert not hasattr(model, "n_features_in_")


def test_nothing_is_collected_in_silence():
    table = X[["a", "b"]].to_numpy()
    model, (lazy, y) = (
        ObliqueTreeClassifier().fit(table, labels),
        map(da.from_array, (table, labels)),
    )
    for job in (
        lambda: model.decision_path(lazy),
        lambda: otree.explain(model, lazy),
        lambda: otree.SymbolicEncoder().fit(lazy),
        lambda: model.fit(table, y),
        lambda: model.fit(table, labels, y),
        lambda: model.score(table, y),
        lambda: BinaryRelevance().fit(lazy, labels),
        lambda: BinaryRelevance().fit(table, y),
        lambda: evaluate({"tree": model}, {"set": (lazy, y)}, verbose=False),
    ):
        with pytest.raises(TypeError, match="is a Dask collection"):
            job()


def test_bad_tables_are_named():
    model, (table, y) = ObliqueTreeClassifier(), spread(X, labels)
    ordered = [X[:9].assign(a=pd.Categorical([level] * 9, ordered=True)) for level in "pq"]
    nine = from_parts(*[pd.Series(labels[:9])] * 2)
    sparse = da.from_array(np.eye(9)).map_blocks(sp.csr_matrix)
    for arguments, message in [
        ((table, labels), "y must be one too"),
        ((table, spread(labels, n=3)[0]), "5 partitions, but y has 3"),
        ((table, y, spread(score[5:])[0]), "2400 rows of X, but 2399 of sample_weight"),
        ((table, spread(X[["a", "b"]])[0]), "several outputs"),
        ((table[table["a"] > 99], y[table["a"] > 99]), "no rows"),
        ((table, y, y * 0), "zero in all"),
        ((table.assign(b=table["b"] / 0), y), "partition .: Column 'b' has an infinite value"),
        (spread(X.assign(key=X.index.astype(str)), labels), "'key' has more than"),
        ((from_parts(*ordered), nine), "'a' is ordered"),
        ((sparse, da.arange(9)), "sparse blocks"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            model.fit(*arguments)
    with dask.config.set({"otree.piece-size": "large"}), pytest.raises(ValueError, match="piece-"):
        model.fit(table, y)


def test_rows_that_change_between_passes_are_refused():
    sizes = iter(range(900, 0, -1))
    frame = dd.from_map(lambda _: X.assign(y=labels)[: next(sizes)], [0], meta=X.assign(y=0)[:0])
    with pytest.raises(ValueError, match="other rows when it was read again"):
        ObliqueTreeClassifier().fit(frame[["a", "b"]], frame["y"])


def dies_once(part, folder, at_read):
    """Kills its worker at one of the reads of the table."""
    with open(Path(folder) / "reads", "a") as file:
        file.write(".")
    if (Path(folder) / "reads").stat().st_size >= at_read and not (Path(folder) / "died").exists():
        (Path(folder) / "died").touch()
        os._exit(1)
    return part


def test_a_cluster_gives_the_same_model_even_if_a_worker_dies(client, tmp_path, capsys):
    table, y = spread(X, labels)
    model = ObliqueTreeClassifier(random_state=0)
    expected = otree.export_text(model.fit(table, y)), model.predict_proba(X)
    # The fifth pass is the shuffle into pieces.
    fragile = table.map_partitions(dies_once, str(tmp_path), 4 * 5 + 4, meta=table._meta)
    with dask.config.set(scheduler=client), client.as_current():
        for each in (table, fragile):
            model = ObliqueTreeClassifier(random_state=0, verbose=1).fit(each, y)
            assert otree.export_text(model) == expected[0]
            np.testing.assert_array_equal(model.predict_proba(table).compute(), expected[1])
    assert (tmp_path / "died").exists()
    printed = capsys.readouterr()
    assert "subtrees" in printed.err
    assert "100%" in printed.out


@pytest.mark.skipif(not TABLES.exists(), reason="needs the public tables in ../shared/data")
@pytest.mark.filterwarnings("ignore:Sending large graph")  # the frame is part of it
@pytest.mark.parametrize("name", ["bank-marketing", "fars-injury", "protein"])
def test_public_tables_in_eight_partitions_lose_under_three_percent(client, name):
    frame = pd.read_csv(TABLES / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    train = frame.sample(frac=0.7, random_state=0)
    test, target = frame.drop(train.index), frame.columns[-1]
    model = ObliqueTreeRegressor() if name == "protein" else ObliqueTreeClassifier()
    loss = log_loss if is_classifier(model) else mean_squared_error
    (whole,), size = spread(train, n=8), len(train) // 4 * (8 * train.shape[1] + 200)

    def loss_of(table, seed):
        model.set_params(random_state=seed).fit(table.drop(columns=target), table[target])
        return loss(test[target], answers(model, test.iloc[:, :-1]))

    with dask.config.set({"scheduler": client, "otree.piece-size": size}):
        found = np.mean([loss_of(whole, seed) for seed in range(3)])  # a seed moves it by 2%
    assert found < 1.03 * loss_of(train, 0)


def test_progress_is_shown_without_a_cluster_too(capsys):
    ObliqueTreeClassifier(verbose=1).fit(*spread(X[:100], labels[:100]))
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("spoiler", ["codes", "days", "copies", "endless record"])
@pytest.mark.parametrize(
    "model",
    [
        ObliqueTreeClassifier(random_state=0),
        ObliqueTreeRegressor(random_state=0),
        ObliqueTreeRegressor(leaf_model="additive", random_state=0),
    ],
    ids=repr,
)
def test_noise_stays_noise(model, spoiler):
    random, n = np.random.default_rng(0), 3000
    table = pd.DataFrame({"x": random.normal(size=n), "z": random.normal(size=n)})
    y = target_for(model, random.integers(2, size=n), random.normal(size=n))
    if spoiler == "codes":
        table["code"] = pd.Series(random.integers(400, size=n)).map("P{}".format)
    times = {"copies": 3, "endless record": np.r_[5000, np.ones(n - 1, int)]}.get(spoiler, 1)
    rows = random.permutation(np.arange(n).repeat(times))
    weight = random.integers(1, 366, n) if spoiler == "days" else np.ones(len(rows))
    found = clone(model).fit(*spread(table.iloc[rows].reset_index(drop=True), y[rows], weight))
    assert found.tree_.evidence[0] < 1.01 * n
    ends = [0.25, 0.75] if spoiler == "endless record" else [0.02, 0.98]  # it may get a leaf
    assert np.quantile(answers(found, table), ends, axis=0).var(axis=0).max() < 0.01


@pytest.mark.parametrize("as_counts", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        ObliqueTreeClassifier(random_state=0),
        ObliqueTreeClassifier(leaf_model="additive", random_state=0),
        ObliqueForestClassifier(5, min_samples_leaf=30, random_state=0),
    ],
    ids=repr,
)
def test_the_effects_of_many_levels_are_found(model, as_counts):
    random = np.random.default_rng(0)
    code, risk = random.integers(150, size=N_ROWS), random.beta(2, 2, 150)
    rows = pd.DataFrame(
        {"code": [f"P{each}" for each in code], "y": random.random(N_ROWS) < risk[code], "n": 1}
    )
    given = rows.groupby(["code", "y"], as_index=False).sum() if as_counts else rows
    found = clone(model).fit(*spread(given[["code"]], given.y, given.n))
    error = found.predict_proba(rows[["code"]])[:, 1] - risk[code]
    assert (error**2).mean() < 0.25 * risk.var()
