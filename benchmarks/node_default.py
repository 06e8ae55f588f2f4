"""The node default, with no flags: on public graphs, on edge data, and on rare fraud.

    python -m benchmarks.node_default --data ../shared/data

Each figure is of test nodes. A run's time is that of `nodes.train`, without the imports.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.harness import hardware, print_table
from benchmarks.node_accuracy import spread
from benchmarks.node_graphs import labelled_by_edges, payments
from pyg_gnn import nodes

PUBLIC = ("minesweeper", "tolokers", "photo", "computers", "cora", "facebook")
CARRIERS = ("weight", "amount", "kind", "direction", "repeats")
TEST_SPLITS = (3, 4, 5)  # The recipe was tuned on the validation nodes of splits 0 to 2.


def runs_of(name: str, data: Path) -> Iterator[dict[str, Any]]:
    folder = data / name if name in ("cora", "facebook") else data / "graphs" / name
    if not (folder / "splits.csv.gz").exists():
        yield from ({"data": "cora" if name == "cora" else folder, "seed": s} for s in range(3))
        return
    table, splits = pd.read_parquet(folder / "nodes.parquet"), pd.read_csv(folder / "splits.csv.gz")
    for number in TEST_SPLITS:
        split = splits.set_index("id").loc[table["id"].astype(int), f"split_{number}"].to_numpy()
        yield {"nodes": table.assign(split=split), "edges": folder / "edges.parquet"}


def measured(runs: list[dict[str, Any]], metric: str, **settings: Any) -> list[Any]:
    """The mean of the metric, and the longest time."""
    scores, seconds = [], []
    for options in runs:
        started = time.perf_counter()
        scores.append(nodes.train(**options, **settings).metrics["test"][metric])
        seconds.append(time.perf_counter() - started)
    return [spread(scores), max(seconds)]


def with_and_without_labels(runs: list[dict[str, Any]], metric: str, device: str) -> list[Any]:
    both = (measured(runs, metric, device=device, label_inputs=shown) for shown in (True, False))
    return [metric, *(cell for cells in both for cell in cells)]


def boosted_trees(accounts: pd.DataFrame, edges: pd.DataFrame) -> float:
    """Given counts, sums and means of each account's payments, in and out. Tuned on validation."""
    import lightgbm

    columns = pd.get_dummies(edges[["amount", "channel"]], dtype=float)
    columns["log_amount"] = np.log(edges["amount"])
    columns["day"] = (edges["time"] - edges["time"].min()).dt.days
    x = accounts.set_index("id")[["age_days"]]
    for end in ("source", "target"):
        sums = columns.groupby(edges[end]).agg(["count", "sum", "mean"])
        x = x.join(sums.set_axis([f"{end}_{a}_{b}" for a, b in sums.columns], axis=1))
    y = (accounts["label"] == "fraud").to_numpy()
    train, val, test = (
        (accounts["split"] == p).to_numpy() for p in ("train", "validation", "test")
    )
    fits = []
    for leaves, least in ((4, 50), (8, 20), (8, 100), (31, 20)):
        options = {"objective": "binary", "metric": "average_precision", "verbose": -1}
        options |= {"num_leaves": leaves, "min_data_in_leaf": least, "learning_rate": 0.03}
        known, watched = lightgbm.Dataset(x[train], y[train]), lightgbm.Dataset(x[val], y[val])
        stop = [lightgbm.early_stopping(100, verbose=False)]
        fits.append(
            lightgbm.train(options | {"lambda_l2": 5}, known, 1000, [watched], callbacks=stop)
        )
    best = max(fits, key=lambda fit: fit.best_score["valid_0"]["average_precision"])
    return average_precision_score(y[test], best.predict(x[test]))


def fraud_rows(device: str) -> Iterator[list[Any]]:
    runs = [payments(seed=seed) for seed in range(3)]
    for seed, run in enumerate(runs):
        draws = np.random.default_rng([1, seed]).integers(5, size=len(run["nodes"]))
        run["nodes"]["split"] = np.array(["train"] * 3 + ["validation", "test"])[draws]
    yield ["generated: 1% fraud", *with_and_without_labels(runs, "average_precision", device)]
    yield ["the same, LightGBM", "", spread([boosted_trees(*run.values()) for run in runs])]


def rows(names: list[str], data: Path, device: str) -> Iterator[list[Any]]:
    for name in names:
        if name == "fraud":
            yield from fraud_rows(device)
        elif name in CARRIERS:
            runs = [labelled_by_edges(name)]
            yield [f"generated: {name}", *with_and_without_labels(runs, "macro_f1", device)]
        else:
            metric = "auc" if name in PUBLIC[:2] else "micro_f1"
            yield [name, *with_and_without_labels(list(runs_of(name, data)), metric, device)]


def main() -> None:
    parser, names = argparse.ArgumentParser(description=__doc__), [*PUBLIC, *CARRIERS, "fraud"]
    parser.add_argument("--data", type=Path, default=Path(), help="holds graphs/ and facebook/")
    parser.add_argument("--graphs", nargs="*", choices=names, default=names)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    print(hardware(args.device))
    header = ["Graph", "Metric", "Default", "s", "Without labels as inputs", "s"]
    print_table(header, rows(args.graphs, args.data, args.device))


if __name__ == "__main__":
    main()
