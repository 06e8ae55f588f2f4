"""An epoch of the deep network on the whole graph, beside the same network in plain PyG.

python -m benchmarks.node_deep
"""

import argparse
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import OptTensor
from torch_geometric.utils import spmm, to_torch_csr_tensor, to_undirected

from benchmarks.harness import hardware, isolated, median_seconds, peak_gb, print_table
from benchmarks.node_graphs import generate
from pyg_gnn.models import DeepNetwork
from pyg_gnn.ops import Graph
from pyg_gnn.training import ranks

FEATURES, CLASSES, DROPOUT = 16, 10, 0.2
CASES = {  # nodes, degree, layers, hidden, edge channels
    "12,000 nodes of degree 88, 3 layers of 64": (12_000, 88, 3, 64, 0),
    "10,000 nodes of degree 8, 8 layers of 32": (10_000, 8, 8, 32, 0),
    "30,000 nodes of degree 20, 3 layers of 64": (30_000, 20, 3, 64, 0),
    "The same, with 4 edge columns": (30_000, 20, 3, 64, 4),
}


class PlainConv(MessagePassing):
    """`ResidualConv`, with the same weights, on PyG's and torch's operators."""

    def __init__(self, ours: Any) -> None:
        super().__init__(aggr="add")
        self.ours = ours

    def forward(self, x: Tensor, edges: Tensor, attributes: Tensor) -> Tensor:
        own = self.ours
        z = own.norm(x)
        weight = _weight_of(_linear(own.score, z))
        weighted = (z.unflatten(1, (own.heads, -1)) * weight[:, :, None]).flatten(1)
        both, means = torch.cat([weighted, weight], 1), []
        for gate in [None, *([] if own.gate is None else _weight_of(own.gate @ attributes.T))]:
            links = edges if gate is None or edges.layout == torch.strided else self.pairs
            total, share = self.propagate(links, x=both, gate=gate).split(
                [z.shape[1], own.heads], 1
            )
            means.append(
                (total.unflatten(1, (own.heads, -1)) / (share[:, :, None] + 1e-9)).flatten(1)
            )
        hidden = _linear(own.mix, torch.cat([z, *means], 1)).relu()
        return x + _linear(own.out, F.dropout(hidden, DROPOUT, self.training))

    def message(self, x_j: Tensor, gate: OptTensor) -> Tensor:
        return x_j if gate is None else x_j * gate[:, None]

    def message_and_aggregate(self, adj_t: Tensor, x: Tensor) -> Tensor:
        return spmm(adj_t, x)


def _linear(layer: Any, x: Tensor) -> Tensor:
    return F.linear(x, layer.weight, layer.bias)


def _weight_of(score: Tensor) -> Tensor:
    return (4 * torch.tanh(score / 4)).exp()


def epoch(case: str, form: str, device: str) -> tuple[float, float]:
    """Seconds for a step with its optimiser, and the memory that it adds."""
    nodes, degree, layers, hidden, channels = CASES[case]
    x, pairs, y = (
        torch.from_numpy(a).to(device) for a in generate(nodes, degree, FEATURES, CLASSES)
    )
    pairs = to_undirected(pairs)
    attributes = torch.randn(pairs.shape[1], channels, device=device)
    net = DeepNetwork(FEATURES, CLASSES, hidden, layers, DROPOUT, edge_channels=channels).to(device)
    optimizer = torch.optim.AdamW(net.parameters(), fused=True)
    graph, convs = (
        Graph(pairs, nodes, nodes, None, attributes),
        nn.ModuleList(map(PlainConv, net.convs)),
    )
    edges = to_torch_csr_tensor(pairs, size=nodes) if form == "sparse" else pairs
    for conv in convs:
        conv.pairs = pairs  # A sparse matrix has no quick gradient for its weights.

    def plain() -> Tensor:
        h = _linear(net.input, x)
        for conv in convs:
            h = conv(h, edges, attributes)
        return _linear(net.head, F.dropout(net.norm(h), DROPOUT, net.training))

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(net(x, graph) if form == "ours" else plain(), y).backward()
        optimizer.step()

    few = Graph(pairs[:, :20_000] % 5000, 5000, 5000, None, attributes[:20_000])
    net(x[:5000], few).sum().backward()  # loads the kernels
    before = peak_gb()
    measured = median_seconds(step, repeats=7 if form == "ours" else 3), peak_gb() - before
    with torch.no_grad():
        net.eval(), convs.eval()
        torch.testing.assert_close(net(x, graph), plain(), atol=1e-3, rtol=1e-3)
    return measured


def rows(device: str) -> Iterator[list[Any]]:
    for case in CASES:
        ours, *others = (isolated(epoch, case, f, device) for f in ("ours", "edge_index", "sparse"))
        ratios = ([theirs[0] / ours[0], ours[1] / theirs[1]] for theirs in others)
        yield [case, 1e3 * ours[0], ours[1], *(ratio for pair in ratios for ratio in pair)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = str(ranks.pick_device(parser.parse_args().device))
    print(hardware(device))
    beside = ["Speed beside edge_index", "Memory", "Speed beside a sparse adjacency", "Memory"]
    print_table(["Generated graph", "Ours, ms", "GB", *beside], rows(device))


if __name__ == "__main__":
    main()
