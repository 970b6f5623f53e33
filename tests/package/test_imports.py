"""The layers of the package, as its source code imports them."""

import ast
import inspect
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import otree
import otree.multilabel

ROOT = Path(otree.__file__).parent
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("*.pyi", "*.py")
    for path in ROOT.rglob(pattern)
}


def imported_names(path):
    """Also those in functions, and the string constants that `import_module` could be given."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in FILES else node.module
        elif isinstance(node, ast.Call) and "import" in ast.unparse(node.func):
            yield from (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))


IMPORTS = {module: FILES.keys() & imported_names(path) for module, path in FILES.items()}


def layer(module):
    return ".".join(module.split(".")[:2])


def test_no_modules_import_each_other_in_a_cycle():
    assert "otree._plot.lettering" in IMPORTS["otree._plot.tree"]  # inside a function
    TopologicalSorter(IMPORTS).prepare()


def test_no_layers_import_each_other_in_a_cycle():
    layers = TopologicalSorter()
    for module, imported in IMPORTS.items():
        layers.add(layer(module), *set(map(layer, imported)) - {layer(module)})
    layers.prepare()


@pytest.mark.parametrize("name", ["_describe", "_plot", "_deploy", "_io", "_input", "_loss"])
def test_exports_and_inputs_know_no_estimator(name):
    used = {
        layer(each).removeprefix("otree.")
        for module, imported in IMPORTS.items()
        for each in imported
        if layer(module) == f"otree.{name}"
    }
    estimators = {"tree", "forest", "encoder", "multilabel", "_estimators"}
    assert not used & {*estimators, "_fitting"}


@pytest.mark.parametrize("package", [otree, otree.multilabel])
def test_estimators_live_in_public_modules(package):
    for cls in filter(inspect.isclass, (getattr(package, name) for name in package.__all__)):
        assert "._" not in cls.__module__
        assert f"class {cls.__name__}(" in inspect.getsource(cls)


def test_no_two_classes_share_a_name():
    pattern = re.compile(r"^class _?(\w+)", re.MULTILINE)
    names = [name for path in FILES.values() for name in pattern.findall(path.read_text("utf-8"))]
    assert [name for name, count in Counter(names).items() if count > 1] == []
