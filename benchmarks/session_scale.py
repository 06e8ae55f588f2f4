"""The session task at each size, on generated logs: time and peak memory, a fresh process each."""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.harness import (
    command_seconds,
    hardware,
    isolated,
    median_seconds,
    peak_gb,
    print_table,
    seconds,
)
from benchmarks.plain_recipe import graphs_by_groupby
from pyg_gnn import sessions
from pyg_gnn.datasets import SessionDataset, demo_events, demo_shop

Files = tuple[Path, Path]
YOOCHOOSE_SESSIONS = 9_250_000
AS_MANY_EVENTS = 7_500_000  # sessions of the shop with carts, which are longer


def open_dataset(files: Files) -> tuple[float, float]:
    return seconds(lambda: SessionDataset(*files)), peak_gb()


def train_an_epoch(files: Files, run: Path | None, settings: dict[str, Any]) -> tuple[float, ...]:
    started = time.perf_counter()
    metrics = sessions.train(*files, out=run, **{"epochs": 1, **settings}).metrics
    epoch = metrics["history"][-1]["seconds"]
    return epoch, time.perf_counter() - started, peak_gb(), metrics["split"]["train"] / epoch


def score_a_file(run: Path, clicks: Path, out: Path) -> tuple[float, float]:
    model = sessions.load(run)
    return seconds(lambda: model.write_predictions(clicks, out, overwrite=True)), peak_gb()


def size_rows(logs: dict[int, Files], folder: Path) -> Iterator[list[Any]]:
    for size, files in logs.items():
        run, out = folder / f"run-{size}", folder / "scores.csv"
        build, again = isolated(open_dataset, files), isolated(open_dataset, files)
        training = isolated(train_an_epoch, files, run, {})
        yield [size, *build, again[0], *training[:3], *isolated(score_a_file, run, files[0], out)]


def train_from_files(tables: dict[str, Path], run: Path) -> tuple[float, float, float]:
    started = time.perf_counter()
    metrics = sessions.train(**tables, out=run).metrics
    return time.perf_counter() - started, peak_gb(), metrics["test"]["auc"]


def full_rows(shops: dict[str, dict[str, Path]], folder: Path) -> Iterator[list[Any]]:
    for number, (name, tables) in enumerate(shops.items()):
        yield [name, *isolated(train_from_files, tables, folder / f"full-{number}")]


def speed_rows(logs: dict[str, Files], folder: Path) -> Iterator[list[Any]]:
    large, run = logs["large"], folder / "run"
    slow = 10_000 / seconds(lambda: graphs_by_groupby(*logs["small"]))
    fast = 1_000_000 / isolated(open_dataset, large)[0]
    yield ["files to graphs, sessions/s", fast]
    yield ["  times the groupby recipe", fast / slow]

    settings = {"epochs": 2, "batch_size": 1024}
    for name, files, out, more in (
        ("default", logs["medium"], run, {}),
        ("default, 1,000,000 items", logs["catalogue"], None, {}),
        ("recsys-tutorial", logs["medium"], None, {"config": "recsys-tutorial"}),
    ):
        yield [
            f"training {name}, sessions/s",
            isolated(train_an_epoch, files, out, settings | more)[3],
        ]

    command = "-m", "pyg_gnn", "sessions", "predict", run, "--clicks", large[0]
    yield [
        "`sessions predict`, 1,000,000 sessions, s",
        command_seconds(*command, "--out", folder / "s.csv"),
    ]
    model, names = sessions.load(run), ["session_id", "timestamp", "item_id", "category"]
    one = pd.read_csv(large[0], names=names, nrows=5).assign(session_id=1)
    yield ["`predict`, one session, ms", 1e3 * median_seconds(lambda: model.predict(one), 500)]
    yield ["`explain`, one session, ms", 1e3 * median_seconds(lambda: model.explain(one, 1), 50)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--only", choices=["speed", "size", "full"])
    args = parser.parse_args()
    print(hardware())
    if args.only == "full":
        shops = {
            "clicks and buys": dict(
                zip(("clicks", "buys"), demo_shop(YOOCHOOSE_SESSIONS), strict=True)
            ),
            "events, columns, items and users": dict(
                zip(
                    ("clicks", "items", "users"),
                    demo_events(AS_MANY_EVENTS, items=52_739),
                    strict=True,
                )
            ),
        }
        with tempfile.TemporaryDirectory() as os.environ["PYG_GNN_CACHE"]:
            folder = Path(os.environ["PYG_GNN_CACHE"])
            print_table(["33M events, files to run", "s", "GB", "AUC"], full_rows(shops, folder))
        return
    by_size = {size: demo_shop(size) for size in args.sizes if args.only != "speed"}
    named = {
        "small": demo_shop(10_000),
        "medium": demo_shop(400_000),
        "large": demo_shop(1_000_000),
    }
    named["catalogue"] = demo_shop(400_000, items=1_000_000)
    for part in ("speed", "size") if args.only is None else (args.only,):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["PYG_GNN_CACHE"] = folder
            if part == "speed":
                print_table(["", "measured"], speed_rows(named, Path(folder)))
                continue
            header = [
                "sessions",
                "files to cache s",
                "GB",
                "open s",
                "epoch s",
                "whole run s",
                "GB",
            ]
            print_table([*header, "scoring s", "GB"], size_rows(by_size, Path(folder)))


if __name__ == "__main__":
    main()
