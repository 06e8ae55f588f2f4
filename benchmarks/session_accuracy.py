"""The default session model beside LightGBM: AUC, and seconds from the tables to a trained model.

    python -m benchmarks.session_accuracy --data ../shared/data

Both get the same training, validation and test sessions, and start with an empty cache.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.boosted_trees import BoostedTrees
from benchmarks.harness import hardware, print_table
from pyg_gnn import sessions
from pyg_gnn.data.splits import draw_split
from pyg_gnn.datasets import SessionDataset, demo_events
from pyg_gnn.datasets.yoochoose import log_files
from pyg_gnn.models.purchase_objective import SessionObjective
from pyg_gnn.sessions import TASK
from pyg_gnn.training import predict
from pyg_gnn.training.metrics import auc, calibration_error

Tables = dict[str, Any]
FOLDS, RESAMPLES = 5, 300


class Result(NamedTuple):
    test: SessionDataset  # the sessions, or their prefixes
    scores: list[np.ndarray]  # ours, then LightGBM's
    item_aucs: list[float]
    seconds: list[float]


@contextmanager
def empty_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, PYG_GNN_CACHE=folder):
        yield


def compare(tables: Tables, **settings: Any) -> Result:
    with empty_cache():
        started = time.perf_counter()
        model = sessions.train(**tables, **settings)
        seconds = [time.perf_counter() - started]
    with empty_cache():
        started, config = time.perf_counter(), TASK.config(**settings)
        examples = TASK.read(config, **dict.fromkeys(TASK.inputs) | tables)
        prepared: Any = TASK.prepare(config, examples, draw_split(examples, config, config.seed))
        trees = BoostedTrees(prepared)
        seconds.append(time.perf_counter() - started)
        test = prepared.examples_of("test")
        (_, theirs), of_items = trees.predict(test)
        ours = predict(model.network, test.with_fields(fold=None), SessionObjective())
    item_aucs = [model.metrics["test"]["item_auc"], auc(*of_items)]
    return Result(test, [ours["score"].numpy(), theirs], item_aucs, seconds)


def folds(tables: Tables, seed: int) -> Iterator[Tables]:
    """By `session_id // 5 % 5`. A random tenth of the other sessions validates."""
    clicks = tables["clicks"]
    ids = clicks["sessionId" if "sessionId" in clicks else "session_id"]
    distinct = ids.unique()
    watched = ids.isin(distinct[np.random.default_rng([1, seed]).random(len(distinct)) < 0.1])
    for fold in range(FOLDS):
        split = np.select([ids // 5 % FOLDS == fold, watched], ["test", "validation"], "train")
        yield tables | {"clicks": clicks.assign(split=split)}


def paired_interval(runs: list[list[Result]]) -> str:
    """Of the mean difference in AUC over seeds and folds: 95%, by drawing sessions again."""
    rng, differences = np.random.default_rng(0), []
    for fold in zip(*runs, strict=True):
        labels, session = (
            fold[0].test.y.numpy(),
            pd.factorize(fold[0].test.session_ids.to_pandas())[0],
        )
        draws = rng.poisson(size=(RESAMPLES, session.max() + 1))
        samples = (np.arange(len(labels)).repeat(counts[session]) for counts in draws)
        differences.append(
            [
                np.mean([auc(labels[r], a[r]) - auc(labels[r], b[r]) for _, (a, b), *_ in fold])
                for r in samples
            ]
        )
    return "{:+.4f} to {:+.4f}".format(*np.quantile(np.mean(differences, 0), [0.025, 0.975]))


def row(name: str, runs: list[list[Result]]) -> list[Any]:
    results = [result for run in runs for result in run]
    areas = np.mean(
        [[auc(r.test.y.numpy(), s) for s in r.scores] + r.item_aucs for r in results], 0
    )
    cells = [f"{area:.4f}" for area in areas]
    return [
        name,
        *cells[:2],
        paired_interval(runs),
        *cells[2:],
        *np.mean([r.seconds for r in results], 0),
    ]


def calibration(result: Result) -> str:
    clicks, labels = np.diff(result.test.click_log.click_ptr), result.test.y.numpy()
    lengths = {"1": [1], "2": [2], "3": [3], "4": [4], "5": [5], "6-10": [6, 8, 10]}
    groups = {name: np.isin(clicks, own) for name, own in lengths.items()} | {"11+": clicks > 10}
    errors = {
        name: calibration_error(labels[rows], result.scores[0][rows])
        for name, rows in groups.items()
    }
    return ", ".join(f"{name}: {error:.4f}" for name, error in errors.items())


def real_rows(data: Path, seeds: int) -> Iterator[list[Any]]:
    clicks, buys = log_files(data / "yoochoose-sample")
    names = ["session_id", "timestamp", "item_id"]
    yoochoose = {
        "clicks": pd.read_csv(clicks, names=[*names, "category"]),
        "buys": pd.read_csv(buys, names=[*names, "price", "quantity"]),
    }
    jdata = {"clicks": pd.read_csv(data / "jdata" / "events.csv")}
    for name, tables, live in (
        ("JData", jdata, True),
        ("YooChoose", yoochoose, True),
        ("YooChoose, finished", yoochoose, False),
    ):
        yield row(
            name, [[compare(f, live=live, seed=s) for f in folds(tables, s)] for s in range(seeds)]
        )


def generated_rows(sizes: list[int]) -> Iterator[list[Any]]:
    shops = [
        dict(zip(("clicks", "items", "users"), demo_events(size), strict=True)) for size in sizes
    ]
    for size, tables in zip(sizes, shops, strict=True):
        result = compare(tables)
        yield [*row(f"{size:,} generated sessions", [[result]]), calibration(result)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds jdata/ and yoochoose-sample/")
    parser.add_argument("--generated", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print(hardware())
    compare({"clicks": demo_events(3000)[0]})  # loads the kernels and libraries
    header = ["AUC", "LightGBM's", "Difference", "Item AUC", "LightGBM's", "s", "LightGBM's"]
    if args.generated:
        print_table(["By time", *header, "Calibration error"], generated_rows(args.generated))
    if args.data:
        print_table(["Five folds", *header], real_rows(args.data, args.seeds))


if __name__ == "__main__":
    main()
