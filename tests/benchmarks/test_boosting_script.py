import boosters
import boosting
import numpy as np
import pytest
from made_up import mixed


@pytest.fixture
def files(tmp_path):
    X, labels, score = mixed(300)
    X.assign(y=np.array(list("abc"))[labels]).to_csv(tmp_path / "classes.csv", index=False)
    X.assign(y=score).to_csv(tmp_path / "numbers.csv", index=False)
    return ["--data", str(tmp_path), "--diagram", str(tmp_path / "ranks.png")]


def test_skill_is_measured_against_the_better_rival(files):
    constant = boosters.Learner("otree", lambda *both: both, lambda X, y, _: lambda rows: y.mean())
    chosen = dict.fromkeys(("otree", "CatBoost"), boosters.LEARNERS["otree"])
    datasets, _ = boosting.choose_data(boosting.parse_arguments(files))
    found = boosting.measure({"n": datasets["numbers"]}, chosen | {"LightGBM": constant}, 0)
    assert found[-1].table == {"otree": {"n": 1}, "CatBoost": {"n": 1}, "LightGBM": {"n": 0}}
    assert found[0].table["otree"]["n"] < 0.4


def test_an_absent_rival_is_left_out_with_a_note(monkeypatch, capsys, files):
    monkeypatch.setattr(boosting, "find_spec", lambda name: name == "otree" or None)
    boosting.main(files)
    printed = capsys.readouterr().out
    assert "Left out CatBoost: it is not installed (pip install catboost)." in printed
    assert all(word in printed for word in ("classes", "numbers", "otree, univariate"))
    with pytest.raises(SystemExit, match="pip install ydf"):
        boosting.main([*files, "--learners", "ydf, oblique"])


def test_the_rivals_get_the_same_levels_in_training_and_test():
    X = mixed(40)[0]
    X.loc[[0, 39], "colour"] = None
    train, test = boosters.LEARNERS["CatBoost"].convert(X[:30], X[30:])
    pairs = set(zip(X.colour.fillna("?"), [*train.x4, *test.x4], strict=True))
    assert len(pairs) == len({level for _, level in pairs}) == 6
    np.testing.assert_array_equal(test.x2, X.c[30:])


@pytest.mark.parametrize(("options", "kind"), [([], "i"), (["--regression"], "f")])
def test_a_few_whole_numbers_are_classes_unless_told_otherwise(tmp_path, options, kind):
    X, labels, _ = mixed(60)
    X.assign(y=labels).to_csv(file := tmp_path / "grades.csv", index=False)
    datasets, _ = boosting.choose_data(boosting.parse_arguments(["--data", str(file), *options]))
    assert datasets["grades"][1].dtype.kind == kind


def test_pieces_on_dask_cost_a_little_loss():
    pytest.importorskip("dask")
    X, _, score = mixed(3600)
    chosen = {name: boosters.LEARNERS[name] for name in ("otree", "otree, on Dask")}
    local, pieces = boosting.measure({"n": (X, score)}, chosen, 0)[0].table.values()
    assert local["n"] < pieces["n"] < local["n"] + 0.05
