"""Each task through the commands, the library and the service, on a small and a large input.

python -m benchmarks.interfaces --data ../shared/data

The kernels have been compiled: `benchmarks.start_up` times a very first run.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from benchmarks import service
from benchmarks.harness import command_seconds, hardware, isolated, print_table, seconds
from benchmarks.node_graphs import payments
from pyg_gnn import any_run
from pyg_gnn.datasets import demo_events

Tables = dict[str, pd.DataFrame]
_LARGE_REQUEST = 20_000  # rows


class Case(NamedTuple):
    task: str
    weeks: tuple[Tables, Tables]
    one: tuple[str, Any]  # the flag that names what `explain` explains, and its value
    requests: tuple[Tables, Tables]  # a small one and a large one


def log_case(task: str, log: pd.DataFrame, session: str) -> Case:
    """The log is in the order of time. Its earlier and later sessions are the two weeks."""
    order = log[session].factorize()[0]
    first, second = log[order < order.max() / 2], log[order >= order.max() / 2]
    sizes = second.groupby(session)[session].transform("size")
    one = second[session][sizes == 4].iloc[0]
    requests = {"clicks": second[second[session] == one]}, {"clicks": second[:_LARGE_REQUEST]}
    return Case(task, ({"clicks": first}, {"clicks": second}), ("--session", one), requests)


def graph_case(accounts: int) -> Case:
    def request(size: int) -> Tables:
        graph = payments(max(size, 1000), seed=2)
        inside = (graph["edges"][["source", "target"]] < size).all(axis=1)
        return {"nodes": graph["nodes"][:size], "edges": graph["edges"][inside]}

    weeks = payments(accounts), payments(accounts, seed=1)
    return Case("nodes", weeks, ("--node", 7), (request(100), request(_LARGE_REQUEST // 5)))


def library_seconds(run: Path, files: dict[str, Path]) -> list[float]:
    tables, started = {name: pd.read_csv(path) for name, path in files.items()}, time.perf_counter()
    model = any_run.load(run)
    loading = time.perf_counter() - started
    return [loading, *(seconds(partial(model.predict, **tables)) for _ in range(2))]


def service_seconds(run: Path, requests: tuple[Tables, Tables]) -> list[float]:
    """To start, and the median milliseconds of each request."""

    def as_request(tables: Tables) -> bytes:
        as_json = partial(pd.DataFrame.to_json, orient="records", date_format="iso")
        body = ",".join(f'"{name}":{as_json(table)}' for name, table in tables.items())
        return service.HEAD % (len(body) + 2) + b"{%s}" % body.encode()

    ready = b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n"
    with service.server(ready, "pyg_gnn", "serve", run) as (port, _, start):
        found = [start]
        for tables, count in zip(requests, (101, 3), strict=True):
            replies = service.load(port, [as_request(tables)], count, 1)[0]
            assert {reply.status for reply in replies} == {200}, replies[0].body
            found.append(1e3 * statistics.median(reply.seconds for reply in replies))
    return found


def row(case: Case, folder: Path) -> list[float]:
    env, flags = os.environ | {"PYG_GNN_CACHE": str(folder / "cache")}, []
    for week, tables in enumerate(case.weeks):
        files = {name: folder / f"{name}-{week}.csv" for name in tables}
        for name, table in tables.items():
            table.to_csv(files[name], index=False)
        flags.append([word for name, path in files.items() for word in (f"--{name}", path)])
    old, new = folder / "old", folder / "new"
    commands = [
        [case.task, "train", *flags[0], "--out", old],
        [case.task, "train", *flags[1], "--from", old, "--out", new],
        [case.task, "predict", old, *flags[1], "--out", folder / "answers.csv"],
        [case.task, "evaluate", old, *flags[1]],
        [case.task, "explain", old, *flags[1], *case.one, "--out", folder / "why.html"],
        ["compare", new, new],
    ]
    found = [command_seconds("-m", "pyg_gnn", *words, env=env) for words in commands]
    return [*found, *isolated(library_seconds, old, files), *service_seconds(old, case.requests)]


def rows(data: Path, tasks: list[str], scale: float) -> Iterator[list[Any]]:
    for task in tasks:
        for size in ("small", "large"):
            if task == "nodes":
                case = graph_case(3000 if size == "small" else int(200_000 * scale))
            elif size == "small":
                case = log_case(task, pd.read_csv(data / "jdata" / "events.csv"), "sessionId")
            else:
                log = pd.read_csv(demo_events(int(800_000 * scale))[0], dtype={"item_id": "Int64"})
                case = log_case(task, log, "session_id")
            with tempfile.TemporaryDirectory() as folder:
                count = sum(map(len, case.weeks[1].values()))
                yield [f"`{task}`, {count:,} rows", *row(case, Path(folder))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds jdata/")
    parser.add_argument("--tasks", nargs="+", default=["sessions", "next", "nodes"])
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the large inputs")
    args = parser.parse_args()
    print(hardware())
    commands = ["train", "--from", "predict", "evaluate", "explain", "compare"]
    library = ["load", "first predict", "second"]
    header = ["Seconds", *commands, *library, "serve", "small request, ms", "large request, ms"]
    print_table(header, rows(args.data, args.tasks, args.scale))


if __name__ == "__main__":
    main()
