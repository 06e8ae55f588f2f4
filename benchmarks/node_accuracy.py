"""Accuracy of the node presets, and of the default beside logistic regression and PyG's GCN.

python -m benchmarks.node_accuracy --facebook FOLDER
"""

import argparse
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.harness import hardware, print_table
from benchmarks.node_graphs import generate
from pyg_gnn import nodes
from pyg_gnn.datasets import NodeDataset
from pyg_gnn.training import ranks

PRESETS: dict[str, dict[str, Any]] = {
    "cora-gcn": {"config": "cora-gcn"},
    "cora-best": {"config": "cora-best"},
    "citeseer-best": {"config": "citeseer-best"},
    "cora-graphsage-simple": {"config": "cora-graphsage-simple"},
    "graphsage-unsupervised": {
        "config": "graphsage-unsupervised",
        "data": "cora",
        "split": "public",
    },
    "no-flags": {"data": "cora"},
}
GENERATED: dict[str, dict[str, Any]] = {
    "neighbours alike": {"linked": 0.6, "signal": 1},
    "neighbours unlike": {"linked": 0.6, "signal": 1, "shift": 1},
    "edges are noise": {"linked": 0},
    "edges are noise, 512 features": {"linked": 0, "features": 512},
    "hubs": {"linked": 0.4, "signal": 1, "hubs": True},
}


def spread(values: list[float]) -> str:
    deviation = f" ± {100 * statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{100 * statistics.mean(values):.2f}{deviation}"


def logistic_regression(data: Data) -> float:
    """On our encoding of the features, with the penalty chosen on validation."""
    x, y = data.x, data.y.numpy()
    if x.layout == torch.sparse_csr:
        x = sp.csr_array((x.values(), x.col_indices(), x.crow_indices()), tuple(x.shape))
    train, val, test = (np.flatnonzero(data[f"{part}_mask"]) for part in ("train", "val", "test"))
    fits = [
        LogisticRegression(C=c, max_iter=500).fit(x[train], y[train])
        for c in (0.01, 0.1, 1, 10, 100)
    ]
    return max(fits, key=lambda fit: fit.score(x[val], y[val])).score(x[test], y[test])


def plain_gcn(data: Data, seed: int, device: str) -> float:
    """64 hidden units and 200 epochs, with the epoch and the decay chosen on validation."""
    data, results = data.clone().to(device), []
    edges = to_torch_csr_tensor(data.edge_index, size=data.num_nodes)
    for decay in (5e-4, 1e-5):
        torch.manual_seed(seed)
        widths = (data.num_features, 64), (64, int(data.y.max()) + 1)
        first, second = convs = torch.nn.ModuleList(GCNConv(*w, cached=True) for w in widths).to(
            device
        )
        optimizer = torch.optim.Adam(convs.parameters(), lr=0.01, weight_decay=decay)
        for epoch in range(1, 201):
            optimizer.zero_grad()
            logits = second(F.dropout(first(data.x, edges).relu()), edges)
            F.cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
            optimizer.step()
            if epoch % 5 == 0:
                with torch.no_grad():
                    right = (second(first(data.x, edges).relu(), edges).argmax(1) == data.y).float()
                results.append(
                    (right[data.val_mask].mean().item(), right[data.test_mask].mean().item())
                )
    return max(results, key=lambda pair: pair[0])[1]


def preset_rows(names: list[str], seeds: int, device: str) -> Iterator[list[str]]:
    for name in names:
        summary = nodes.repeat(seeds, device=device, **PRESETS[name])
        yield [name, *(spread(summary[s]["micro_f1"]["values"]) for s in ("validation", "test"))]


def default_row(name: str, source: Any, seeds: int, device: str) -> list[str]:
    scores, chosen = [], set()
    for seed in range(seeds):
        data = NodeDataset(source, seed=seed, sparse=True)[0]
        ours = nodes.train(source, seed=seed, device=device).metrics
        scores.append(
            (ours["test"]["micro_f1"], logistic_regression(data), plain_gcn(data, seed, device))
        )
        chosen.add(ours["model"])
    return [name, *(spread(list(c)) for c in zip(*scores, strict=True)), ", ".join(sorted(chosen))]


def generated(**shape: Any) -> Data:
    x, edges, y = map(
        torch.from_numpy, generate(3000, **{"degree": 8, "features": 32, "classes": 5} | shape)
    )
    return Data(x, edges, y=y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--presets", nargs="*", choices=PRESETS, default=list(PRESETS))
    parser.add_argument("--seeds", type=int, default=10, help="for each preset")
    parser.add_argument("--graph-seeds", type=int, default=3, help="for the default; 0 skips it")
    parser.add_argument("--facebook", help="the folder of its nodes.csv and edges.csv")
    args = parser.parse_args()
    device = str(ranks.pick_device(args.device))
    print(hardware(device))
    print_table(["Preset", "Validation", "Test"], preset_rows(args.presets, args.seeds, device))
    if args.graph_seeds:
        graphs = {f"generated: {name}": generated(**shape) for name, shape in GENERATED.items()}
        graphs |= {"Facebook": args.facebook} if args.facebook else {}
        rows = (default_row(*graph, args.graph_seeds, device) for graph in graphs.items())
        print_table(
            ["Test micro-F1", "Default", "Logistic regression", "PyG's GCN", "Chosen"], rows
        )


if __name__ == "__main__":
    main()
