"""The session classifier of the PyG RecSys tutorial."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from pyg_gnn.nn import Dropout, Embedding, Linear, SAGEConv, TopKPooling
from pyg_gnn.ops import Graph


class TopKNet(nn.Module):
    """Item embeddings, blocks of max-SAGEConv and top-k pooling, summed readouts, and an MLP."""

    capturable = True

    def __init__(
        self,
        num_items: int,
        *,
        hidden: int = 128,
        layers: int = 3,
        ratio: float = 0.8,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.embedding = Embedding(num_items, hidden)
        self.convs = nn.ModuleList(SAGEConv(hidden, hidden) for _ in range(layers))
        self.pools: Any = nn.ModuleList(TopKPooling(hidden, ratio) for _ in range(layers))
        self.head = nn.Sequential(
            Linear(2 * hidden, hidden),
            nn.ReLU(inplace=True),
            Linear(hidden, hidden // 2),
            nn.ReLU(inplace=True),
            Dropout(dropout),
            Linear(hidden // 2, 1),
        )
        with torch.no_grad():
            self.embedding.weight[0] = 0  # the row for unknown items, which training never moves

    def forward(self, batch: Batch) -> Tensor:
        """[sessions] logits of a purchase."""
        x = self.embedding(batch.x.view(-1))
        graph, kept, total = Graph.of(batch.edge_index, x.shape[0]), None, None
        for conv, pool in zip(self.convs, self.pools, strict=True):
            x, kept, readout = pool.readout(conv(x, graph, active=kept), batch.ptr, kept)
            total = readout if total is None else total.add_(readout)
        return self.head(total).view(-1)
