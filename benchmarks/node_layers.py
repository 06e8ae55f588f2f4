"""Our layers dropped into a plain PyG model, and an epoch of `cora-gcn`, each beside plain PyG.

python -m benchmarks.node_layers
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.harness import hardware, isolated, median_seconds, peak_gb, print_table, seconds
from benchmarks.node_graphs import generate
from benchmarks.plain_recipe import PlainSAGEConv
from pyg_gnn import nodes
from pyg_gnn.datasets import CoraDataset
from pyg_gnn.nn import GCNConv, SAGEConv
from pyg_gnn.training import ranks

NODES, DEGREE, WIDTH = 200_000, 10, 128
LAYERS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "GCNConv": (GCNConv, pyg.GCNConv),
    "SAGEConv, max": (SAGEConv, lambda *w: PlainSAGEConv(w[0])),
    "SAGEConv, mean": (lambda *w: SAGEConv(*w, "mean"), lambda *w: pyg.SAGEConv(*w, bias=False)),
}


def layer_step(name: str, side: int, device: str, nodes: int = NODES) -> tuple[float, float]:
    """Seconds for forward and backward from a plain `edge_index`, and the memory that they add."""
    layer = LAYERS[name][side](WIDTH, WIDTH).to(device)
    x, edges, _ = graph = generate(nodes, DEGREE, WIDTH)
    x, edges = torch.from_numpy(x).to(device), torch.from_numpy(graph.both_ways).to(device)
    upstream = torch.randn_like(x)

    def step(size: int = nodes, links: Tensor = edges) -> None:
        layer(x[:size].detach().requires_grad_(), links).backward(upstream[:size])

    step(1000, edges[:, :5000] % 1000)  # loads the kernels
    before = peak_gb()
    return median_seconds(step, repeats=3), peak_gb() - before


def layer_rows(device: str) -> Iterator[list[Any]]:
    for name in LAYERS:
        (ours, our_gb), (theirs, their_gb) = (isolated(layer_step, name, s, device) for s in (0, 1))
        yield [name, ours, theirs, theirs / ours, our_gb, their_gb, our_gb / their_gb]


def plain_epoch(device: str, sparse: bool) -> tuple[float, float]:
    """PyG's example, without and with validation. `sparse` gives it CSR features and adjacency."""
    data = CoraDataset(split="public", scaling="rows", sparse=True)[0].to(device)
    x = data.x if sparse else data.x.to_dense()
    edges = to_torch_csr_tensor(data.edge_index) if sparse else data.edge_index
    convs = torch.nn.ModuleList(pyg.GCNConv(*w, cached=sparse) for w in ((1433, 16), (16, 7)))
    groups = [{"params": convs[0].to(device).parameters(), "weight_decay": 5e-4}]
    optimizer = torch.optim.Adam([*groups, {"params": convs[1].to(device).parameters()}], lr=0.01)

    def logits(training: bool) -> Tensor:
        h = F.dropout(x.values() if sparse else x, 0.5, training)
        if sparse:
            h = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), h, x.shape)
        return convs[1](F.dropout(convs[0](h, edges).relu(), 0.5, training), edges)

    def step() -> None:
        optimizer.zero_grad()
        loss = F.cross_entropy(logits(True)[data.train_mask], data.y[data.train_mask])
        loss.backward()
        optimizer.step()
        loss.item()

    @torch.no_grad()
    def validate() -> None:
        (logits(False).argmax(1) == data.y)[data.val_mask].float().mean().item()

    repeats = 100 if sparse else 20
    return median_seconds(step, repeats), median_seconds(lambda: (step(), validate()), repeats)


def our_epoch(device: str) -> tuple[float, float]:
    """The step's time is from the history; the other is all that 400 more epochs add to a run."""
    steps = []

    def run(epochs: int) -> None:
        history = nodes.train(config="cora-gcn", epochs=epochs, device=device).metrics["history"]
        steps.extend(row["seconds"] for row in history)

    run(5)
    extra = [seconds(lambda: run(420)) - seconds(lambda: run(20)) for _ in range(3)]
    return statistics.median(steps), statistics.median(extra) / 400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", choices=["epoch", "layers"])
    args = parser.parse_args()
    device = str(ranks.pick_device(args.device))
    print(hardware(device))
    if args.only != "layers":
        times = {"ours": our_epoch(device), "PyG's example": plain_epoch(device, False)}
        times["PyG, sparse features"] = plain_epoch(device, True)
        rows = (
            [name, 1e3 * step, step / times["ours"][0], 1e3 * whole, whole / times["ours"][1]]
            for name, (step, whole) in times.items()
        )
        print_table(["cora-gcn epoch", "Training, ms", "Ratio", "With validation", "Ratio"], rows)
    if args.only != "epoch":
        header = ["Layer", "Ours, s", "PyG, s", "Speed", "Ours, GB", "PyG, GB", "Memory"]
        print_table(header, layer_rows(device))


if __name__ == "__main__":
    main()
