"""`accelerate` on PyG's ready-made models, and graph classifiers through `fit`, beside plain PyG.

python -m benchmarks.fused_models --tu ../shared/data/tu
"""

import argparse
import copy
import shutil
import statistics
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.utils import coalesce, remove_self_loops, to_torch_csr_tensor

from benchmarks.harness import hardware, isolated, median_seconds, peak_gb, print_table, seconds
from pyg_gnn import fused
from pyg_gnn.training import evaluate, fit

WIDTH = 64
MODELS: dict[str, Callable[..., nn.Module]] = {
    "GCN": pyg.GCN,
    "GraphSAGE": pyg.GraphSAGE,
    "GIN": pyg.GIN,
    "GAT": partial(pyg.GAT, heads=4),
    "GATv2": partial(pyg.GAT, heads=4, v2=True),
}
FORMS = ("edge_index", "sparse", "compiled")


def random_graph(nodes: int, edges: int, width: int, device: str) -> tuple[Tensor, Tensor]:
    torch.manual_seed(0)
    index = coalesce(remove_self_loops(torch.randint(nodes, (2, edges)))[0])
    return torch.randn(nodes, width, device=device), index.to(device)


def training_step(name: str, form: str, device: str, nodes: int = 60_000) -> tuple[float, float]:
    """Its seconds, and the GB that it adds to the peak. The sparse GCN normalises once."""
    warnings.simplefilter("ignore")
    x, edges = random_graph(nodes, nodes * 50 // 3, WIDTH, device)
    options = {"cached": True} if (name, form) == ("GCN", "sparse") else {}
    model, y = MODELS[name](WIDTH, WIDTH, 3, 8, **options).to(device), (x[:, 0] > 0).long()
    edges = to_torch_csr_tensor(edges.flip(0), size=nodes) if form == "sparse" else edges
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    model = {"fused": fused.accelerate, "compiled": torch.compile}.get(form, lambda m: m)(model)

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(x, edges), y).backward()
        optimizer.step()

    if form == "fused":  # Loading the kernels takes memory that does not grow with the graph.
        model(x[:5000], edges[:, (edges < 5000).all(0)]).sum().backward()
    before = peak_gb()
    return median_seconds(step, 5), peak_gb() - before


def model_rows(device: str) -> Iterator[list[Any]]:
    """Ours runs before each of PyG's forms, and its median counts."""
    for name in MODELS:
        turns = [form for other in FORMS for form in ("fused", other)]
        found = [isolated(training_step, name, form, device) for form in turns]
        ours, theirs = np.median(found[::2], 0), dict(zip(FORMS, found[1::2], strict=True))
        best = min(theirs, key=theirs.__getitem__)
        leads = [theirs[form][0] / ours[0] for form in ("edge_index", best)]
        yield [name, 1e3 * ours[0], *leads, best, ours[1] / theirs["edge_index"][1]]


def layer_step(layer: nn.Module, x: Tensor, edges: Tensor) -> None:
    layer(x, edges.clone()).sum().backward()  # A new graph each time, as in batches.


def layer_rows(device: str) -> Iterator[list[Any]]:
    sizes = [
        (10, 30, 16),
        (300, 1200, 32),
        (1200, 4500, 64),
        (3000, 12_000, 256),
        (20_000, 20_000, 8),
    ]
    layers = {name: getattr(pyg, name) for name in ("GCNConv", "SAGEConv", "GraphConv")}
    layers["SAGEConv, max"] = partial(pyg.SAGEConv, aggr="max")
    layers["GINConv"] = lambda *widths: pyg.GINConv(nn.Linear(*widths))
    for kind in (pyg.GATConv, pyg.GATv2Conv):
        layers[kind.__name__] = lambda width, _, kind=kind: kind(width, width // 4, heads=4)
    for name, make in layers.items():
        leads = []
        for nodes, count, width in sizes:
            x, edges = random_graph(nodes, count, width, device)
            pair = make(width, width).to(device), fused.accelerate(make(width, width).to(device))
            jobs = [partial(layer_step, layer, x.requires_grad_(), edges) for layer in pair]
            rounds = [[seconds(job) for job in jobs] for _ in range(21 if count > 5000 else 101)]
            leads.append(statistics.median(theirs / ours for theirs, ours in rounds))
        yield [name, *leads]


class Classifier(nn.Module):
    """Three blocks, as in PyG's examples: `GraphConv` with top-k pooling, or `GINConv`."""

    def __init__(self, kind: str, features: int) -> None:
        super().__init__()
        self.max_pool = pyg.global_max_pool
        width = 128 if kind == "TopK" else 64
        inputs = features, width, width
        if kind == "TopK":
            self.convs = nn.ModuleList(pyg.GraphConv(n, width) for n in inputs)
            self.pools = nn.ModuleList(pyg.TopKPooling(width, 0.8) for _ in inputs)
        else:
            self.convs = nn.ModuleList(pyg.GINConv(pyg.MLP([n, width, width])) for n in inputs)
            self.pools = nn.ModuleList()
        self.head = pyg.MLP([width * (2 if self.pools else 1), width, 2], norm=None)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        readouts = []
        for number, conv in enumerate(self.convs):
            x = conv(x, edge_index).relu()
            if self.pools:
                x, edge_index, _, batch, _, _ = self.pools[number](x, edge_index, None, batch)
                readouts.append(
                    torch.cat([self.max_pool(x, batch), pyg.global_mean_pool(x, batch)], 1)
                )
        return self.head(sum(readouts) if self.pools else pyg.global_add_pool(x, batch))


def classifier_rows(folder: Path, device: str, epochs: int = 10) -> Iterator[list[Any]]:
    for name in ("PROTEINS", "NCI1"):
        with tempfile.TemporaryDirectory() as root:
            shutil.unpack_archive(folder / f"{name}.zip", root)
            raw = next(Path(root).rglob(f"{name}_A.txt")).parent
            if raw != (wanted := Path(root, "sets", name, "raw")):
                shutil.copytree(raw, wanted)
            torch.manual_seed(0)
            dataset = TUDataset(Path(root, "sets"), name).shuffle()
        for kind, max_pool in (("TopK", False), ("TopK", True), ("GIN", False)):
            title = f"{name}, {kind}" + ", with our `global_max_pool`" * max_pool
            yield [title, *classifier_row(dataset, kind, max_pool, device, epochs)]


def classifier_row(dataset: Any, kind: str, max_pool: bool, device: str, epochs: int) -> list[Any]:
    """The two sides take turns, an epoch each."""
    torch.manual_seed(0)
    train, test, plain = dataset[:0.8], dataset[0.8:], []
    theirs = Classifier(kind, dataset.num_features).to(device)
    ours = fused.accelerate(copy.deepcopy(theirs))
    if max_pool:
        ours.max_pool = fused.global_max_pool
    loader = DataLoader(list(train), 32, shuffle=True)
    optimizer = torch.optim.Adam(theirs.parameters(), fused=True)

    def their_turn(_: Any) -> None:
        plain.append(seconds(partial(plain_epoch, theirs, loader, optimizer, device)))

    settings = {"epochs": epochs, "batch_size": 32, "lr": 0.001, "device": device}
    own = [row["seconds"] for row in fit(ours, train, callbacks=their_turn, **settings)]
    lead = statistics.median(a / b for a, b in zip(plain, own, strict=True))
    accuracies = (evaluate(model, test)["micro_f1"] for model in (ours, theirs))
    return [1e3 * statistics.median(own), lead, *accuracies]


def plain_epoch(model: nn.Module, loader: DataLoader, optimizer: Any, device: str) -> None:
    for batch in loader:
        batch = batch.to(device)
        optimizer.zero_grad()
        F.cross_entropy(model(batch.x, batch.edge_index, batch.batch), batch.y).backward()
        optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tu", type=Path, help="holds PROTEINS.zip and NCI1.zip")
    parser.add_argument("--only", choices=["models", "layers", "classifiers"])
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    print(hardware(args.device))
    if args.only in (None, "layers"):
        header = ["10 nodes, 16 wide", "300, 32", "1,200, 64", "3,000, 256", "20,000, 8"]
        print_table(["Times PyG's speed", *header], layer_rows(args.device))
    if args.only in (None, "classifiers") and args.tu:
        header = ["An epoch", "ms", "Times PyG", "Test accuracy", "PyG's"]
        print_table(header, classifier_rows(args.tu, args.device))
    if args.only in (None, "models"):
        header = ["A step", "ms", "Times edge_index", "Times the fastest", "Which is", "Memory"]
        print_table(header, model_rows(args.device))


if __name__ == "__main__":
    main()
