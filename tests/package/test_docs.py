"""The examples in the README, the manual and the docstrings run, and print what they show."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import pytest
from examples import EXAMPLE, IMAGES, PAGES, ROOT, run_examples

import otree
import otree.datasets
import otree.multilabel
import otree.stats

PUBLIC = {
    name: getattr(module, name)
    for module in (otree, otree.datasets, otree.multilabel, otree.stats)
    for name in module.__all__
}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_and_draw_what_the_page_shows(page, tmp_path):
    text = page.read_text("utf-8")
    for (_, shown), printed in zip(EXAMPLE.findall(text), run_examples(page), strict=True):
        assert printed.strip() == shown.strip()
    if page.parent.name == "docs":
        shown = set(re.findall(r"\(images/(.*)\)", text))
        assert shown == {path.name for path in tmp_path.glob("*.png")}
        assert all((IMAGES / name).exists() for name in shown)


@pytest.mark.parametrize("name", ["README.md", "CONTRIBUTING.md"])
def test_links_outside_the_site_lead_somewhere(name):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", (ROOT / name).read_text("utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_public_name_is_in_the_reference_and_its_example_holds(name):
    reference = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md"))
    assert re.search(rf"^::: otree[.\w]*\.{name}$", reference, re.M)
    assert PUBLIC[name].__doc__
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("name", [name for name in PUBLIC if name[0].islower() or "Tree" in name])
def test_every_argument_is_documented(name):
    text = inspect.getdoc(PUBLIC[name]) + inspect.getdoc(otree.ObliqueTreeClassifier) * (
        "Tree" in name
    )
    described = re.findall(r"\w+", " ".join(re.findall(r"^(\w+(?:, \w+)*)(?: :.*)?$", text, re.M)))
    assert set(inspect.signature(PUBLIC[name]).parameters) <= set(described)
