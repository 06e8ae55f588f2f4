"""The default session model beside LightGBM and the tutorial: AUC, and seconds from files to model.

Each side gets the same training, validation and test sessions, and starts with an empty cache.
They answer the challenge's question of whole sessions. The live default has a table of its own.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.boosted_trees import BoostedTrees
from benchmarks.harness import hardware, print_table
from pyg_gnn import sessions
from pyg_gnn.data.splits import draw_split
from pyg_gnn.datasets import SessionDataset, demo_shop
from pyg_gnn.datasets.yoochoose import log_files
from pyg_gnn.sessions.reading import examples_of
from pyg_gnn.training.metrics import auc

Files = tuple[Path, Path]
SIDES = ("default", "LightGBM", "recsys-tutorial")


def measure(side: str, files: Files, test: Files | None, **settings: Any) -> list[float]:
    """Session AUC, item AUC and seconds. Without `test` files, the split holds the test out."""
    settings |= {"test_fraction": 0 if test else 0.1, "live": False}
    with tempfile.TemporaryDirectory() as os.environ["PYG_GNN_CACHE"]:
        started = time.perf_counter()
        if side != "LightGBM":
            model = sessions.train(*files, config=None if side == "default" else side, **settings)
            took = time.perf_counter() - started
            metrics = model.evaluate(*test) if test else model.metrics["test"]
            return [metrics["auc"], metrics.get("item_auc", np.nan), took]
        dataset = SessionDataset(*(map(joined, files, test) if test else files))
        held = (
            np.isin(dataset.session_ids, session_ids(test[0]))
            if test
            else np.zeros(len(dataset), bool)
        )
        config = sessions.SessionConfig(**settings)
        split = draw_split(examples_of(dataset.click_log, ~held), config, config.seed)
        trees = BoostedTrees(
            dataset.at(split.rows("train")), dataset.at(split.rows("validation")), settings["seed"]
        )
        took = time.perf_counter() - started
        scored = trees.predict(dataset[held] if test else dataset.at(split.rows("test")))
        return [*(auc(*pair) for pair in scored), took]


def session_ids(path: Path) -> np.ndarray:
    return pd.read_csv(path, header=None, dtype=str)[0].unique()


def joined(first: Path, second: Path) -> Path:
    path = first.with_name(f"whole-{first.name}")
    path.write_bytes(first.read_bytes() + second.read_bytes())
    return path


def folds(files: Files, folder: Path) -> Iterator[tuple[Files, Files]]:
    """Five pairs of training and test files, by `session_id // 5 % 5`."""
    for fold in range(5):
        parts = {False: [], True: []}
        for source in files:
            lines = source.read_text().splitlines(keepends=True)
            for held, paths in parts.items():
                paths.append(folder / f"{fold}-{held}-{source.name}")
                chosen = (x for x in lines if (int(x.split(",")[0]) // 5 % 5 == fold) == held)
                paths[-1].write_text("".join(chosen))
        yield tuple(parts[False]), tuple(parts[True])


def rows(sides: tuple[str, ...], jobs: list[tuple], split: str, seeds: int) -> Iterator[list[Any]]:
    for side in sides:
        results = np.array(
            [[measure(side, *job, split=split, seed=seed) for job in jobs] for seed in range(seeds)]
        ).mean(1)
        mean, spread = results.mean(0), results.std(0)
        cells = [
            "-" if np.isnan(m) else f"{m:.4f} ± {s:.4f}" for m, s in zip(mean, spread, strict=True)
        ]
        yield [side, *cells[:2], mean[2]]


def live_rows(jobs: list[tuple[Files, Files]], seeds: int) -> Iterator[list[Any]]:
    """The default, on the held-out folds: each metric's mean over them, and then over the seeds."""
    results = []
    for seed in range(seeds):
        found = []
        for files, test in jobs:
            model = sessions.train(*files, split="random", test_fraction=0, seed=seed)
            found.append(model.evaluate(*test) | early_scores(model, test))
        results.append(pd.DataFrame(found).mean())
    table = pd.DataFrame(results)
    for name in (n for n in table if n.startswith(("auc", "item_auc", "calibration", "mean"))):
        yield [name, f"{table[name].mean():.4f} ± {table[name].std(ddof=0):.4f}"]


def early_scores(model: sessions.SessionModel, files: Files) -> dict[str, float]:
    """The mean score, and the true rate, of the visitors who have made so many clicks."""
    clicks = pd.read_csv(files[0], names=["session", "time", "item", "category"])
    paid = pd.read_csv(files[1], header=None).groupby(0)[1].min()
    clicks = clicks[~(clicks.time >= clicks.session.map(paid).fillna("never"))]
    visits, found = clicks.sort_values("time").groupby("session"), {}
    for seen in (1, 2, 5):
        chosen = (visits.cumcount() < seen) & (visits.item.transform("size") >= seen)
        scores = model.predict(clicks[chosen.sort_index()])
        found[f"mean score after {seen}"] = scores.score.mean()
        found[f"mean outcome after {seen}"] = scores.session_id.isin(paid.index).mean()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of real YooChoose files")
    parser.add_argument("--generated", type=int, default=1_000_000, help="sessions; 0 to skip")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    print(hardware())
    header = ["session AUC", "item AUC", "seconds"]
    generated = demo_shop(args.generated) if args.generated else None
    for side in SIDES:  # load kernels and libraries outside every measurement
        with tempfile.TemporaryDirectory() as os.environ["PYG_GNN_CACHE"]:
            measure(side, demo_shop(3000), None, seed=0)
    if args.data:
        real = log_files(args.data)
        with tempfile.TemporaryDirectory() as folder:
            jobs = list(folds(real, Path(folder)))
            print_table(["live, five folds", "measured"], live_rows(jobs, args.seeds))
            print_table(["five folds", *header], rows(SIDES, jobs, "random", args.seeds))
        print_table(["time split", *header], rows(SIDES, [(real, None)], "time", args.seeds))
    if generated:
        print_table(
            ["generated, by time", *header], rows(SIDES[:2], [(generated, None)], "time", 1)
        )


if __name__ == "__main__":
    main()
