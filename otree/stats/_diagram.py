"""The critical difference diagram."""

import itertools
import math
import textwrap
from collections.abc import Collection, Hashable, Mapping
from typing import TYPE_CHECKING, Any

from otree._extras import require
from otree.stats._posthoc import PairTest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Lengths are in points. The horizontal data coordinate is the rank, the vertical one the depth
# below the rank axis.
_FONT = 10.0
_SMALL_FONT = 8.0
_LINE = 13.0
_BAR_STEP = 7.0
_OVERHANG = 4.0
_ELBOW = 30.0
_PADDING = 4.0
_NAME_CHARACTERS = 40


def find_groups(
    names: list[Hashable], tests: list[PairTest], control: Hashable | None
) -> list[list[Hashable]]:
    """Return the longest runs of `names` (best first) within which no pair differs."""
    if control is not None:
        differing = {test.a for test in tests if test.reject}
        alike = [name for name in names if name not in differing]
        return [alike] if len(alike) > 1 else []
    differ = {(test.a, test.b) for test in tests if test.reject}
    groups, end = [], 0
    for start in range(len(names)):
        previous_end, end = end, max(end, start + 1)
        while end < len(names) and all((a, names[end]) not in differ for a in names[start:end]):
            end += 1
        if end > previous_end and end - start > 1:
            groups.append(names[start:end])
    return groups


def draw_diagram(
    ranks: Mapping[Hashable, float],
    groups: list[list[Hashable]],
    *,
    critical_difference: float | None,
    control: Hashable | None,
    caption: str,
    ax: "Axes | None",
) -> "Axes":
    """Draw `ranks` (best first), with a bar in a row of its own for each group."""
    pyplot = require("matplotlib.pyplot", "plot")
    k = len(ranks)
    wrapper = textwrap.TextWrapper(_NAME_CHARACTERS, break_long_words=False, break_on_hyphens=False)
    labels = {name: wrapper.fill(str(name)) for name in ranks}
    # Outer ranks take the upper rows, so that no two stems cross.
    sides = [list(ranks)[: (k + 1) // 2], list(ranks)[(k + 1) // 2 :][::-1]]
    first_row = _BAR_STEP * (len(groups) + 1)
    edges = [
        list(
            itertools.accumulate(
                (_LINE * (labels[name].count("\n") + 1) + 2 for name in side), initial=first_row
            )
        )
        for side in sides
    ]
    top = -22.0 if critical_difference is None else -48.0
    bottom = max(side[-1] for side in edges) + _LINE * (caption.count("\n") + 1) + _PADDING

    # With few data sets, the ruler is longer than the rank axis.
    span = max(k - 1, critical_difference or 0)
    axis_width = min(max(200.0, 20.0 * span), 420.0)
    left, right = (
        _ELBOW + 2 * _PADDING + max(_width(labels[name], _FONT, name == control) for name in side)
        for side in sides
    )
    per_rank = axis_width / span
    # The caption is centred on the rank axis, and must fit too.
    half_axis = per_rank * (k - 1) / 2
    spill = _width(caption, _SMALL_FONT, False) / 2 + _PADDING - half_axis
    left, right = max(left, spill), max(right, spill, axis_width - 2 * half_axis + _PADDING)
    width, height = left + 2 * half_axis + right, bottom - top

    if ax is None:
        ax = pyplot.figure(figsize=(width / 72, height / 72)).add_axes((0, 0, 1, 1))
    pen = _Pen(ax, width, height)
    ax.set(xlim=(1 - left / per_rank, k + right / per_rank), ylim=(bottom, top))
    ax.set_axis_off()

    _draw_axis(pen, k, per_rank)
    if critical_difference is not None:
        end = 1 + critical_difference
        pen.line([1, 1, 1, end, end, end], [-33, -27, -30, -30, -27, -33], 1.0)
        label = f"CD = {critical_difference:.2f}"
        pen.text((1 + end) / 2, -34, label, _SMALL_FONT, ha="center", va="bottom")

    for side, rows, anchor, out in zip(sides, edges, (1, k), (-1, 1), strict=True):
        elbow, padding = anchor + out * _ELBOW / per_rank, out * _PADDING / per_rank
        outer, inner = ("right", "left")[::-out]
        for name, (upper, lower) in zip(side, itertools.pairwise(rows), strict=True):
            depth = (upper + lower) / 2 + _PADDING
            weight = "bold" if name == control else "normal"
            pen.line([ranks[name], ranks[name], elbow], [0, depth, depth], 0.7)
            pen.text(
                elbow + padding, depth, labels[name], _FONT, ha=outer, va="center", weight=weight
            )
            pen.text(elbow, depth - 1, f"{ranks[name]:.2f}", _SMALL_FONT, ha=inner, va="bottom")

    for row, group in enumerate(groups, start=1):
        ends = _bar_ends(ranks[group[0]], ranks[group[-1]], ranks.values(), _OVERHANG / per_rank)
        pen.line(ends, [row * _BAR_STEP] * 2, 3.0, gid="group")
    pen.text((1 + k) / 2, bottom - 2, caption, _SMALL_FONT, ha="center", va="bottom", color="0.3")
    return ax


def _bar_ends(low: float, high: float, ranks: Collection[float], overhang: float) -> list[float]:
    """Extend a bar a little past its outer members, but never to the stem of an outsider."""
    below = [(low - rank) / 3 for rank in ranks if rank < low]
    above = [(rank - high) / 3 for rank in ranks if rank > high]
    return [low - min([overhang, *below]), high + min([overhang, *above])]


class _Pen:
    """Draws on axes, shrinking type and lines if the axes are smaller than the diagram."""

    def __init__(self, ax: "Axes", width: float, height: float) -> None:
        self.ax = ax
        points = 72 / ax.figure.dpi
        self.scale = min(1.0, ax.bbox.width * points / width, ax.bbox.height * points / height)

    def line(self, x: list[float], y: list[float], width: float, gid: str | None = None) -> None:
        self.ax.plot(x, y, "k-", linewidth=width * self.scale, solid_capstyle="butt", gid=gid)

    def text(self, x: float, y: float, text: str, size: float, **style: Any) -> None:
        self.ax.text(x, y, text, size=size * self.scale, parse_math=False, usetex=False, **style)


def _draw_axis(pen: _Pen, k: int, per_rank: float) -> None:
    pen.line([1, k], [0, 0], 1.0)
    step = math.ceil(17 / per_rank)
    for rank in range(1, k + 1):
        is_labelled = (rank - 1) % step == 0
        pen.line([rank, rank], [0.5, -5 if is_labelled else -3], 1.0)
        if is_labelled:
            pen.text(rank, -7, str(rank), _FONT, ha="center", va="bottom")


def _width(text: str, size: float, bold: bool) -> float:
    """Return the width of the longest line, with an allowance for font hinting."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import TextToPath

    font = FontProperties(size=size, weight="bold" if bold else "normal")
    measure = TextToPath().get_text_width_height_descent
    return 1.1 * max(measure(line or " ", font, ismath=False)[0] for line in text.split("\n"))
