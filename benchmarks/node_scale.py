"""How the node commands grow from 0.5 to 5 million generated nodes with 20 edges each.

The tables are Parquet, with text ids, 32 features and two columns on the edges; a tenth of the
nodes have labels. Each step runs in a fresh process, and its time leaves out the imports. The
tables are kept in the cache.

    python -m benchmarks.node_scale
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch_geometric.data import Data
from torch_geometric.utils import remove_self_loops, to_undirected

from benchmarks.harness import hardware, isolated, peak_gb, print_table, seconds
from benchmarks.node_graphs import generate
from pyg_gnn import nodes
from pyg_gnn.data.graph.columns import ENDS
from pyg_gnn.data.graph.sources import load_graph
from pyg_gnn.io.output import write_table
from pyg_gnn.storage.folders import cache_root
from pyg_gnn.training import ranks

STEPS = ("files to cached graph", "train, evaluate, report", "predict", "embed")


def write_tables(folder: Path, size: int) -> None:
    x, edges, y = generate(size, features=32)
    rng = np.random.default_rng(0)
    ids = pc.binary_join_element_wise(
        "page", pa.array(rng.permutation(size)).cast(pa.string()), "-"
    )
    columns = {f"f{i}": column for i, column in enumerate(x.T)}
    labels = pa.array(y, mask=rng.random(size) > 0.1)
    write_table(pa.table({"id": ids, **columns, "label": labels}), folder / "nodes.parquet")
    ends = {"source": ids.take(edges[0]), "target": ids.take(edges[1])}
    ends["amount"] = rng.lognormal(3, 1, edges.shape[1]).round(2)
    ends["channel"] = pa.array(["card", "online"]).take(rng.integers(2, size=edges.shape[1]))
    write_table(pa.table(ends), folder / "edges.parquet")


def run_step(step: int, folder: Path, scratch: Path, device: str) -> tuple[float, float]:
    os.environ["PYG_GNN_CACHE"] = str(scratch / "cache")
    run, out = scratch / "run", scratch / f"out-{step}.parquet"
    jobs = [
        lambda: load_graph(folder, edge_data=True),
        lambda: nodes.train(folder, out=run, device=device),
        lambda: nodes.load(run, device=device).write_predictions(folder, out=out),
        lambda: nodes.load(run, device=device).write_embeddings(folder, out=out),
    ]
    return seconds(jobs[step]), peak_gb()


def plain_graph(folder: Path) -> Data:
    """The first step with pandas and PyG, and no checks or cache."""
    table, pairs = (pd.read_parquet(folder / f"{name}.parquet") for name in ("nodes", "edges"))
    ids = pd.Index(table.pop("id"))
    edges = torch.from_numpy(np.stack([ids.get_indexer(pairs[end]) for end in ENDS]))
    y = torch.tensor(table.pop("label").fillna(-1).to_numpy(np.int64))
    return Data(torch.tensor(table.to_numpy()), to_undirected(remove_self_loops(edges)[0]), y=y)


def tables_of(size: int) -> Path:
    folder = cache_root() / f"generated-payments-{size}"
    if not (folder / "edges.parquet").exists():
        isolated(write_tables, folder, size)
    return folder


def measure(size: int, steps: int, device: str) -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        return [isolated(run_step, s, tables_of(size), Path(scratch), device) for s in range(steps)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--nodes", type=int, default=500_000, help="the smaller size")
    parser.add_argument("--steps", type=int, default=len(STEPS), help="only the first so many")
    args = parser.parse_args()
    device = str(ranks.pick_device(args.device))
    print(hardware(device))
    small, large = (measure(size, args.steps, device) for size in (args.nodes, 10 * args.nodes))
    rows = (
        [name, a[0], b[0], b[0] / a[0], a[1], b[1], b[1] / a[1]]
        for name, a, b in zip(STEPS, small, large, strict=False)
    )
    print_table(["Step", "s", "s at 10x", "Growth", "GB", "GB at 10x", "Growth"], rows)
    plain = seconds(lambda: plain_graph(tables_of(args.nodes)))
    print(f"\nThe first step with pandas and PyG, at the smaller size: {plain:.3g} s")


if __name__ == "__main__":
    main()
