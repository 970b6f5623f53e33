"""`bins` and `overrides`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

import otree
from otree import ObliqueTreeClassifier, ObliqueTreeRegressor, effects, export_text
from otree.datasets import make_loans
from otree.multilabel import BinaryRelevance

X, Y = make_loans(8000)
X["branch"] = pd.Series(np.arange(len(X)) % 40).map("b{}".format)
X["opened"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(X.amount // 50, "D")
POINTS = {"base": 600, "odds": 50, "double": 20}


def card(**options):
    return ObliqueTreeClassifier(**{"leaf_model": "additive"} | options)


def along(model, column, values, row=0):
    return model.decision_function(X.iloc[[row] * len(values)].assign(**{column: values}))


def lines(model):
    return {effect.column: effect for effect in model.get_leaves()[0].model.effects}


def test_steps_at_chosen_edges_have_the_means_of_their_rows():
    random = np.random.default_rng(0)
    x = random.uniform(0, 100, 6000).round()
    band = pd.cut(x, [-np.inf, 33, 34, 71, np.inf], labels=False)
    y = np.array([0, 5, 1, 3])[band] + random.normal(size=6000)
    model = ObliqueTreeRegressor(leaf_model="additive", bins={0: [-np.inf, 33, 34, 71, np.inf]})
    found = model.fit(x[:, None], y).predict(x[:, None])
    np.testing.assert_allclose(found, pd.Series(y).groupby(band).transform("mean"), atol=0.15)
    assert len(set(model.predict([[-9], [33], [33.001], [34], [34.5], [71], [72], [999]]))) == 4


@pytest.mark.parametrize("leaf_model", ["additive", "linear"])
def test_found_steps_are_few_and_round_and_cost_little(leaf_model):
    new, new_y = make_loans(20_000, random_state=1)
    rows, steps, curves = X[list(new)], card(leaf_model=leaf_model, bins="auto"), card()
    losses = [log_loss(new_y, x.fit(rows, Y).predict_proba(new)) for x in (steps, curves)]
    assert losses[0] < 1.02 * losses[1]
    assert 1 < len(lines(steps)["amount"].edges) < 8
    assert all(edge % 100 == 0 for edge in lines(steps)["amount"].edges)
    assert " at " not in export_text(steps, points=POINTS).split("\n\n")[1]
    assert (effects(steps, points=POINTS).points % 1 == 0).all()
    assert steps.predict_proba(rows)[:, 1].mean() == pytest.approx(
        (Y == "default").mean(), abs=1e-3
    )


def test_conditions_and_splits_keep_to_the_chosen_edges():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 3)), columns=list("abc"))
    y = (rows.a > 0.4) * rows.b + rows.a + np.sign(rows.a + rows.c) * rows.b
    model = ObliqueTreeRegressor(leaf_model="additive", bins={"a": [-1, 0.5]}).fit(rows, y)
    for low, high in ((-5, -1), (-0.99, 0.5), (0.51, 5)):
        np.testing.assert_array_equal(*(model.predict(rows.assign(a=x)) for x in (low, high)))


def test_dates_take_edges_and_overrides_as_dates_or_iso_text():
    rows, edges = X.drop(columns="amount"), ["2020-06-01", pd.Timestamp("2021-01-01")]
    model = card(bins={"opened": edges}, overrides={"opened": {"2022-01-01": 2}}).fit(rows, Y)
    assert "up to 2021-01-01, +2 above 2021-01-01" in export_text(model).replace("\n     ", "")


def test_holding_an_amount_as_it_is_changes_nothing():
    before = card(max_depth=0).fit(X, Y)
    held = {"purpose": {"business": lines(before)["purpose"].levels["business"]}}
    held["income"] = {None: lines(before)["income"].missing}
    assert export_text(card(max_depth=0, overrides=held).fit(X, Y)) == export_text(before)


def test_a_struck_level_joins_the_zero_and_cross_validation_shows_the_cost():
    struck = card(overrides={"purpose": {"debts": 0, "business": 0}})
    costs = [
        -cross_val_score(x, X, Y, cv=3, scoring="neg_log_loss").mean() for x in (card(), struck)
    ]
    assert costs[1] > 1.01 * costs[0]
    for row in range(5):
        assert np.ptp(along(struck.fit(X, Y), "purpose", ["debts", "business", "new"], row)) == 0
    assert struck.predict_proba(X)[:, 1].mean() == pytest.approx((Y == "default").mean(), abs=1e-3)


def test_other_columns_make_up_for_a_struck_one():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"a": random.random(5000) < 0.5})
    rows["b"] = rows.a ^ (random.random(5000) < 0.2)
    y = 2.0 * rows.a + rows.b + 0.3 * random.normal(size=5000)
    model = ObliqueTreeRegressor(leaf_model="additive", overrides={"a": {True: 0}}).fit(rows, y)
    np.testing.assert_allclose(model.predict(rows), y.groupby(rows.b).transform("mean"), atol=0.02)
    assert model.feature_importances_.tolist() == [0, 1]


CELLS = {
    "age": [18, 30, 44.5, 90],
    "day of month": [1, 10, 28],
    "income": [None, 20_000, 100_000],
    "purpose": ["car", "home", "debts"],
    "region": ["A", "B"],
    "branch": ["b1", "b17"],
}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(data=st.data(), leaf_model=st.sampled_from(["additive", "linear"]))
def test_any_override_is_held_and_the_predictions_still_add_up(data, leaf_model):
    column, amounts = data.draw(st.sampled_from(list(CELLS))), st.sampled_from([0, 0.25, -1.5])
    held = data.draw(st.dictionaries(st.sampled_from(CELLS[column]), amounts, min_size=1))
    model = clone(card(leaf_model=leaf_model, overrides={column: held})).fit(X[:3000], Y[:3000])
    for row in range(3):
        assert np.ptp(along(model, column, list(held), row) - list(held.values())) < 1e-9
    for cell, amount in held.items() if column in lines(model) else ():
        line = lines(model)[column]
        found = (
            np.interp(cell or 0, line.knots, line.heights)
            if line.knots
            else line.levels.get(cell, 0)
        )
        assert (line.missing if cell is None else found) == pytest.approx(amount)
    assert column in lines(model) or not any(held.values())
    expected = model.predict_proba(X[:3000])[:, 1].mean()
    assert expected == pytest.approx((Y[:3000] == "default").mean(), abs=1e-3)


def test_a_zero_of_the_users_own_frees_the_other_levels():
    rows = pd.DataFrame({"kind": np.repeat(list("abc"), [500, 500, 2000])})
    y = rows.kind.map({"a": 1, "b": 2, "c": 5}) + np.random.default_rng(0).normal(0, 0.3, 3000)
    model = ObliqueTreeRegressor(leaf_model="additive", overrides={"kind": {"a": 0, "b": 1}})
    np.testing.assert_allclose(model.fit(rows, y).predict(rows[::500][:3]), [1, 2, 5], atol=0.05)


@pytest.mark.parametrize("bins", [None, "auto", {"amount": [3000, 5000, 6000, 7000, 9000, 30_000]}])
def test_a_constraint_holds_after_an_edit(bins):
    options = {"monotonic_cst": {"amount": 1, "age": -1}, "overrides": {"amount": {20_000: 0.1}}}
    model = card(bins=bins, **options).fit(X.drop(columns="opened"), Y)
    rows = X.drop(columns="opened").iloc[[0] * 200]
    amounts = model.decision_function(rows.assign(amount=np.linspace(0, 60_000, 200)))
    assert np.diff(amounts).min() >= -1e-12
    assert amounts[66] - amounts[0] == pytest.approx(0.1, abs=0.02)
    assert np.diff(model.decision_function(rows.assign(age=np.arange(200)))).max() <= 1e-12


def test_sparse_input_and_multilabel_members_are_edited_too():
    rows = np.random.default_rng(0).normal(size=(2000, 3)).clip(0)
    y, model = rows[:, 0] + rows[:, 1] > 1, card(bins={0: [1]}, overrides={1: {1: 2}})
    found = [model.fit(each, y).predict_proba(rows) for each in (rows, sp.csr_array(rows))]
    np.testing.assert_allclose(*found, atol=1e-3)
    (member, _) = BinaryRelevance(model).fit(rows, np.c_[y, ~y].astype(int)).estimators_
    np.testing.assert_allclose(member.predict_proba(rows), found[0], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 5}, "bins must be"),
        ({"bins": {"height": [1]}}, "bins names 'height'"),
        ({"bins": {"purpose": "auto"}}, "'purpose', whose levels"),
        ({"bins": {"age": [40, 30]}}, r"bins\['age'\] must be .* rising"),
        ({"bins": {"age": []}}, r"bins\['age'\] must be"),
        ({"bins": {"age": ["30"]}}, "column 'age', which needs finite numbers"),
        ({"bins": {"opened": [30]}}, "column 'opened', which needs dates"),
        ({"bins": "auto", "leaf_model": "constant"}, "bins shapes a scorecard"),
        ({"overrides": {"age": 0}}, "overrides must be"),
        ({"overrides": {"height": {1: 0}}}, "overrides names 'height'"),
        ({"overrides": {"purpose": {"boat": 0}}}, "'boat', which is not among the levels"),
        ({"overrides": {"age": {"old": 0}}}, "column 'age', which needs"),
        ({"overrides": {"age": {None: 0}}}, "missing value in column 'age'"),
        ({"overrides": {"age": {30: np.nan}}}, r"overrides\['age'\]\[30\] must be"),
        ({"overrides": {"age": {20: 0, 22: 1}}, "bins": {"age": [25]}}, "two amounts to one step"),
        (
            {"overrides": {"age": {20: 0, 60: 1}}, "monotonic_cst": {"age": -1}},
            "contradicts .*'age'",
        ),
        ({"overrides": {"amount": {9000: -1}}, "monotonic_cst": {"amount": 1}}, "contradicts"),
    ],
)
def test_bad_edits_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        card(**options).fit(X[:2000], Y[:2000])


def test_more_classes_take_steps_and_refuse_overrides():
    y = np.digitize(X.age + np.random.default_rng(0).normal(0, 10, len(X)), [35, 55])
    assert lines(card(bins={"age": [30, 60]}).fit(X, y))["age"].edges == (30, 60)
    with pytest.raises(ValueError, match=r"overrides .* 3 classes"):
        card(overrides={"age": {30: 0}}).fit(X, y)


@pytest.mark.parametrize("level", ["city", "country"])
def test_an_amount_counts_from_the_other_level_whichever_was_the_zero(level):
    rows = pd.DataFrame({"area": ["city", "city", "country"] * 500})
    y = 5.0 * (rows.area == "city") + np.random.default_rng(0).normal(size=len(rows))
    model = ObliqueTreeRegressor(leaf_model="additive", overrides={"area": {level: 1.5}})
    means = pd.Series(model.fit(rows, y).predict(rows)).groupby(rows.area == level).mean()
    assert means[True] - means[False] == pytest.approx(1.5)
    assert model.predict(rows).mean() == pytest.approx(y.mean(), abs=0.01)


def test_edits_of_dates_and_durations_are_saved(tmp_path):
    days = pd.date_range("2020-01-01", periods=600, tz="Asia/Tokyo")
    rows = pd.DataFrame({"day": days, "wait": pd.to_timedelta(np.arange(600) % 7, unit="h")})
    y = (days > days[200]) + (np.arange(600) % 7 > 3) * 2.0
    edits = {"bins": {"day": days[[200, 400]], "wait": [pd.Timedelta(hours=3)]}}
    edits["overrides"] = {"day": {days[300]: 0.5}}
    model = ObliqueTreeRegressor(leaf_model="additive", **edits).fit(rows, y)
    otree.save(model, tmp_path / "card.json")
    assert export_text(otree.load(tmp_path / "card.json").fit(rows, y)) == export_text(model)


def test_points_in_place_of_log_odds_get_a_warning():
    X, y = make_loans(2000)
    card = ObliqueTreeClassifier(leaf_model="additive", overrides={"purpose": {"car": -20}})
    with pytest.warns(UserWarning, match="column 'purpose' an amount of -20"):
        card.fit(X, y)
