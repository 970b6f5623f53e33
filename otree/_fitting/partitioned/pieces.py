"""Rows or samples of rows, brought together by a Dask shuffle in pieces of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from otree._extras import require
from otree._fitting.partitioned.source import Source, Totals, find_cells
from otree._fitting.training_set import TrainingSet
from otree._input.partitions import Part, task_maker
from otree._input.repeats import case_keys, row_keys
from otree._input.survey import Rows, Survey
from otree._input.training import prepare_piece
from otree._input.weights import Weights
from otree._model.columns import ColumnBlock
from otree._model.schema import Encoded
from otree._model.skeleton import Skeleton
from otree._typing import Array, Floats, Ints, Mask


class Order(NamedTuple):
    """A request for the rows of one leaf. A leaf that is larger than a piece gives a sample."""

    leaf: int
    seed: int
    size: int | None = None  # of the sample, if it is not one piece
    hand: int = 0  # orders with one seed deal one sample out among them
    n_hands: int = 1
    chances: Callable[[Rows], Floats] | None = None  # of each row in a sample of the root


@dataclass(frozen=True, eq=False)
class Piece:
    """The rows for an order, as they stood in the table."""

    order: Order
    table: Encoded
    y: Any
    weights: Weights
    stands_for: Floats  # so many rows of the table

    @property
    def rate(self) -> float:
        return len(self.y) / float(self.stands_for.sum())

    def training_set(self, found: Survey, *, keep_rows_apart: bool) -> TrainingSet:
        """Its weights and counts estimate those of the leaf. Its evidence is a sample's."""
        weight = self.weights.weight * self.stands_for
        evidence = self.weights.evidence * self.stands_for * self.rate
        weights = Weights(weight, evidence, self.weights.count * self.stands_for)
        table = prepare_piece(
            found.schema, self.table, weight, self.y, keep_rows_apart=keep_rows_apart
        )
        return TrainingSet(self.y, len(found.classes), weights, table)

    def as_table(self, found: Survey, *, keep_rows_apart: bool = False) -> TrainingSet:
        """With the counts of its own rows, as if there were no others."""
        training = self.training_set(found, keep_rows_apart=keep_rows_apart)
        weights, factor = self.weights, self.stands_for * self.rate
        if not found.has_counts:  # a sample may have fewer copies than the table
            weights = replace(weights, weight=weights.weight / weights.weight.mean())
            weights = replace(training, weights=weights).weighed("relative").weights
        return replace(training, weights=weights.repeated(factor))


class _Draw(NamedTuple):
    slot: int  # the output partition of the shuffle
    order: Order
    cell: Ints
    rate: Floats  # by cell


def fetch_piece(source: Source, totals: Totals, order: Order) -> Piece:
    """Bring a sample of the whole table to the calling process. `totals` are those of the root."""
    tasks = piece_tasks(source, Skeleton.leaf(), totals, [order], _itself)
    ((piece,),) = source.partitions.compute(tasks, "Drawing a sample")
    return piece  # type: ignore[no-any-return]


def _itself(piece: Piece) -> Piece:
    return piece


def piece_tasks(
    source: Source,
    skeleton: Skeleton,
    totals: Totals,
    orders: Sequence[Order],
    work: Callable[[Piece], Any],
) -> list[Any]:
    """Tasks whose results, joined, are `work(piece)` for each order. Small pieces share a task."""
    draws, slot, n_in_slot = [], 0, 0.0
    for order in orders:
        first, end = totals.cell.searchsorted(source.width * np.array([order.leaf, order.leaf + 1]))
        rate = _rates(totals.n_rows[first:end], order.size or source.piece_rows)
        size = float((rate * totals.n_rows[first:end]).sum())
        if n_in_slot and (order.hand or n_in_slot + size > source.piece_rows):
            slot, n_in_slot = slot + 1, 0
        n_in_slot += size
        draws.append(_Draw(slot, order, totals.cell[first:end], rate))
    empty = _empty_frame(source.survey)
    pack = partial(_pack, source.survey, skeleton, draws)
    frames = require("dask.dataframe", "dask").from_delayed(
        source.partitions.map(pack, "route", empty), meta=empty, verify_meta=False
    )
    if slot:
        frames = frames.set_index("slot", divisions=[*range(slot + 1), slot])
    else:
        frames = frames.repartition(npartitions=1)
    make = task_maker(partial(_unpack, source.survey, orders, work), "grow")
    return [make(frame) for frame in frames.to_delayed(optimize_graph=False)]


def _rates(sizes: Floats, n_rows: int) -> Floats:
    """Half of a sample is drawn evenly from the rows, and half evenly from the classes."""
    if sizes.sum() <= n_rows:
        return np.ones(len(sizes))
    rates: Floats = n_rows / 2 * (1 / sizes.sum() + 1 / (len(sizes) * sizes))
    return rates.clip(0, 1)


def _empty_frame(found: Survey) -> Any:
    schema = found.schema
    types: dict[str, Any] = {"slot": np.int32, "order": np.int32, "row": np.int64}
    types |= {"y": np.int32 if len(found.classes) else float}
    types |= dict.fromkeys(("weight", "evidence", "stands_for"), float)
    types |= {f"number {j}": float for j in range(schema.n_numeric)}
    types |= {f"code {j}": np.int32 for j in range(len(schema.categorical_columns))}
    columns = {name: np.empty(0, dtype) for name, dtype in types.items()}
    return require("pandas", "dask").DataFrame(columns)


def _pack(found: Survey, skeleton: Skeleton, draws: Sequence[_Draw], part: Part) -> Any:
    """A frame of the partition's drawn rows. `row` gives the order that a shuffle will lose."""
    empty = _empty_frame(found)
    if (rows := found.read(part)) is None:
        return empty
    cell = find_cells(found, skeleton, rows)[0]
    by_cell = cell.argsort(kind="stable")
    cell = cell[by_cell]
    chosen, stands_for, numbers = [], [], []
    for number, draw in enumerate(draws):
        order, random = draw.order, np.random.default_rng([draw.order.seed, part.number])
        if order.chances is None:
            drawn = _draw_by_cell(draw, cell, by_cell, random)
        else:
            drawn = _draw_by_chance(order.chances(rows), rows.y, random)
        for members, factor in drawn:
            is_own = _is_in_hand(order, found, rows, members, random)
            chosen.append(members[is_own])
            stands_for.append(factor[is_own] * order.n_hands)
            numbers.append(number)
    if not chosen:
        return empty
    taken, sizes = np.concatenate(chosen), list(map(len, chosen))
    of_row, table = np.repeat(numbers, sizes), rows.table
    slot = np.array([draw.slot for draw in draws])[of_row]
    columns = [slot, of_row, part.number * 2**32 + taken, rows.y[taken]]
    columns += [rows.weights.weight[taken], rows.weights.evidence[taken]]
    columns += [np.concatenate(stands_for), *table.numeric[taken].T]
    columns += [] if table.codes is None else list(table.codes[taken].T)
    pairs = zip(empty.dtypes.items(), columns, strict=True)
    typed = {name: each.astype(dtype, copy=False) for (name, dtype), each in pairs}
    return type(empty)(typed, copy=False)


def _draw_by_cell(
    draw: _Draw, cell: Ints, by_cell: Ints, random: np.random.Generator
) -> Iterator[tuple[Ints, Floats]]:
    """Rows of each cell, and how many each stands for. `by_cell` has sorted `cell`."""
    starts, ends = cell.searchsorted(draw.cell), cell.searchsorted(draw.cell, "right")
    is_sample = draw.rate.min() < 1 or draw.order.n_hands > 1
    for start, end, rate in zip(starts.tolist(), ends.tolist(), draw.rate, strict=True):
        if start < end:
            members, size = by_cell[start:end], int(np.ceil(rate * (end - start)))
            chosen = random.choice(members, size, False) if is_sample else members
            yield chosen, np.full(size, len(members) / size)


def _draw_by_chance(
    chance: Floats, y: Any, random: np.random.Generator
) -> Iterator[tuple[Ints, Floats]]:
    """A systematic sample along the targets, whose size is the sum of the chances within one."""
    along = np.lexsort((random.random(len(y)), y))
    steps = np.floor(np.r_[0, chance[along].cumsum()] + random.random())
    chosen = along[np.diff(steps) > 0]
    yield chosen, 1 / chance[chosen]


def _is_in_hand(
    order: Order, found: Survey, rows: Rows, members: Ints, random: np.random.Generator
) -> Mask | slice:
    """Copies go to one hand, or a row that one holds out would be trained on in another."""
    if order.n_hands == 1:
        return slice(None)
    turn: Array
    if found.verdict.has_copies:
        turn = case_keys(row_keys(rows.table), rows.y)[members] >> np.uint64(32)
    else:
        turn = np.arange(len(members)) + random.integers(order.n_hands)
    is_own: Mask = turn % order.n_hands == order.hand
    return is_own


def _unpack(
    found: Survey, orders: Sequence[Order], work: Callable[[Piece], Any], frame: Any
) -> list[Any]:
    number = frame["order"].to_numpy()
    if not len(number):
        return []
    in_order = np.lexsort((frame["row"].to_numpy(), number))
    groups = np.split(in_order, np.flatnonzero(np.diff(number[in_order])) + 1)
    return [work(_piece(found, orders[number[rows[0]]], frame, rows)) for rows in groups]


def _piece(found: Survey, order: Order, frame: Any, rows: Ints) -> Piece:
    def named(prefix: str) -> list[Any]:
        return [frame[name].to_numpy() for name in frame.columns if name.startswith(prefix)]

    numeric = ColumnBlock.of(named("number"), len(frame))[rows]
    codes = np.column_stack([each[rows] for each in named("code")]) if named("code") else None
    names = "y", "weight", "evidence", "stands_for"
    y, weight, evidence, stands_for = (frame[name].to_numpy()[rows] for name in names)
    count = weight if found.has_counts else np.ones(len(rows))
    table = Encoded(numeric, codes, found.schema.level_start)
    return Piece(order, table, y, Weights(weight, evidence, count), stands_for)
