"""Whole commands from a cold start, the very first time (kernels compile) and afterwards."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import command_seconds, hardware, print_table
from pyg_gnn.datasets.yoochoose import log_files

# Leaves the moment that the first step has been taken.
FIRST_STEP = """
import os, sys
from pyg_gnn.cli import main, tasks
tasks.load_task("sessions")
from pyg_gnn.training.step import Step
learn = Step.learn
Step.learn = lambda *args: (learn(*args), os._exit(0))
main(sys.argv[1:])
"""


def rows(data: Path, folder: Path) -> Iterator[list[Any]]:
    clicks, buys = log_files(data)
    cli, run, fresh = ["-m", "pyg_gnn", "sessions"], folder / "run", "--overwrite"
    train = ["train", "--data", data, "--out", run, fresh]
    tutorial = [*train, "--config", "recsys-tutorial"]
    nodes, cora = ["-m", "pyg_gnn", "nodes"], [folder / "n", "--data", "cora", "--out"]
    ranking, log = ["-m", "pyg_gnn", "next"], [folder / "x", "--clicks", clicks]
    commands = {
        "`--help`": ["-m", "pyg_gnn", "--help"],
        "`recsys-tutorial` to its first step": ["-c", FIRST_STEP, "sessions", *tutorial],
        "`sessions train`": [*cli, *train],
        "`sessions predict`": [
            *cli, "predict", run, "--clicks", clicks, "--out", folder / "s.csv", fresh,
        ],
        "`sessions evaluate`": [*cli, "evaluate", run, "--clicks", clicks, "--buys", buys],
        "`sessions explain`": [
            *cli, "explain", run, "--clicks", clicks, "--out", folder / "e.html", fresh,
            "--session", clicks.read_text().partition(",")[0],
        ],
        "`compare`": ["-m", "pyg_gnn", "compare", run, run],
        "`next train`": [*ranking, "train", "--clicks", clicks, "--out", folder / "x", fresh],
        "`next predict`": [*ranking, "predict", *log, "--out", folder / "next.csv", fresh],
        "`next evaluate`": [*ranking, "evaluate", *log],
        "`next explain`": [
            *ranking, "explain", *log, "--out", folder / "x.html", fresh,
            "--session", clicks.read_text().partition(",")[0],
        ],
        "`nodes train`": [*nodes, "train", "--out", folder / "n", fresh],
        "`nodes predict`": [*nodes, "predict", *cora, folder / "labels.csv", fresh],
        "`nodes embed`": [*nodes, "embed", *cora, folder / "vectors.parquet", fresh],
        "`nodes explain`": [*nodes, "explain", "--node", 35, *cora, folder / "n.html", fresh],
    }  # fmt: skip
    for name, command in commands.items():
        cache = tempfile.mkdtemp(dir=folder)
        env = os.environ | {"NUMBA_CACHE_DIR": cache, "PYG_GNN_CACHE": cache}
        first, later = (command_seconds(*command, env=env) for _ in range(2))
        yield [name, first, later]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of YooChoose files")
    data = parser.parse_args().data
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        print_table(["", "first time, s", "afterwards, s"], rows(data, Path(folder)))


if __name__ == "__main__":
    main()
