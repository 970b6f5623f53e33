"""Fit from Parquet a table that is larger than the memory of a local Dask cluster.

It generates the table, and reports the time and each process's peak memory at full size and at a
tenth of it. Where LightGBM is installed, its Dask estimator gets the same cluster. Needs the
`dask` extra and a POSIX system, and free disk space of about three times the table.
"""

import argparse
import math
import multiprocessing
import os
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from report import show_sections
from sklearn.metrics import log_loss

from otree import ObliqueTreeClassifier
from otree._extras import require
from otree.stats._tables import TextTable

N_NUMBERS = 20
BYTES_IN_A_ROW = 8 * N_NUMBERS + 3  # two categories and the target take one each
MAX_PARTITION_ROWS = 125_000
TEST_ROWS = 100_000
SECONDS_OUT_OF_MEMORY = 30  # a fit is given up once a worker has been paused or lost for so long


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default, meaning in [
        ("--workers", 2, "worker processes, of one thread each"),
        ("--memory", 1000, "each worker's memory limit, in MB"),
        ("--size", 3.0, "the table's size in memory, over the workers' combined limit"),
        ("--time-limit", 900.0, "seconds after which a fit is given up"),
    ]:
        parser.add_argument(
            name, type=type(default), default=default, help=f"{meaning} (default: {default:g})"
        )
    parser.add_argument("--folder", type=Path, help="where the temporary files go")
    parser.add_argument("--markdown", type=Path, help="also write the report to this file")
    args = parser.parse_args(argv)
    for name in ("workers", "memory", "size", "time_limit"):
        if not 0 < getattr(args, name) < math.inf:
            parser.error(f"--{name.replace('_', '-')} must be above 0")
    return args


def make_rows(n_rows: int, seed: int) -> Any:
    """A rare, noisy outcome with a trend, a bend, an interaction and the effects of levels."""
    pd, random = require("pandas", "dask"), np.random.default_rng(seed)
    x, region = random.normal(size=(N_NUMBERS, n_rows)), random.integers(30, size=n_rows)
    channel = random.integers(4, size=n_rows)
    score = x[0] - 0.7 * x[1] + 0.4 * x[2] + abs(x[3]) + x[4] * (channel == 0) + np.sin(region) - 3
    frame = pd.DataFrame(x.T, columns=[f"number{j}" for j in range(N_NUMBERS)])
    return frame.assign(
        region=pd.Categorical.from_codes(region, [f"region {k}" for k in range(30)]),
        channel=pd.Categorical.from_codes(channel, ["web", "shop", "phone", "post"]),
        outcome=(score + random.logistic(size=n_rows) > 0).astype(np.int8),
    )


def write_table(folder: Path, n_rows: int) -> list[Path]:
    """In a multiple of ten files."""
    n_files = 10 * math.ceil(n_rows / MAX_PARTITION_ROWS / 10)
    paths = [folder / f"part-{number:05}.parquet" for number in range(n_files)]
    for number, path in enumerate(paths):
        rows = make_rows(math.ceil(n_rows / n_files), number + 1)
        rows.to_parquet(path, use_dictionary=["region", "channel"])
    return paths


def peak_megabytes() -> float:
    """Linux passes the usual figure on to a child, so there it comes from the process's status."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def fit(name: str, paths: list[Path], outcome: Future[Any]) -> None:
    try:
        frame = require("dask.dataframe", "dask").read_parquet(list(map(str, paths)))
        if name != "otree":  # it keeps all rows anyway, and Dask would join the partitions of y
            frame = frame.persist()
        X, y = frame.drop(columns="outcome"), frame["outcome"]
        if name == "otree":
            outcome.set_result(ObliqueTreeClassifier(random_state=0).fit(X, y))
        else:
            model = require("lightgbm", "bench").DaskLGBMClassifier(verbose=-1)
            outcome.set_result(model.fit(X, y).to_local())
    except Exception as error:  # a rival's failure is a result
        outcome.set_exception(error)


def watch(outcome: Future[Any], scheduler: Any, time_limit: float) -> str | None:
    """Wait for a fit, or say why it is given up. Dask pauses a worker that is nearly full."""
    start = last_well = time.perf_counter()
    first = set(scheduler.workers)
    while not wait([outcome], 0.2).done:
        now = time.perf_counter()
        if {worker.address for worker in list(scheduler.running)} == first:
            last_well = now
        if now - last_well > SECONDS_OUT_OF_MEMORY:
            return "out of memory"
        if now - start > time_limit:
            return f"not done in {time_limit:g} s"
    return None


def measure(name: str, paths: list[Path], args: argparse.Namespace, folder: str) -> list[str]:
    """Runs in a new process, which is the caller and also holds the scheduler."""
    distributed = require("distributed", "dask")
    with (
        distributed.LocalCluster(
            n_workers=args.workers,
            threads_per_worker=1,
            memory_limit=args.memory * 10**6,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=folder,
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        processes, start = set(client.run(os.getpid).values()), time.perf_counter()
        outcome: Future[Any] = Future()
        threading.Thread(target=fit, args=(name, paths, outcome), daemon=True).start()
        if trouble := watch(outcome, cluster.scheduler, args.time_limit):
            return [trouble, "", "", ""]
        try:
            model = outcome.result()
        except Exception as error:
            print(f"{name} failed: {error!r}", file=sys.stderr)
            return [f"failed: {type(error).__name__}", "", "", ""]
        seconds, own = time.perf_counter() - start, peak_megabytes()
        peaks = ", ".join(f"{peak:.0f}" for peak in client.run(peak_megabytes).values())
        if set(client.run(os.getpid).values()) != processes:
            peaks += ", after a restart"
    test = make_rows(TEST_ROWS, 0)
    loss = log_loss(test["outcome"], model.predict_proba(test.drop(columns="outcome")))
    return [f"{seconds:.0f}", f"{own:.0f}", peaks, f"{loss:.4f}"]


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    n_rows = math.ceil(args.size * args.workers * args.memory * 1e6 / BYTES_IN_A_ROW)
    names, rows = ["otree", *["LightGBM"] * bool(find_spec("lightgbm"))], []
    try:
        require("distributed", "dask")
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            print(f"Writing {n_rows:,} rows", file=sys.stderr)
            paths = write_table(Path(folder), n_rows)
            for part in (paths[: len(paths) // 10], paths):
                size = len(part) * math.ceil(n_rows / len(paths))
                for name in names:
                    print(f"Fitting {name} on {size:,} rows", file=sys.stderr)
                    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as caller:
                        found = caller.submit(measure, name, part, args, folder).result()
                    rows.append([name, f"{size:,}", f"{size * BYTES_IN_A_ROW / 1e6:,.0f}", *found])
        header = [
            "Model",
            "Rows",
            "Table (MB)",
            "Seconds",
            "Caller (MB)",
            "Workers (MB)",
            "Log loss",
        ]
        notes = (
            f"{args.workers} workers of {args.memory} MB. Memory is each process's peak, and the "
            "caller's includes the scheduler. LightGBM has its default 100 trees."
        )
        show_sections([("Fit", TextTable(header, rows)), ("Notes", notes)], args.markdown)
    except (ImportError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
