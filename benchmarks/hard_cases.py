"""A crowded machine, and generated inputs whose cost could outgrow the job.

python -m benchmarks.hard_cases
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import torch
from torch_geometric.data import Data

from benchmarks.harness import hardware, isolated, peak_gb, print_table, seconds
from pyg_gnn import nodes, sessions
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.datasets import demo_shop
from pyg_gnn.errors import InputError
from pyg_gnn.models.purchase_objective import SessionObjective

Rows = Iterator[list[Any]]
LIBRARY = "import sys, torch; from pyg_gnn import sessions; sessions.train(*sys.argv[1:3])"


def crowded(folder: Path) -> Rows:
    """Whole processes, with their imports. The library's caller imports torch before us."""
    clicks, buys = demo_shop(20_000)
    command = ["-m", "pyg_gnn", "sessions", "train", "--clicks", clicks, "--buys", buys]
    for name, words in {
        "command": [*command, "--overwrite", "--out"],
        "library": ["-c", LIBRARY, clicks, buys],
    }.items():

        def run(count: int, words: list[Any] = words) -> None:
            lines = ([sys.executable, *words, folder / f"run{i}"] for i in range(count))
            jobs = [subprocess.Popen(line, stdout=subprocess.DEVNULL) for line in lines]
            if any([job.wait() for job in jobs]):  # noqa: C419
                raise RuntimeError("a training failed")

        run(1)
        one, two = (seconds(lambda count=count: run(count)) for count in (1, 2))
        yield [
            f"Two trainings at once, {name}",
            f"{two:.1f} s against {one:.1f} s: {two / one:.2f}x",
        ]


def wide(folder: Path) -> Rows:
    rng, edges = np.random.default_rng(0), pd.DataFrame({"source": [0], "target": [1]})
    for width in (10, 5000, 20_000, 99_998):  # the first loads the kernels
        table = pd.DataFrame(rng.normal(size=(40, width)).round(3)).add_prefix("f")
        table = pd.concat([table, pd.DataFrame({"id": range(40), "label": [0, 1] * 20})], axis=1)
        table.to_csv(path := folder / "wide.csv", index=False)
        took = seconds(lambda: nodes.train(nodes=path, edges=edges, model="linear", epochs=1))
        if width > 10:
            yield [f"Reading and fitting 40 nodes with {width:,} features", f"{took:.1f} s"]


def explain_a_hub(model: str, node: int) -> str:
    size, generator = 1_000_001, torch.Generator().manual_seed(0)
    x, leaves = torch.randn(size, 8, generator=generator), torch.arange(1, size)
    edges = torch.stack([leaves, 0 * leaves])
    small = Data(x[:500], edges[:, :499], y=(x[:500, 0] > 0).long())
    trained = nodes.train(small, model=model, epochs=2, device="cpu")
    trained.explain(small, node=node)  # loads the kernels
    return (
        f"{seconds(lambda: trained.explain(Data(x, edges), node=node)):.1f} s, {peak_gb():.1f} GB"
    )


def hubs(folder: Path) -> Rows:
    for model in ("gcn", "sage", "diffusion"):
        for node, place in enumerate(("on", "next to")):
            name = f"`explain` {place} a hub with a million leaves, `{model}`"
            yield [name, isolated(explain_a_hub, model, node)]


def unpacking(folder: Path) -> Rows:
    for name, row in {"rows": b"1,2\n", "blank lines": b"\n"}.items():
        with gzip.open(path := folder / "clicks.csv.gz", "wb") as file:
            file.write(b"session,item\n1,2\n")
            for _ in range(500):
                file.write(row * 10**6)
        outcome = ["refused"]

        def read(outcome: list[str] = outcome, path: Path = path) -> None:
            with suppress(InputError):
                outcome[0] = f"{len(read_events(path).item):,} clicks read"

        took = seconds(read)
        yield [f"A gzip of 500 million {name}", f"{outcome[0]} in {took:.2f} s"]


def memory_by_epoch() -> str:
    sizes, quality = [], SessionObjective.quality

    def note_memory(*args: Any) -> float:
        sizes.append(psutil.Process().memory_info().rss / 1e6)
        return quality(*args)

    SessionObjective.quality = note_memory
    sessions.train(*demo_shop(25_000), epochs=20, device="cpu")
    return f"{sizes[1]:.0f} MB, then {sizes[-1]:.0f} MB"


def memory(folder: Path) -> Rows:
    yield ["Epochs 2 and 20 on 25,000 sessions", isolated(memory_by_epoch)]


def main() -> None:
    cases = {case.__name__: case for case in (crowded, wide, hubs, unpacking, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    chosen = parser.parse_args().cases
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        print_table(["", "measured"], (row for name in chosen for row in cases[name](Path(folder))))


if __name__ == "__main__":
    main()
