"""Sampled GraphSAGE in plain PyG. It needs pyg-lib, so it can run in an environment of its own.

`node_sampling` calls it as `python -m benchmarks.node_baselines JOB JSON`, and reads one number.
"""

import itertools
import json
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader, NeighborLoader
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import remove_self_loops, to_undirected

from benchmarks.harness import seconds
from benchmarks.node_graphs import generate

FANOUT, HIDDEN, CLASSES, BATCH_SIZE = [25, 10], 128, 10, 1024


def seeds_a_second(
    batches: Iterable[Any], step: Callable[[Any], Any], count: int, size: int = BATCH_SIZE
) -> float:
    stream = iter(batches)
    for batch in itertools.islice(stream, 2):
        step(batch)
    return (
        count * size / seconds(lambda: [step(b) is None for b in itertools.islice(stream, count)])
    )


def trimmed(model: GraphSAGE, batch: Data) -> torch.Tensor:
    return model(
        batch.x,
        batch.edge_index,
        num_sampled_nodes_per_hop=batch.num_sampled_nodes,
        num_sampled_edges_per_hop=batch.num_sampled_edges,
    )


def sample(data: Data, device: str, steps: int, gather: bool) -> float:
    data = data if gather else Data(edge_index=data.edge_index, num_nodes=data.num_nodes)
    loader = NeighborLoader(data, FANOUT, batch_size=BATCH_SIZE, shuffle=True)
    return seeds_a_second(loader, lambda batch: None, steps)


def train(data: Data, device: str, steps: int, aggr: str, size: int = BATCH_SIZE) -> float:
    """With layer trimming. "max" maps the neighbours first, as ours does."""
    model = GraphSAGE(data.num_features, HIDDEN, 2, aggr=aggr, project=aggr == "max").to(device)
    head = torch.nn.Linear(HIDDEN, CLASSES).to(device)
    optimizer = torch.optim.Adam([*model.parameters(), *head.parameters()], fused=True)

    def step(batch: Data) -> None:
        batch = batch.to(device)
        h = trimmed(model, batch)
        optimizer.zero_grad()
        F.cross_entropy(head(h[:size].relu()), batch.y[:size]).backward()
        optimizer.step()

    return seeds_a_second(
        NeighborLoader(data, FANOUT, batch_size=size, shuffle=True), step, steps, size
    )


def unsupervised(data: Data, device: str, steps: int) -> float:
    """Edges are the pairs, which spares it our walks. Like ours, it draws 20 negative nodes."""
    model = GraphSAGE(data.num_features, HIDDEN, 2).to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    pairs = data.edge_index[:, torch.randint(data.num_edges, (BATCH_SIZE * (steps + 2),))]
    loader = LinkNeighborLoader(
        data, FANOUT, pairs, batch_size=BATCH_SIZE, neg_sampling={"mode": "binary", "amount": 0.01}
    )

    def step(batch: Data) -> None:
        batch = batch.to(device)
        z = trimmed(model, batch)
        logits = (z[batch.edge_label_index[0]] * z[batch.edge_label_index[1]]).sum(1)
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits, batch.edge_label).backward()
        optimizer.step()

    return seeds_a_second(loader, step, steps)


def embed(data: Data, device: str, steps: int) -> float:
    """PyG's layer-by-layer inference over all nodes."""
    model = GraphSAGE(data.num_features, HIDDEN, 2).to(device).eval()
    loader = NeighborLoader(data, [-1], batch_size=4096)
    return data.num_nodes / seconds(lambda: model.inference(loader, device))


if __name__ == "__main__":
    job, options = sys.argv[1], json.loads(sys.argv[2])
    graph = generate(**options.pop("graph"))
    edges = to_undirected(remove_self_loops(torch.from_numpy(graph.edges))[0])
    data = Data(torch.from_numpy(graph.x), edges, y=torch.from_numpy(graph.y))
    print({f.__name__: f for f in (sample, train, unsupervised, embed)}[job](data, **options))
