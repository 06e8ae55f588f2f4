"""The next-item default on the three standard splits, and its speed.

python -m benchmarks.next_item --data ../shared/data/next
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import sr_gnn
from benchmarks.harness import hardware, isolated, median_seconds, peak_gb, print_table
from benchmarks.next_logs import wandering
from benchmarks.node_accuracy import spread
from pyg_gnn import cli, next_item
from pyg_gnn.training.ranks import pick_device

SETS = ("diginetica", "yoochoose-64", "tmall")


def train_command(*words: Any) -> float:
    with suppress(SystemExit), redirect_stdout(StringIO()):
        cli.main(["next", "train", *map(str, words)])
    return peak_gb()


def accuracy_row(folder: Path, seeds: int, device: str) -> list[Any]:
    found = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as run:
            flags = "--test-fraction", 0, "--refit", "--seed", seed, "--device", device
            started = time.perf_counter()
            peak = isolated(
                train_command, "--clicks", folder / "train.csv.gz", "--out", run, *flags
            )
            cost = {"s": time.perf_counter() - started, "GB": peak}
            found.append(cost | next_item.load(run, device=device).evaluate(folder / "test.csv.gz"))
    table = pd.DataFrame(found)
    results = (spread(table[name].tolist()) for name in ("hit_rate_20", "mrr_20"))
    return [folder.name, *results, table.s.max(), table.GB.max()]


def trained(clicks: pd.DataFrame, device: str) -> tuple[next_item.NextItemModel, float]:
    """A model, and the prefixes that it learned a second."""
    model = next_item.train(clicks, epochs=2, val_fraction=0.001, test_fraction=0, device=device)
    learned = 0.93 * (len(clicks) - clicks.session_id.nunique())  # The rest is for the reranker.
    return model, learned / statistics.mean(row["seconds"] for row in model.metrics["history"])


def speed_rows(folder: Path, device: str) -> Iterator[list[Any]]:
    clicks, test = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
    model, ours = trained(clicks, device)
    yield ["Training on Diginetica, prefixes a second", ours]
    yield ["The same, times SR-GNN in PyG", ours / sr_gnn.prefixes_a_second(clicks, device)]
    count, one = test.session_id.nunique(), test[:5].assign(session_id=1)
    yield ["Top 20, sessions a second", count / median_seconds(lambda: model.predict(test), 3)]
    yield ["Top 20 of one session, ms", 1e3 * median_seconds(lambda: model.predict(one), 500)]
    for items in (40_000, 1_200_000):
        model, speed = trained(wandering(600_000, items=items), device)
        yield [
            f"Training with {model.encoder.num_items:,} generated items, prefixes a second",
            speed,
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help=f"holds {', '.join(SETS)}")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    args.device = str(pick_device(args.device))
    print(hardware(args.device))
    if args.only != "speed":
        rows = (accuracy_row(args.data / name, args.seeds, args.device) for name in SETS)
        print_table(["", "Hit rate at 20", "MRR at 20", "Longest training, s", "GB"], rows)
    if args.only != "accuracy":
        print_table(["", "measured"], speed_rows(args.data / "diginetica", args.device))


if __name__ == "__main__":
    main()
