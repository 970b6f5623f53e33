"""Order statistics of the columns of a value block."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from otree._kernels.data import summarise_runs, summarise_unsorted
from otree._model.columns import ColumnBlock, as_columns
from otree._parallel.threads import ThreadPool
from otree._typing import Floats, Ints

_Kernel = Callable[..., Floats]

_CHUNK = 500_000  # numbers sorted at once: little memory, and Ctrl-C gets through
_ROWS_FOR_A_HISTOGRAM = 1500  # for a shorter column, sorting is as fast


class Summary(NamedTuple):
    minimum: Floats
    median: Floats
    maximum: Floats
    low: Floats  # the bulk of the values, without far outliers
    middle: Floats
    high: Floats


def summarise(block: Any, weight: Floats | None, has_missing: bool, n_threads: int = 1) -> Summary:
    """Summarise each column, ignoring missing cells. An empty column gives zeros."""
    if sp.issparse(block) or weight is not None or block.shape[0] < _ROWS_FOR_A_HISTOGRAM:
        found = over_sorted_columns(summarise_runs, 6, block, weight, has_missing, n_threads)
    else:
        found = _over_columns(partial(_by_histogram, has_missing), 6, as_columns(block), n_threads)
    return Summary(*found.T.copy())


def over_sorted_columns(
    kernel: _Kernel,
    width: int,
    block: Any,
    weight: Floats | None,
    has_missing: bool,
    n_threads: int = 1,
) -> Floats:
    """Compute `width` statistics of each column with `kernel(values, weights, start, stop)`.

    The kernel gets several columns at once. Column j is `values[start[j]:stop[j]]`, sorted and
    without its missing values.
    """
    if sp.issparse(block):
        return np.concatenate([np.empty((0, width)), *_sparse(kernel, block, weight)])
    by_sorting = partial(_by_sorting, kernel, weight, has_missing)
    return _over_columns(by_sorting, width, as_columns(block), n_threads)


def _over_columns(function: _Kernel, width: int, block: ColumnBlock, n_threads: int) -> Floats:
    """The function gets a few columns as the rows of an array, which it may overwrite."""
    (n_rows, n_columns), reader = block.shape, block.kernel()
    n_threads = min(n_threads, n_columns) if n_rows * n_columns > _CHUNK else 1
    step = max(_CHUNK // n_rows, 8 // n_threads, 1)  # about a cache line's worth, at least

    def describe(part: Ints) -> list[Floats]:
        buffer, found = np.empty((min(step, len(part)), n_rows)), []
        for first in range(0, len(part), step):
            columns = buffer[: len(part) - first]
            reader.read_columns(part[first], columns)
            n_pieces = min(len(columns), 1 + columns.size // (2 * _CHUNK))
            for values in np.array_split(columns, n_pieces):
                found.append(function(values))
                pool.advance(0)
        return found

    with ThreadPool(n_threads) as pool:
        by_part = pool.map(describe, np.array_split(np.arange(n_columns), n_threads))
    return np.concatenate([np.empty((0, width)), *chain.from_iterable(by_part)])


def _by_sorting(
    kernel: _Kernel, weight: Floats | None, has_missing: bool, values: Floats
) -> Floats:
    weights = None if weight is None else weight[np.argsort(values)].ravel()
    values.sort()
    start = np.arange(len(values), dtype=np.int64) * values.shape[1]
    stop = start + values.shape[1] - (np.isnan(values).sum(axis=1) if has_missing else 0)
    return kernel(values.ravel(), weights, start, stop)


def _by_histogram(has_missing: bool, values: Floats) -> Floats:
    found = np.empty((len(values), 6))
    for column, out in zip(values, found, strict=True):
        if has_missing and (is_missing := np.isnan(column)).any():
            column = column.compress(~is_missing)
        if not (len(column) and summarise_unsorted(column, out)):
            out[:] = _by_sorting(summarise_runs, None, False, column[None])
    return found


def _sparse(kernel: _Kernel, block: Any, weight: Floats | None) -> Iterator[Floats]:
    """Run the kernel on sparse columns, each with its zeros as one value of their total weight."""
    matrix = block.tocsc()
    n_rows, n_columns = matrix.shape
    weight = np.ones(n_rows) if weight is None else weight
    cuts = np.searchsorted(matrix.indptr, np.arange(0, matrix.nnz, _CHUNK))
    cuts = np.unique(np.r_[cuts, np.arange(0, n_columns, _CHUNK), n_columns])
    for first, last in pairwise(cuts):
        entries = slice(matrix.indptr[first], matrix.indptr[last])
        sizes = np.diff(matrix.indptr[first : last + 1])
        column = np.repeat(np.arange(last - first), sizes)
        weights = weight[matrix.indices[entries]]
        has_zero = np.flatnonzero(sizes < n_rows)
        zero_weight = weight.sum() - np.bincount(column, weights, last - first)[has_zero]
        values = np.r_[np.zeros(len(has_zero)), matrix.data[entries]]
        column, weights = np.r_[has_zero, column], np.r_[zero_weight, weights]
        order = np.lexsort((values, column))
        order = order[~np.isnan(values[order])]
        edges = np.searchsorted(column[order], np.arange(last - first + 1)).astype(np.int64)
        yield kernel(values[order], weights[order], edges[:-1], edges[1:])
