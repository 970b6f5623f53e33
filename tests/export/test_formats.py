"""The tables of the stored format, against files of each version and against today's classes."""

import dataclasses
import json
import pickle
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from otree._io.formats import FORMATS, SCHEMA, TREE, VERSION_1, VERSION_2, Stored
from otree._model.scorecard import Scorecard
from sklearn.base import clone
from stored_models import RECIPES, RECIPES_1, RECIPES_2, fitted

from otree import ObliqueTreeClassifier, load, save
from otree._io import formats, state
from otree._model.indicators import Indicators
from otree._model.schema import Schema
from otree._model.tree import FlatTree, LinearLeaves

FILES = Path(__file__).parent / "version-1"


class Unopened:
    def __setstate__(self, state):
        self.state = state


class StatesOnly(pickle.Unpickler):
    def find_class(self, module, name):
        is_ours = module.startswith("otree")
        return type(name, (Unopened,), {}) if is_ours else super().find_class(module, name)


def assert_part_follows(part, keys):
    assert part.keys() == keys.keys()
    for key, stored in keys.items():
        if stored.dtype:
            assert (part[key].dtype, part[key].ndim) == (np.dtype(stored.dtype), stored.ndim), key


@pytest.mark.parametrize("name", RECIPES_1)
def test_the_table_of_version_1_describes_its_pickles(name):
    model = StatesOnly(BytesIO((FILES / "all.pickle").read_bytes())).load()[name]
    kind, stored = type(model).__name__, model.state
    assert {key for key in stored if "." not in key and not key.endswith("_")} == set(
        VERSION_1.parameters[kind]
    )
    assert_part_follows(stored[SCHEMA], VERSION_1.schema)
    if TREE in stored:
        assert_part_follows(stored[TREE], VERSION_1.tree)
    if name == "linear-leaves":
        assert_part_follows(stored[TREE]["linear_leaves"], VERSION_1.linear_leaves)
    if kind in VERSION_1.wrappers:
        attributes = {key: stored[key] for key in stored if key.endswith("_") and key != "classes_"}
        assert_part_follows(attributes, VERSION_1.wrappers[kind])


@pytest.mark.parametrize("name", RECIPES_1)
def test_the_table_of_version_1_has_the_defaults_that_its_files_show(name):
    model = json.loads((FILES / f"{name}.json").read_text())["model"]
    chosen = {"max_depth", "max_terms", "class_weight", "prune", "leaf_model", "n_estimators"}
    chosen |= {"random_state", "categorical_features", "threshold", "cv", "estimator", "top_k"}
    chosen |= {"labelset_size", "n_labelsets", "code_size"}
    defaults = VERSION_1.parameters[model["class"]]
    assert model["parameters"].keys() == defaults.keys()
    assert {key for key, value in model["parameters"].items() if value != defaults[key]} <= chosen


def test_the_table_of_version_2_describes_its_pickles_which_have_every_link():
    file = FILES.with_name("version-2") / "all.pickle"
    models, links = StatesOnly(BytesIO(file.read_bytes())).load(), set()
    assert models.keys() == RECIPES_2.keys()
    for tree in (model.state[TREE] for model in models.values() if TREE in model.state):
        assert_part_follows(tree, VERSION_2.tree)
        if card := tree["scorecard"]:
            assert_part_follows(card, VERSION_2.scorecard)
            links.add(card["link"])
        if counts := tree["indicators"]:
            assert_part_follows(counts, VERSION_2.indicators)
    assert links == {"identity", "logit", "softmax", "log"}


@pytest.mark.parametrize("name", RECIPES)
def test_the_latest_table_has_every_parameter(name):
    model = RECIPES[name]()
    assert (
        model.get_params(deep=False).keys() == FORMATS[-1].parameters[type(model).__name__].keys()
    )


@pytest.mark.parametrize(
    ("record", "part"),
    [
        (Schema, "schema"),
        (FlatTree, "tree"),
        (LinearLeaves, "linear_leaves"),
        (Scorecard, "scorecard"),
        (Indicators, "indicators"),
    ],
)
def test_the_latest_table_has_every_field(record, part):
    stored = {each.attribute or key for key, each in getattr(FORMATS[-1], part).items()}
    assert stored == {field.name for field in dataclasses.fields(record)}


def test_a_parameter_that_a_file_lacks_has_its_old_value(tmp_path, monkeypatch):
    monkeypatch.setitem(ObliqueTreeClassifier.__init__.__kwdefaults__, "prune", "cv")
    document = json.loads((FILES / "binary-relevance.json").read_text())
    del document["sha256"]
    inner = {"class": "ObliqueTreeClassifier", "parameters": {}}
    document["model"]["parameters"]["estimator"] = inner
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert load(tmp_path / "model.json").estimator.prune == "pessimistic"


@pytest.fixture
def next_version(monkeypatch):
    """A release that has renamed a field, stores one more, and has a new parameter."""
    names = [field.name.replace("margin", "gap") for field in dataclasses.fields(FlatTree)]
    monkeypatch.setattr(state, "FlatTree", dataclasses.make_dataclass("Tree", [*names, "prior"]))

    def upgrade(name, old):
        return old | {TREE: old[TREE] | {"prior": 2.5}} if TREE in old else old

    last = FORMATS[-1]
    form = dataclasses.replace(
        last,
        version=last.version + 1,
        tree={**last.tree, "margin": Stored(float, attribute="gap"), "prior": Stored(float, 0)},
        parameters={name: {**each, "novel": "off"} for name, each in last.parameters.items()},
        upgrade=upgrade,
    )
    formats.FORMATS.append(form)
    yield
    formats.FORMATS.pop()


def test_a_new_version_takes_one_table_and_one_function(next_version, tmp_path):
    name, path = "forest-classifier", tmp_path / "model.json"
    margin = json.loads((FILES / f"{name}.json").read_text())["model"]["members"][1]["tree"][
        "margin"
    ]
    forests = [
        load(FILES / f"{name}.json"),
        pickle.loads((FILES / "all.pickle").read_bytes())[name],
    ]
    save(forests[0], path)
    assert json.loads(path.read_text())["version"] == len(FORMATS)
    for forest in (*forests, load(path), pickle.loads(pickle.dumps(forests[1]))):
        tree = forest.estimators_[1]
        assert (forest.novel, tree.novel, tree.tree_.prior) == ("off", "off", 2.5)
        assert tree.tree_.gap.tolist() == margin


@pytest.mark.parametrize("origin", ["clone", "pickle", "pickle of version 1"])
def test_the_choice_of_set_output_reaches_a_saved_file(origin, tmp_path):
    X = [["a", 1.0], ["b", 2.0]]
    encoder = clone(fitted("encoder")).set_params(categorical_features="from_dtype")
    encoder.set_output(transform="pandas").set_output(transform=None).fit(X)
    if origin == "clone":
        other = clone(encoder).fit(X)
    elif origin == "pickle":
        other = pickle.loads(pickle.dumps(encoder))
    else:
        old, other = encoder.__getstate__(), object.__new__(type(encoder))
        del old[formats.OUTPUT]
        other.__setstate__(old | {"_sklearn_output_config": {"transform": "pandas"}})
    save(other, tmp_path / "encoder.json")
    assert list(load(tmp_path / "encoder.json").transform(X).columns) == ["x0=a", "x0=b", "x1"]


@pytest.mark.parametrize("name", [name for name in RECIPES_1 if name != "encoder"])
def test_a_model_of_version_1_does_not_get_the_new_defaults(name, tmp_path):
    save(load(FILES / f"{name}.json"), tmp_path / "again.json")
    pickled = pickle.loads((FILES / "all.pickle").read_bytes())[name]
    for model in (load(FILES / f"{name}.json"), load(tmp_path / "again.json"), pickled):
        members = [each for each in getattr(model, "estimators_", []) if each is not None]
        trees = [each for each in (model, *members) if hasattr(each, "prune")]
        assert trees
        for tree in trees:
            assert tree.prune in ("pessimistic", None)
            assert tree.max_terms in (3, None)
            assert (tree.weight_digits, getattr(tree, "prune_metric", "error")) == (None, "error")
            assert not hasattr(tree, "tree_") or len(tree.tree_.shrinkage) == 0
