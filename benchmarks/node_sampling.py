"""Sampled GraphSAGE on generated graphs, beside `NeighborLoader` on pyg-lib with layer trimming.

Two layers of 128, fan-out 25 and 10, batches of 1,024, Adam. Sampling is inside the time.

    python -m benchmarks.node_sampling --baseline-python ENV/bin/python
"""

import argparse
import json
import subprocess
import sys
from functools import lru_cache
from typing import Any

import torch

from benchmarks.harness import hardware, print_table, seconds
from benchmarks.node_baselines import BATCH_SIZE, CLASSES, FANOUT, HIDDEN, seeds_a_second
from benchmarks.node_graphs import generate
from pyg_gnn.data.graph.node_graph import link
from pyg_gnn.loaders import GraphTensors, NeighborLoader
from pyg_gnn.loaders.inference import infer
from pyg_gnn.models import GraphSAGE
from pyg_gnn.nodes import NodeConfig
from pyg_gnn.nodes.objective import NodeObjective, WalkSimilarity
from pyg_gnn.nodes.preparing import Stage, training_loader
from pyg_gnn.training import fit, ranks

MILLION, MEDIUM = {"nodes": 1_000_000}, {"nodes": 200_000}
HUBS = MEDIUM | {"hubs": True}
CASES: dict[str, tuple[str, dict[str, Any], dict[str, Any], int]] = {
    # name: job, graph, options, the baseline's steps
    "training": ("train", MILLION, {"aggr": "mean"}, 6),
    "sampling": ("sample", MILLION, {"gather": False}, 20),
    "loading": ("sample", MILLION, {"gather": True}, 20),
    "max": ("train", MEDIUM, {"aggr": "max"}, 3),
    "lstm": ("train", MEDIUM, {"aggr": "lstm", "size": 128}, 1),  # PyG asks for 39 GB at 1,024
    "unsupervised": ("unsupervised", MEDIUM, {}, 3),
    "small": ("train", {"nodes": 5000}, {"aggr": "mean", "size": 64}, 15),
    "hubs": ("train", HUBS, {"aggr": "mean"}, 6),
    "wide": ("train", MEDIUM | {"features": 1024}, {"aggr": "mean"}, 2),
    "embedding": ("embed", MEDIUM, {}, 1),
    "embedding-hubs": ("embed", HUBS, {}, 1),
}


def sample(graph: GraphTensors, device: torch.device, steps: int, gather: bool) -> float:
    """Without `gather`, the features have no columns: both sides still renumber every hop."""
    graph = graph if gather else GraphTensors(graph.x[:, :0], graph.adjacency, graph.y)
    loader = NeighborLoader(graph, torch.arange(len(graph.y)), FANOUT, BATCH_SIZE, shuffle=True)
    return seeds_a_second(loader.to(device), lambda batch: None, steps)


def train(
    graph: GraphTensors,
    device: torch.device,
    steps: int,
    aggr: Any,
    size: int = BATCH_SIZE,
    walks: bool = False,
) -> float:
    """The second of two epochs of `steps` steps through `fit`, with the task's own loader."""
    config = NodeConfig(aggregator=aggr, unsupervised=walks, fanout=tuple(FANOUT), batch_size=size)
    loader = training_loader(config, Stage(graph, torch.arange(len(graph.y))))
    loader.index = loader.index[torch.randperm(len(loader.index))[: steps * size]]
    model = GraphSAGE(graph.x.shape[1], CLASSES, HIDDEN, aggr=aggr, project=walks)
    objective = WalkSimilarity() if walks else NodeObjective()
    history = fit(model, loader, objective=objective, epochs=2, device=str(device))
    return len(loader.index) / history[-1]["seconds"]


def unsupervised(graph: GraphTensors, device: torch.device, steps: int) -> float:
    return train(graph, device, steps, "mean", walks=True)


def embed(graph: GraphTensors, device: torch.device, steps: int) -> float:
    model = GraphSAGE(graph.x.shape[1], CLASSES, HIDDEN).to(device).eval()
    nodes = torch.arange(len(graph.y))
    list(infer(model, graph, nodes[:20_000], embed=True))  # loads the kernels
    return len(nodes) / seconds(lambda: [p.cpu() for p in infer(model, graph, nodes, embed=True)])


@lru_cache(1)
def tensors(**shape: Any) -> GraphTensors:
    x, edges, y = generate(**shape)
    return GraphTensors(torch.from_numpy(x), link(*edges, len(y), False)[0], torch.from_numpy(y))


def measure(name: str, device: torch.device, python: str | None) -> list[Any]:
    job, shape, options, steps = CASES[name]
    ours = {f.__name__: f for f in (sample, train, unsupervised, embed)}[job]
    rate = ours(tensors(**shape), device, steps * (100 if device.type == "cuda" else 4), **options)
    if python is None:
        return [name, rate, "-", "-"]
    asked = json.dumps({"graph": shape, "device": str(device), "steps": steps, **options})
    command = [python, "-m", "benchmarks.node_baselines", job, asked]
    theirs = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return [name, rate, theirs, rate / theirs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument(
        "--baseline-python", help=f"a Python with pyg-lib, such as {sys.executable}"
    )
    args = parser.parse_args()
    device = ranks.pick_device(args.device)
    print(hardware(str(device)))
    rows = (measure(name, device, args.baseline_python) for name in args.cases)
    print_table(["Case", "Ours, nodes a second", "PyG", "Ratio"], rows)


if __name__ == "__main__":
    main()
