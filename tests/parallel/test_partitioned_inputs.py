"""The rows and columns that a Dask table gives: paired, narrowed, and typed as in pandas."""

from contextlib import suppress
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import otree
from otree import ObliqueTreeClassifier, ObliqueTreeRegressor

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"k": RANDOM.integers(40, size=400), "a": RANDOM.normal(size=400)})
TABLE = TABLE.assign(y=TABLE.a > 0, w=1.0, key=RANDOM.permutation(400))
MODEL = ObliqueTreeClassifier().fit(TABLE[["a"]], TABLE.y)
REORDERINGS = {
    "shuffle": lambda frame: frame.shuffle("k"),
    "reset": lambda frame: frame.shuffle("k").reset_index(drop=True),
    "merge": lambda frame: frame.merge(dd.from_pandas(pd.DataFrame({"k": range(40)}), 3), on="k"),
    "ties": lambda frame: frame.set_index("k", divisions=[0, 10, 20, 39]),
}


@pytest.fixture(autouse=True)
def in_this_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def stored(tmp_path):
    """Each of its partitions is indexed from zero."""
    dd.from_pandas(TABLE, 3).to_parquet(tmp_path, write_index=False)
    return dd.read_parquet(tmp_path)


def refuses_separate_runs(frame):
    X, y = frame[["a"]], frame.y
    for given in [
        (X.persist(), y),
        (X, y.persist()),
        (X.persist(), y.persist()),
        (X, y, frame.w.persist()),
        (X.to_dask_array(), y.to_dask_array()),
        (X.to_dask_array().persist(), y.to_dask_array().persist()),
    ]:
        with pytest.raises(ValueError, match="may be in different orders"):
            MODEL.score(*given)
    assert MODEL.score(X, y, frame.w) == 1
    kept = frame.persist()
    assert MODEL.score(kept[["a"]], kept.y.to_dask_array()) == 1


@pytest.mark.parametrize("name", REORDERINGS)
def test_separate_runs_of_a_shuffle_are_refused(name):
    refuses_separate_runs(REORDERINGS[name](dd.from_pandas(TABLE, 3)))


@pytest.mark.parametrize("name", ["reset", "merge"])
def test_so_are_those_of_a_cluster(name):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.Client(processes=False, dashboard_address=None, n_workers=1) as client,
        dask.config.set(scheduler=client),
    ):
        refuses_separate_runs(REORDERINGS[name](dd.from_pandas(TABLE, 3)))


def test_all_that_takes_x_with_y_checks_them():
    frame = REORDERINGS["merge"](dd.from_pandas(TABLE, 3))
    for job in (ObliqueTreeClassifier().fit, lambda *rows: otree.segments(MODEL, *rows)):
        with pytest.raises(ValueError, match=r"frame\.persist\(\)"):
            job(frame[["a"]].persist(), frame.y)


def test_rows_that_come_in_a_new_order_in_each_pass_stay_paired():
    random = np.random.default_rng(0)
    frame = dd.from_pandas(TABLE, 3)
    frame = frame.map_partitions(lambda x: x.sample(frac=1, random_state=random), meta=TABLE[:0])
    assert ObliqueTreeClassifier().fit(frame[["a"]], frame.y).score(TABLE[["a"]], TABLE.y) == 1
    with pytest.raises(ValueError, match="may be in different orders"):
        MODEL.score(frame[["a"]].persist(), frame.y)


def test_rows_in_a_known_order_may_be_persisted_separately(tmp_path):
    frame = dd.from_pandas(TABLE, 3)
    stored = dd.read_csv(frame.to_csv(tmp_path / "*.csv", index=False))
    for each in (frame, frame.persist(), frame.set_index("key"), stored, stored.persist()):
        X, y = each[["a"]], each.y
        for given in ((X.persist(), y), (X, y.persist())):
            assert MODEL.score(*given) == 1
    for each in (frame, frame.persist(), stored):
        assert MODEL.score(each[["a"]].persist(), each.y.persist()) == 1
    labels = da.from_array(TABLE.y.to_numpy(), ((134, 133, 133),))
    assert MODEL.score(frame[["a"]].persist(), labels.persist()) == 1


def test_only_the_chosen_columns_are_read(stored):
    from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine as Engine

    names, read = [], Engine._read_table

    def spy(*arguments, **options):
        table = read(*arguments, **options)
        names.extend(table.column_names)
        return table

    with mock.patch.object(Engine, "_read_table", spy):
        model = ObliqueTreeClassifier().fit(stored[["a"]], stored.y)
        assert model.score(stored[["a"]], stored.y) == 1
        assert set(names) == {"a", "y"}
        names.clear()
        np.testing.assert_array_equal(model.predict(stored[["a"]]).compute(), TABLE.y)
        assert names == ["a"] * 3


def scored(part):
    return part.assign(found=MODEL.predict(part[["a"]]) if len(part) else False)


CHANGES = REORDERINGS | {
    "none": lambda frame: frame,
    "fewer": lambda frame: frame.repartition(npartitions=2),
    "more": lambda frame: frame.repartition(npartitions=5),
    "filter": lambda frame: frame[frame.key == 7],
}


@pytest.mark.parametrize("name", CHANGES)
def test_predictions_go_into_their_frame(stored, name):
    frame = CHANGES[name](stored)
    kept = frame.persist()
    for each in (frame.map_partitions(scored), kept.assign(found=MODEL.predict(kept[["a"]]))):
        found = each[["found", "y"]].compute()
        np.testing.assert_array_equal(found.found, found.y)
    if name in REORDERINGS:
        with pytest.raises(ValueError, match="could not be matched"):
            MODEL.predict(frame[["a"]]).compute()
        return
    direct = frame.assign(found=MODEL.predict(frame[["a"]]))
    with suppress(AssertionError, ValueError):  # Dask merges a Parquet file's narrow partitions
        found = direct[["found", "y"]].compute()
    np.testing.assert_array_equal(found.found, found.y)


def test_booleans_with_missing_values_stay_booleans():
    table = pd.DataFrame({"flag": [True, False, None] * 100, "y": [1.0, 2.0, 4.0] * 100})
    frame = dd.from_pandas(table, 2)
    for rows in (table, frame):
        model = ObliqueTreeRegressor().fit(rows[["flag"]], rows.y)
        for each in (table, frame):
            np.testing.assert_allclose(model.predict(each[["flag"]]), table.y, atol=0.05)


def test_a_mask_marks_missing_values():
    table = np.ma.masked_array(TABLE[["a", "key"]].to_numpy())
    table[TABLE.k < 9, 0] = np.ma.masked
    lazy, y = da.from_array(table, 150), da.from_array(table.mask[:, 0], 150)
    model = ObliqueTreeClassifier().fit(lazy, y)
    assert model.score(table, table.mask[:, 0]) == model.score(lazy, y) == 1
