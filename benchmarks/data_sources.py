"""The data sets that a benchmark's --data, --openml and --business options name."""

import argparse
import re
from collections.abc import Callable
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
from business_tables import TABLES, read_business_table
from csv_files import MAX_NUMERIC_CLASSES, read_csv, to_frame
from scipy import sparse
from sklearn.datasets import fetch_openml
from sklearn.utils import resample

from otree._extras import require
from otree.datasets import load_arff
from otree.datasets._text import read_text

pd = require("pandas", "bench")

Datasets = dict[str, tuple[Any, Any]]
DATA_SUFFIX = re.compile(r"\.(arff|dat|csv|tsv)(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
MAX_DENSE_CELLS = 100_000_000


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `load_datasets` reads."""
    group = parser.add_argument_group("data")
    add = partial(group.add_argument, nargs="+", action="extend", default=[])
    add("--data", type=Path, metavar="PATH", help="ARFF or CSV files, or folders of them")
    add("--openml", type=int, metavar="ID", help="OpenML data set ids; needs the network")
    group.add_argument(
        "--business", action="store_true", help="twelve business tables; needs the rivals extra"
    )
    add("--skip", metavar="NAME", help="such tables, or files in those folders, to pass over")
    group.add_argument("--target", metavar="COLUMN", help="what to predict (default: the last)")
    group.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark of CSV files, . or , (default: told from the numbers)",
    )
    group.add_argument(
        "--encoding", help="of the files, such as cp1250 (default: UTF-8, UTF-16 or Windows-1252)"
    )


def check_data_arguments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if (args.target or args.decimal) and not (args.data or args.openml):
        parser.error("--target and --decimal need --data or --openml")


def has_data(args: argparse.Namespace) -> bool:
    return bool(args.data or args.openml or args.business)


def load_datasets(
    args: argparse.Namespace,
    prepare: Callable[[Any, Any], tuple[Any, Any]],
    *,
    has_lists: bool = False,
) -> tuple[Datasets, list[str]]:
    """Return `prepare(X, y)` for each data set by name, and a note for each file skipped.

    `prepare` raises a ValueError for a data set that does not suit the benchmark. That, or a
    failure to read, skips a file found in a folder, but is an error for one asked for by name.
    `has_lists` says that the target of a CSV file lists each row's labels.
    """
    datasets: Datasets = {}
    skipped = []

    def add(name: str, source: object, X: Any, y: Any) -> None:
        try:
            datasets[str(source) if name in datasets else name] = prepare(X, y)
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from None

    for path, in_folder in _find_files(args.data):
        name = DATA_SUFFIX.sub("", path.name)
        if in_folder and name in args.skip:
            continue
        try:
            X, y = read_file(path, args.target, args.decimal, args.encoding, has_lists=has_lists)
            add(name, path, X, y)
        except (OSError, ValueError) as error:
            if not in_folder:
                raise
            skipped.append(f"Skipped {error}")
    for name in (name for name in TABLES if args.business and name not in args.skip):
        try:
            add(name, name, *read_business_table(name))
        except ValueError as error:
            skipped.append(f"Skipped {error}")
    for data_id in dict.fromkeys(args.openml):
        name, X, y = read_openml(data_id, args.target)
        add(name, f"OpenML {data_id}", X, y)
    if not datasets:
        raise ValueError("\n".join(["No data set could be used.", *skipped]))
    return datasets, skipped


def _find_files(paths: list[Path]) -> list[tuple[Path, bool]]:
    """Return each file once, and whether it was found in a folder."""
    files: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        if not path.exists():
            raise ValueError(f"{path} does not exist.")
        if not path.is_dir():
            files[path.resolve()] = path, False
            continue
        found = [
            file
            for file in sorted(path.iterdir())
            if file.is_file() and DATA_SUFFIX.search(file.name) and not file.name.startswith(".")
        ]
        if not found:
            raise ValueError(f"{path} holds no .arff, .dat, .csv or .tsv file.")
        for file in found:
            files.setdefault(file.resolve(), (file, True))
    return list(files.values())


def read_file(
    path: Path,
    target: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    *,
    has_lists: bool = False,
) -> tuple[Any, Any]:
    """Return X and y from an ARFF or CSV file. The default target is the file's own or the last."""
    text = read_text(path, encoding)
    if re.search(r"(?im)^\s*@(relation|attribute)\s", text) or ".arff" in path.name.lower():
        return load_arff(path, labels=target, encoding=encoding)
    cells = read_csv(path, text)
    names = list(cells)
    if len(names) < 2:
        raise ValueError(f"{path} needs a target and at least one other column.")
    if target is None:
        target = names[-1]
    elif target not in names:
        alike = [name for name in names if name.casefold() == target.strip().casefold()]
        if len(alike) != 1:
            raise ValueError(f"{path} has no column {target!r}. It has {', '.join(names)}.")
        target = alike[0]
    frame = to_frame(path, cells, decimal, [target] if has_lists else [])
    y = frame[target]
    if y.nunique() < cells[target].nunique() <= min(MAX_NUMERIC_CLASSES, len(y) / 2):
        y = cells[target].astype("category")  # classes such as 1.1 and 1.10 stay apart
    return frame.drop(columns=target), y


def read_openml(data_id: int, target: str | None = None) -> tuple[str, Any, Any]:
    """Return the name, X and y of an OpenML data set, which scikit-learn downloads and keeps."""
    try:
        found = fetch_openml(data_id=data_id, target_column=target or "default-target")
    except (OSError, HTTPException) as error:
        raise ValueError(
            f"Cannot download OpenML data set {data_id}: {error}. Check the id and the "
            "connection, or pass a local file to --data."
        ) from None
    except (KeyError, ValueError) as error:
        raise ValueError(f"OpenML data set {data_id}: {error}") from None
    if found.target is None:
        raise ValueError(f"OpenML data set {data_id} has no default target. Pass --target.")
    y = found.target
    if isinstance(y, np.ndarray):
        names = found.target_names
        y = pd.Series(y, name=names[0]) if y.ndim == 1 else pd.DataFrame(y, columns=names)
    return found.details["name"], found.data, y


def sample_rows(datasets: Datasets, max_rows: int, seed: int) -> Datasets:
    """Cut each data set of more than `max_rows` rows to a random sample of that many."""
    sample = partial(resample, replace=False, n_samples=max_rows, random_state=seed)
    return {
        name: tuple(sample(X, y)) if len(y) > max_rows else (X, y)
        for name, (X, y) in datasets.items()
    }


def dense(X: Any) -> Any:
    """Return a sparse matrix as an array, and anything else as it is."""
    return X.toarray() if sparse.issparse(X) else X


def one_hot(X: Any) -> Any:
    """Return X as scikit-learn needs it: a 0/1 column for each category, with NaN left in place."""
    if not isinstance(X, pd.DataFrame):
        return X
    blocks = []
    for _, column in X.items():
        if column.dtype.kind in "mM":
            column = (column - column.min()).dt.total_seconds()
        if column.dtype.kind in "biuf":
            blocks.append(sparse.csr_matrix(column.to_numpy(float, na_value=np.nan)[:, None]))
        else:
            codes, levels = pd.factorize(column, sort=True)
            rows = np.flatnonzero(codes >= 0)
            shape = len(X), max(len(levels), 1)
            blocks.append(sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), shape))
    matrix = sparse.hstack(blocks, format="csr")
    # A column of names or ids would not fit in memory as a dense block.
    return matrix.toarray() if np.prod(matrix.shape) <= MAX_DENSE_CELLS else matrix
