"""What `--from` saves on a generated shop, and what `--trials` gains on two public graphs.

python -m benchmarks.weekly --data ../shared/data
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.harness import hardware, print_table
from benchmarks.node_default import runs_of
from pyg_gnn import nodes, sessions
from pyg_gnn.datasets import demo_events


def from_rows(size: int) -> Iterator[list[Any]]:
    """Two periods of `size` sessions each. The later one's last tenth tests."""
    events, items, users = demo_events(2 * size)
    log, tables = pd.read_csv(events, dtype={"item_id": "Int64"}), {"items": items, "users": users}
    start = pd.to_datetime(log["timestamp"]).groupby(log["session_id"]).transform("min")
    later = start > start.median()
    with tempfile.TemporaryDirectory() as run:
        sessions.train(log[~later], **tables, out=run)
        for name, options in (("Fresh", {}), ("--from", {"start_from": run})):
            started = time.perf_counter()
            metrics = sessions.train(log[later], **tables, **options).metrics
            training = sum(row["seconds"] for row in metrics["history"])
            yield [name, f"{metrics['test']['auc']:.4f}", training, time.perf_counter() - started]


def trial_rows(data: Path, trials: int) -> Iterator[list[Any]]:
    for name, metric in (("facebook", "micro_f1"), ("tolokers", "auc")):
        row: list[Any] = [name, metric]
        for count in (1, trials):
            started = time.perf_counter()
            found = nodes.train(**next(runs_of(name, data)), trials=count).metrics["test"][metric]
            row += [f"{100 * found:.2f}", time.perf_counter() - started]
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds graphs/ and facebook/")
    parser.add_argument("--sessions", type=int, default=100_000)
    parser.add_argument("--trials", type=int, default=20)
    args = parser.parse_args()
    print(hardware())
    if args.sessions:
        print_table(["", "Test AUC", "Epochs, s", "Whole run, s"], from_rows(args.sessions))
    if args.data:
        header = ["Graph", "Test", "Default", "s", f"{args.trials} trials", "s"]
        print_table(header, trial_rows(args.data, args.trials))


if __name__ == "__main__":
    main()
