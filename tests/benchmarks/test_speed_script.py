import re
from itertools import count
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import speed
from sklearn.datasets import make_classification


@pytest.fixture
def run(tmp_path):
    """Run the script at a tiny size, and return its Markdown tables as rows by their names."""

    def run(*argv):
        markdown, diagram = tmp_path / "speed.md", tmp_path / "speed.png"
        options = ["--scale", 0.005, "--repeats", 1, "--markdown", markdown, "--diagram", diagram]
        speed.main([*map(str, [*options, *argv])])
        assert diagram.read_bytes().startswith(b"\x89PNG")
        tables = {}
        for section in markdown.read_text().split("## ")[1:]:
            lines = re.findall(r"(?m)^\|(.*)\|$", section)[2:]
            rows = [[cell.strip() for cell in line.split("|")] for line in lines]
            tables[section.split("\n")[0]] = {row[0]: row[1:] for row in rows}
        return tables

    return run


def test_each_time_lands_in_its_own_column(run, monkeypatch):
    now = [0.0]

    def charge(kind, method, seconds):
        real = getattr(kind, method)

        def timed(model, *args):
            now[0] += seconds / getattr(model, "n_jobs", 1)
            return real(model, *args)

        monkeypatch.setattr(kind, method, timed)

    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    charge(speed.ObliqueTreeClassifier, "fit", 1)
    charge(speed.DecisionTreeClassifier, "fit", 8)
    charge(speed.ObliqueTreeClassifier, "predict", 0.001)
    charge(speed.DecisionTreeClassifier, "predict", 0.004)

    class OneTree(SimpleNamespace):
        def fit(self, X, y):
            assert self.n_estimators == 1
            now[0] += 2

    monkeypatch.setattr(speed, "find_spec", lambda name: name)
    monkeypatch.setattr(speed, "import_module", lambda _: SimpleNamespace(LGBMRegressor=OneTree))
    tables = run()
    names = ["tall", "wide", "sparse", "categorical", "mixed, noisy", "many classes"]
    assert list(tables["Data"]) == names
    for title, expected in {
        "Fit on one thread": [1000, 8000, 0.125],
        "Fit one LightGBM tree": [1000, 2000, 0.5],
        "Predict all rows on one thread": [1, 4, 0.25],
        "Predict a single row": [1, 4, 0.25],
        "Fit on two threads": [1000, 500, 2],
        "Fit time on 50 columns": [1000, 8000, 0.125],
        "Fit time on 100 rows": [1000, 8000, 0.125],
    }.items():
        *rows, mean = tables[title].values()
        assert {tuple(map(float, row)) for row in rows} == {tuple(expected)}
        assert float(mean[-1]) == expected[-1]


def test_it_times_the_classification_files_of_a_folder(run, tmp_path, capsys):
    frame = pd.DataFrame({"size": np.arange(60) / 7, "bed": ["north", "south", None] * 20})
    frame.assign(kind=["a", "b"] * 30).to_csv(tmp_path / "plants.csv", index=False)
    frame.assign(price=frame["size"] * 1.1).to_csv(tmp_path / "prices.csv", index=False)
    tables = run("--data", tmp_path)
    assert tables["Data"] == {"plants": ["60", "2", "2"]}
    assert "'price' is continuous" in capsys.readouterr().out


def test_calls_take_turns_until_their_budget_is_used(monkeypatch):
    ticks, order = count(), []
    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: next(ticks)))

    def slow():
        order.append("slow")
        next(ticks)

    calls = [lambda: order.append("quick"), slow]
    assert speed.medians(calls, repeats=3, budget=4) == [1, 2]
    assert order == ["quick", "slow", "quick", "slow", "quick"]


def test_the_tall_set_has_the_documented_recipe():
    options = {"n_informative": 20, "n_redundant": 10, "n_classes": 4, "flip_y": 0.02}
    X, _ = make_classification(1000, 50, random_state=0, **options)
    np.testing.assert_array_equal(speed.generated_sets(0.01)["tall"][0], X)


@pytest.mark.parametrize("argv", [["--scale", "0"], ["--repeats", "0"], ["--target", "kind"]])
def test_a_bad_option_is_named(argv, capsys):
    with pytest.raises(SystemExit):
        speed.main(argv)
    assert f"error: {argv[0]}" in capsys.readouterr().err
