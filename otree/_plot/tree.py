"""A tree as boxes and lines, drawn by matplotlib alone."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from otree._describe.models import one_tree
from otree._describe.outline import by_importance, outline
from otree._describe.output_rules import rule_writer
from otree._describe.rules import RuleWriter
from otree._extras import require
from otree._plot.boxes import NodeBox, caption, make_boxes
from otree._plot.colours import legend
from otree._typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Lengths are in points at the full font size, and y runs downwards.
_PAD = 5.0  # between a text and its frame
_SPACING = 14.0  # between neighbours in a row
_ROW_SPACING = 34.0
_LEGEND_HEIGHT = 36.0
_USUAL_ROOM = np.array([16, 10]) * 72.0  # a new figure stays legible when shown at this size
_LARGEST_AREA = 80 * 80 * 72.0**2
_LONGEST_SIDE = 200 * 72.0
_LEGIBLE_SCALE = 0.6
_LEAST_SCALE = 0.12  # matplotlib has no font below one point
_MOST_BOXES = 4000
_MOST_LEGIBLE_SPLITS = 200
_LINES_OF_A_SPLIT = 20, 6, 4, 3, 2  # the limits that are tried, in this order
_LINES_IN_A_PARTIAL_TREE = 4
_OUTPUTS_IN_A_BOX = 6
_INK = "#555555"
_Measure = Callable[[str], tuple[float, float]]


@dataclass(frozen=True)
class _Layout:
    boxes: list[NodeBox]
    size: Floats  # of each box's text
    x: Floats  # the centre of each box
    row_top: Floats  # by depth, with one more for the caption
    caption: str
    caption_size: tuple[float, float]
    keys: list[tuple[str, str | None, tuple[float, float]]]  # the legend's words, colours and sizes
    extent: Floats

    def scale_in(self, room: Any) -> float:
        return float((room / self.extent).min())


def plot_tree(
    model: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | str | None = "auto",
    precision: int | None = None,
    output: str | int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a tree. Needs the `plot` extra.

    The text takes the size at which no two boxes overlap, also after the figure is resized.

    Parameters
    ----------
    model : ObliqueTreeClassifier or ObliqueTreeRegressor
        A fitted tree, or a threshold classifier from scikit-learn around one.
    feature_names, class_names, precision, output
        As in `export_text`.
    max_depth : int, "auto" or None, default="auto"
        Replace what lies below this many splits with a marker. None shows the whole tree. "auto"
        shows the most important splits that stay legible, and shortens long ones to make room.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw. None makes a figure of the size that the tree needs.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from otree import ObliqueTreeClassifier, plot_tree
    >>> tree = ObliqueTreeClassifier().fit(*load_iris(return_X_y=True, as_frame=True))
    >>> plot_tree(tree).figure.savefig("tree.png")  # doctest: +SKIP
    """
    pyplot = require("matplotlib.pyplot", "plot")
    from otree._plot.lettering import measure, plain_style

    fitted = one_tree(model, "plot_tree", thresholds=True)
    rules = rule_writer(fitted, feature_names, class_names, precision, output, _OUTPUTS_IN_A_BOX)
    is_auto = isinstance(max_depth, str) and max_depth == "auto"
    entries = [] if is_auto else outline(rules, max_depth)
    if len(entries) > _MOST_BOXES:
        raise _too_large(len(entries))
    style = plain_style(rules.all_texts())
    is_new = ax is None
    axes: Any = pyplot.figure(layout="none").add_axes((0, 0, 1, 1)) if ax is None else ax
    room = _USUAL_ROOM if is_new else axes.bbox.size * 72 / axes.figure.dpi
    size_of = cache(lambda text: measure(axes, text, style))

    if is_auto:
        layout = _as_much_as_fits(rules, room, size_of)
    else:
        layout = _lay_out(rules, make_boxes(rules, entries, _LINES_OF_A_SPLIT[0]), size_of)
    if is_new:
        largest = min(np.sqrt(_LARGEST_AREA / layout.extent.prod()), 1.0)
        room = layout.extent * min(largest, layout.scale_in(_LONGEST_SIDE))
        axes.figure.set_size_inches(room / 72)
    if layout.scale_in(room) < _LEAST_SCALE:
        if is_new:
            pyplot.close(axes.figure)
        raise _too_large(len(layout.boxes))
    _draw(axes, layout, style)
    return cast("Axes", axes)


def _as_much_as_fits(rules: RuleWriter, room: Floats, size_of: _Measure) -> _Layout:
    """Show as many splits as stay legible when shortened, then as much of each as fits.

    Splits get very short only if that shows the whole tree, since a first term alone says little.
    """
    ranked = by_importance(rules.tree, _MOST_LEGIBLE_SPLITS)

    def lay_out(n_splits: int, most_lines: int) -> _Layout:
        entries = outline(rules, None, set(ranked[:n_splits]))
        return _lay_out(rules, make_boxes(rules, entries, most_lines), size_of)

    def is_illegible(n_splits: int, most_lines: int = _LINES_IN_A_PARTIAL_TREE) -> bool:
        return lay_out(n_splits, most_lines).scale_in(room) < _LEGIBLE_SCALE

    n_splits = len(ranked)
    if n_splits == _MOST_LEGIBLE_SPLITS or is_illegible(n_splits, _LINES_OF_A_SPLIT[-1]):
        n_splits = max(bisect_left(range(1, n_splits + 1), True, key=is_illegible), 1)
    for most_lines in _LINES_OF_A_SPLIT:
        layout = lay_out(n_splits, most_lines)
        if layout.scale_in(room) >= _LEGIBLE_SCALE:
            break
    return layout


def _too_large(n_boxes: int) -> ValueError:
    return ValueError(
        f"There is no room for these {n_boxes:,} boxes. Lower max_depth, give a larger ax, or "
        "use export_graphviz."
    )


def _lay_out(rules: RuleWriter, boxes: list[NodeBox], size_of: _Measure) -> _Layout:
    size = np.array([size_of("\n".join(box.lines)) for box in boxes])
    x = _centres(boxes, size[:, 0] / 2 + _PAD)
    depth = [box.entry.depth for box in boxes]
    heights = np.zeros(max(depth) + 1)
    np.maximum.at(heights, depth, size[:, 1] + 2 * _PAD + _ROW_SPACING)
    row_top = np.r_[0, np.cumsum(heights)] + _SPACING
    row_top[-1] -= _ROW_SPACING - _SPACING
    left, right = (x - size[:, 0] / 2).min() - _PAD, (x + size[:, 0] / 2).max() + _PAD
    note = "\n".join(caption(rules, boxes, max(int((right - left) / 6), 50)))
    note_size = size_of(note) if note else (0.0, -_SPACING)
    title, swatches = legend(rules)
    keys = [(text, colour, size_of(text)) for text, colour in [(title, None), *swatches] if text]
    row_top += _LEGEND_HEIGHT * bool(keys)
    legend_width = sum(key_size[0] + 3 * _PAD for *_, key_size in keys)
    width = max(right - left, note_size[0], legend_width) + 2 * _SPACING
    extent = np.array([width, row_top[-1] + note_size[1] + _SPACING])
    x += (width - left - right) / 2
    return _Layout(boxes, size, x, row_top, note, note_size, keys, extent)


def _centres(boxes: list[NodeBox], half_width: Floats) -> Floats:
    """Put each pair of subtrees as close as their outlines allow, with the parent midway."""
    offset = np.zeros(len(boxes))
    done: list[tuple[int, Floats, Floats]] = []  # a subtree's root, and its edges at each depth
    for i in reversed(range(len(boxes))):
        left, right = -half_width[i : i + 1], half_width[i : i + 1]
        if boxes[i].entry.role == "split":
            (yes, yes_left, yes_right), (no, no_left, no_right) = done.pop(), done.pop()
            shared = min(len(yes_right), len(no_left))
            step = ((yes_right[:shared] - no_left[:shared]).max() + _SPACING) / 2
            offset[yes], offset[no] = -step, step
            left = np.r_[left, yes_left - step, no_left[shared:] + step]
            right = np.r_[right, no_right + step, yes_right[shared:] - step]
        done.append((i, left, right))
    for i, parent in enumerate(_parents(boxes)[1:], 1):
        offset[i] += offset[parent]
    return offset


def _parents(boxes: list[NodeBox]) -> list[int]:
    parents, latest = [], {-1: -1}
    for i, box in enumerate(boxes):
        parents.append(latest[box.entry.depth - 1])
        latest[box.entry.depth] = i
    return parents


def _draw(ax: "Axes", layout: _Layout, style: dict[str, Any]) -> None:
    from matplotlib.collections import LineCollection

    from otree._plot.lettering import FONT_SIZE, TextFitter

    texts: list[Any] = []
    lines = []
    centred = {"color": "black", "ha": "center", "va": "center"}

    def write(x: float, y: float, text: str, size: Any, **more: Any) -> None:
        options: Any = {"fontsize": FONT_SIZE, "color": _INK, "in_layout": False} | style | more
        texts.append((ax.text(x, y, text, **options), *size))

    y = layout.row_top[[box.entry.depth for box in layout.boxes]] + _PAD + layout.size[:, 1] / 2
    for i, (box, parent) in enumerate(zip(layout.boxes, _parents(layout.boxes), strict=True)):
        entry, x = box.entry, layout.x[i]
        frame = {
            "boxstyle": f"{'square' if entry.role == 'split' else 'round'},pad={_PAD / FONT_SIZE}",
            "facecolor": box.colour,
            "edgecolor": _INK,
            "linewidth": 0.7,
            "linestyle": "dashed" if entry.role == "cut" else "solid",
        }
        write(x, y[i], "\n".join(box.lines), layout.size[i], bbox=frame, **centred)
        if i:  # lines run between the rows, so they cross no box
            bend, above = layout.row_top[entry.depth] - 0.6 * _ROW_SPACING, layout.x[parent]
            lines.append([(above, y[parent]), (above, bend), (x, bend), (x, y[i])])
            answer, side, shift = ("yes", "right", -3) if entry.is_yes else ("no", "left", 3)
            write(x + shift, bend + 0.25 * _ROW_SPACING, answer, (25, 15), ha=side, va="center")
    x = _SPACING
    for words, colour, size in layout.keys:
        patch = {"boxstyle": "square", "facecolor": colour, "linewidth": 0} if colour else None
        write(x + size[0] / 2, _SPACING + _PAD, words, size, bbox=patch, **centred)
        x += size[0] + 3 * _PAD
    if layout.caption:
        write(_SPACING, layout.row_top[-1], layout.caption, layout.caption_size, va="top")
    ax.add_collection(LineCollection(lines, colors=_INK, linewidths=0.7, zorder=1))
    ax.set(xlim=(0, layout.extent[0]), ylim=(layout.extent[1], 0))
    ax.set_axis_off()
    ax.add_artist(TextFitter(texts))
