import itertools

import matplotlib as mpl
import numpy as np
import pytest

from otree.stats import compare

mpl.use("Agg")


@pytest.fixture(autouse=True)
def pyplot():
    import matplotlib.pyplot as plt

    yield plt
    plt.close("all")


def comparison(k, n=30, name="model {}"):
    noise = np.random.default_rng(k).normal(size=(k, n))
    return compare({name.format(j): noise[j] + 0.4 * j for j in range(k)})


def bars(ax):
    return [line for line in ax.lines if line.get_gid() == "group"]


def joined(result, bar):
    low, high = bar.get_xdata()
    return {name for name, rank in result.average_ranks.items() if low <= rank <= high}


def test_the_summary_leads_with_the_verdict_and_lists_who_beats_whom():
    text = str(compare({"slow": [1] * 12, "fast": [3] * 12, "fair": [2] * 12}))
    assert text.startswith("Friedman test: the 3 classifiers differ on 12 data sets")
    assert "fast is better than fair, slow" in text
    assert "too few" not in text


def test_the_summary_warns_of_few_data_sets_and_adds_wilcoxon_for_two():
    text = str(compare({"a": [1, 2, 3], "b": [2, 1, 4]}))
    assert text.startswith("Friedman test: no significant difference")
    assert "too few data sets" in text
    assert "b wins 2, ties 0, loses 1" in text


def test_markdown_has_scores_ranks_and_escaped_names():
    result = compare({"a|b": {"x_1": 0.5}, "c*": {"x_1": 0.75}})
    assert [
        " ".join(row.split()) for row in result.to_markdown(float_format=".2f").split("\n")
    ] == [
        r"| Data set | c\* | a\|b |",
        "| :----------- | -----------: | -------: |",
        r"| x\_1 | **0.75 (1)** | 0.50 (2) |",
        "| Average rank | 1.00 | 2.00 |",
    ]


def test_latex_escapes_every_special_character():
    text = compare({r"a_b&c%$#{}": {"[x]": 2}, "~^\\<": {"[x]": 1}}).to_latex()
    assert text.startswith(r"\begin{tabular}{lrr}")
    assert r"a\_b\&c\%\$\#\{\}" in text
    assert r"\textasciitilde{}\textasciicircum{}\textbackslash{}\textless{}" in text
    assert "\n{[}x]" in text


def test_a_posthoc_table_has_the_figures_of_posthoc():
    result = comparison(4)
    rows = result.to_markdown("holm", "model 0", float_format=".12g").split("\n")[2:]
    for row, test in zip(rows, result.posthoc("holm", "model 0"), strict=True):
        a, b, _, _, adjusted, differ = (cell.strip() for cell in row.strip("|").split("|"))
        assert (a, b, differ == "yes") == (test.a, "model 0", test.reject)
        assert float(adjusted) == pytest.approx(test.adjusted_pvalue)


@pytest.mark.parametrize("k", [3, 8, 15])
@pytest.mark.parametrize("method", ["nemenyi", "shaffer"])
def test_bars_join_exactly_the_pairs_that_do_not_differ(k, method):
    result = comparison(k)
    drawn = bars(result.plot(method))
    groups = [joined(result, bar) for bar in drawn]
    for test in result.posthoc(method):
        assert any({test.a, test.b} <= group for group in groups) != test.reject
    assert not any(one <= other for one, other in itertools.permutations(groups, 2))
    depths = sorted(bar.get_ydata()[0] for bar in drawn)
    assert (np.diff(depths) > 2 * drawn[0].get_linewidth()).all()


def test_one_bar_joins_the_control_to_those_like_it():
    result = comparison(8)
    (bar,) = bars(result.plot("holm", control="model 4"))
    alike = {test.a for test in result.posthoc("holm", "model 4") if not test.reject}
    assert joined(result, bar) == alike | {"model 4"}


@pytest.mark.parametrize(("k", "n"), [(2, 1), (3, 2), (8, 30), (15, 30), (30, 3)])
@pytest.mark.parametrize(
    "name", ["{}", "Gradient boosting at $1 a tree, tuned for $a_long_time {}"]
)
@pytest.mark.parametrize("own_axes", [False, True])
def test_all_text_fits_and_none_overlaps(pyplot, k, n, name, own_axes):
    given = pyplot.subplots(figsize=(7, 4), dpi=200)[1] if own_axes else None
    ax = comparison(k, n, name).plot(ax=given)
    assert given in (None, ax)
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) > 2 * k
    frame = ax.bbox.padded(1)
    assert all(frame.contains(*box.min) and frame.contains(*box.max) for box in boxes)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
