"""The session recipe in plain PyG: the baseline for speed, and the tests' reference for results."""

from pathlib import Path

import pandas as pd
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MessagePassing, TopKPooling, global_max_pool, global_mean_pool
from torch_geometric.utils import add_remaining_self_loops


class PlainSAGEConv(MessagePassing):
    def __init__(self, channels: int) -> None:
        super().__init__(aggr="max")
        self.lin = nn.Linear(channels, channels)
        self.update_lin = nn.Linear(2 * channels, channels, bias=False)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        edge_index, _ = add_remaining_self_loops(edge_index, num_nodes=len(x))
        # propagate_type: (x: Tensor)
        return self.propagate(edge_index, x=x)

    def message(self, x_j: Tensor) -> Tensor:
        return self.lin(x_j).relu()

    def update(self, inputs: Tensor, x: Tensor) -> Tensor:
        return self.update_lin(torch.cat([inputs, x], dim=1)).relu()


class PlainTopKNet(nn.Module):
    """Its parameters are named as `TopKNet`'s."""

    def __init__(self, num_items: int, dropout: float = 0.5) -> None:
        super().__init__()
        self.embedding = nn.Embedding(num_items, 128)
        self.convs = nn.ModuleList(PlainSAGEConv(128) for _ in range(3))
        self.pools = nn.ModuleList(TopKPooling(128, ratio=0.8) for _ in range(3))
        hidden = nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU()
        self.head = nn.Sequential(*hidden, nn.Dropout(dropout), nn.Linear(64, 1))

    def forward(self, data: Batch) -> Tensor:
        x, edges, graph, total = self.embedding(data.x[:, 0]), data.edge_index, data.batch, 0
        for conv, pool in zip(self.convs, self.pools, strict=True):
            x, edges, _, graph, _, _ = pool(conv(x, edges), edges, batch=graph)
            readouts = [f(x, graph, data.num_graphs) for f in (global_max_pool, global_mean_pool)]
            total = total + torch.cat(readouts, dim=1)
        return self.head(total)[:, 0]


def graphs_by_groupby(clicks_path: Path, buys_path: Path) -> list[Data]:
    """Files to graphs as in the tutorial: a pandas group, and an object, for each session."""
    from sklearn.preprocessing import LabelEncoder

    clicks = pd.read_csv(clicks_path, names=["session", "time", "item", "category"], dtype={3: str})
    clicks["item"] = LabelEncoder().fit_transform(clicks["item"])
    clicks["label"] = clicks["session"].isin(pd.read_csv(buys_path, header=None)[0])
    graphs = []
    for _, group in clicks.groupby("session"):
        group = group.reset_index(drop=True)
        group["node"] = LabelEncoder().fit_transform(group["item"])
        items = group[["node", "item"]].sort_values("node")["item"].drop_duplicates()
        node = torch.tensor(group["node"].to_numpy())
        graphs.append(
            Data(
                x=torch.tensor(items.to_numpy())[:, None],
                edge_index=torch.stack([node[:-1], node[1:]]),
                y=torch.tensor([float(group["label"].iloc[0])]),
            )
        )
    return graphs
