"""The library's layers, loaders and loop, each beside plain PyG, on small and odd generated inputs.

python -m benchmarks.corners
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.data import Batch, Data, InMemoryDataset
from torch_geometric.loader import DataLoader
from torch_geometric.utils import sort_edge_index

from benchmarks.harness import hardware, print_table, seconds
from benchmarks.node_graphs import generate
from benchmarks.plain_recipe import PlainSAGEConv
from pyg_gnn import nn
from pyg_gnn.datasets import SessionDataset, demo_shop
from pyg_gnn.loaders import GraphLoader, SessionLoader
from pyg_gnn.training import fit, predict, ranks

Job = Callable[[], Any]

LAYERS: dict[str, Callable[[int], tuple[torch.nn.Module, torch.nn.Module]]] = {
    "`GCNConv`": lambda c: (nn.GCNConv(c, c), pyg.GCNConv(c, c)),
    "`SAGEConv`, max": lambda c: (nn.SAGEConv(c, c), PlainSAGEConv(c)),
    "`SAGEConv`, mean": lambda c: (nn.SAGEConv(c, c, "mean"), pyg.SAGEConv(c, c, bias=False)),
    "`SAGEConv`, LSTM": lambda c: (nn.SAGEConv(c, c, "lstm"), pyg.SAGEConv(c, c, "lstm")),
    "`Diffusion`": lambda c: (nn.Diffusion(10), pyg.APPNP(10, 0.1)),
    "`TopKPooling`": lambda c: (nn.TopKPooling(c, 0.8), pyg.TopKPooling(c, 0.8)),
}
GRAPHS: dict[str, Callable[[], Data]] = {
    "32 small graphs": lambda: Batch.from_data_list(small_graphs(32, 64)),
    "3,000 nodes": lambda: one_graph(3000, 6, 64),
    "50,000 nodes, hubs": lambda: one_graph(50_000, 10, 48, hubs=True),
    "10,000 nodes, 512 wide": lambda: one_graph(10_000, 10, 512),
}
MAX_PADDED = 1 << 24  # PyG's LSTM pads every node's neighbours to the largest degree


class Stored(InMemoryDataset):
    def __init__(self, graphs: list[Data]) -> None:
        super().__init__()
        self.data, self.slices = self.collate(graphs)


class Classifier(torch.nn.Module):
    def __init__(self, conv: Any) -> None:
        super().__init__()
        self.convs = torch.nn.ModuleList([conv(16, 64), conv(64, 64), conv(64, 64)])
        self.head = torch.nn.Linear(64, 2)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        return self.head(pyg.global_mean_pool(x, batch))


def one_graph(*shape: int, **options: Any) -> Data:
    graph = generate(*shape, **options)
    edges = sort_edge_index(torch.from_numpy(graph.both_ways), sort_by_row=False)  # for PyG's LSTM
    return Data(torch.from_numpy(graph.x), edges, y=torch.tensor([shape[0] % 2]))


def small_graphs(count: int, width: int) -> list[Data]:
    """Of a molecule's size: 10 to 40 nodes."""
    return [one_graph(10 + seed * 7 % 31, 3, width, seed=seed) for seed in range(count)]


def race(ours: Job, theirs: Job, budget: float = 1.0) -> tuple[float, float]:
    """Median seconds. The sides take turns, so that a machine that slows down slows both."""
    ours(), theirs()
    turn = max(1, int(budget / 10 / seconds(theirs)))
    times = [
        [[seconds(job) for _ in range(turn)] for job in (ours, theirs)]
        for _ in range(7 if turn > 1 else 3)
    ]
    mine, other = (statistics.median(t for both in times for t in both[side]) for side in (0, 1))
    return mine, other


def _forward(layer: torch.nn.Module, graph: Data) -> Tensor:
    if isinstance(layer, pyg.TopKPooling):
        return layer(graph.x, graph.edge_index, batch=graph.batch)[0]
    return layer(graph.x, graph.edge_index)


def _backward(layer: torch.nn.Module, graph: Data, upstream: Tensor) -> None:
    out = _forward(layer, graph)
    torch.autograd.grad(out, [graph.x, *layer.parameters()], upstream[: len(out)])


def layer_row(name: str, graphs: list[Data]) -> list[str]:
    cells = [name]
    for graph in graphs:
        if "LSTM" in name and graph.x.numel() * graph.edge_index[1].bincount().max() > MAX_PADDED:
            cells.append("-")
            continue
        layers = [layer.to(graph.x.device) for layer in LAYERS[name](graph.num_features)]
        upstream = torch.randn_like(graph.x)
        training = race(*(partial(_backward, layer, graph, upstream) for layer in layers))
        with torch.no_grad():
            scoring = race(*(partial(_forward, layer.eval(), graph) for layer in layers))
        cells.append(", ".join(f"{theirs / ours:.1f}x" for ours, theirs in (training, scoring)))
    return cells


def plain_fit(model: Classifier, graphs: list[Data], size: int, device: str) -> None:
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    for batch in DataLoader(graphs, size, shuffle=True):
        batch = batch.to(device)
        optimizer.zero_grad()
        F.cross_entropy(model(batch.x, batch.edge_index, batch.batch), batch.y).backward()
        optimizer.step()


@torch.no_grad()
def plain_predict(model: Classifier, graphs: list[Data], device: str) -> Tensor:
    batches = (batch.to(device) for batch in DataLoader(graphs, 4096))
    return torch.cat([model(b.x, b.edge_index, b.batch) for b in batches]).cpu()


def loop_rows(device: str) -> Iterator[list[Any]]:
    # PyG's loader is quickest on a list, so that is what it gets.
    sessions, graphs = SessionDataset(*demo_shop(20_000)), small_graphs(4000, 16)
    dataset = Stored(graphs)
    ours, theirs = Classifier(nn.GCNConv).to(device), Classifier(pyg.GCNConv).to(device)
    jobs: dict[str, tuple[Job, Job]] = {
        "`SessionLoader`, 20,000 sessions in batches of 1,024": (
            partial(list, SessionLoader(sessions)),
            partial(list, DataLoader(list(sessions), 1024)),
        ),
        "`GraphLoader`, 4,000 small graphs in batches of 32": (
            partial(list, GraphLoader(dataset, 32)),
            partial(list, DataLoader(graphs, 32)),
        ),
    }
    for size in (32, 512):
        jobs[f"`fit`, an epoch of three `GCNConv` on those, in batches of {size}"] = (
            partial(fit, ours, dataset, epochs=1, batch_size=size, device=device),
            partial(plain_fit, theirs, graphs, size, device),
        )
    jobs["`predict` on the same"] = (
        partial(predict, ours, dataset),
        partial(plain_predict, theirs, graphs, device),
    )
    jobs["`fit` in batches of 32, given a list"] = (
        partial(fit, ours, graphs, epochs=1, batch_size=32, device=device),
        partial(plain_fit, theirs, graphs, 32, device),
    )
    jobs["`predict`, given a list"] = (
        partial(predict, ours, graphs),
        partial(plain_predict, theirs, graphs, device),
    )
    for name, pair in jobs.items():
        mine, other = race(*pair)
        yield [name, 1e3 * mine, 1e3 * other, other / mine]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", choices=["layers", "loop"])
    args = parser.parse_args()
    device = str(ranks.pick_device(args.device))
    print(hardware(device))
    if args.only != "loop":
        graphs = [make().to(device).requires_grad_("x") for make in GRAPHS.values()]
        print_table(["Training, scoring", *GRAPHS], (layer_row(name, graphs) for name in LAYERS))
    if args.only != "layers":
        print_table(["", "Ours, ms", "PyG, ms", "Ours is"], loop_rows(device))


if __name__ == "__main__":
    main()
