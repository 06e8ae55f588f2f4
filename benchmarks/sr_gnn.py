"""SR-GNN (Wu et al. 2019) in plain PyG, with the paper's settings."""

import itertools

import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import SimpleConv, global_add_pool

from benchmarks.harness import seconds

HIDDEN, BATCH_SIZE = 100, 100


class SessionGraphNet(nn.Module):
    def __init__(self, items: int) -> None:
        super().__init__()
        self.items, self.mean = nn.Embedding(items, HIDDEN), SimpleConv("mean")
        self.incoming, self.outgoing, self.last, self.each = (
            nn.Linear(HIDDEN, HIDDEN) for _ in range(4)
        )
        self.gate, self.attention = nn.GRUCell(2 * HIDDEN, HIDDEN), nn.Linear(HIDDEN, 1, False)
        self.hybrid = nn.Linear(2 * HIDDEN, HIDDEN)

    def forward(self, batch: Batch) -> Tensor:
        x, edges = self.items(batch.x), batch.edge_index
        sides = self.mean(self.incoming(x), edges), self.mean(self.outgoing(x), edges.flip(0))
        x = self.gate(torch.cat(sides, 1), x)
        last, clicks, owner = (
            x[batch.last_index],
            x[batch.click_index],
            batch.batch[batch.click_index],
        )
        weights = self.attention((self.last(last)[owner] + self.each(clicks)).sigmoid())
        whole = global_add_pool(weights * clicks, owner)
        return self.hybrid(torch.cat([last, whole], 1)) @ self.items.weight.T


def prefixes_a_second(clicks: pd.DataFrame, device: str, steps: int = 150) -> float:
    """In training, with fused Adam. Its batches are collated ahead, outside its time."""
    clicks = clicks.assign(item_id=clicks.item_id.factorize()[0])
    sessions = clicks.groupby("session_id").item_id.agg(list).sample(frac=1, random_state=0)
    graphs = (_graph(items[:k], items[k]) for items in sessions for k in range(1, len(items)))
    batches = [
        Batch.from_data_list(list(itertools.islice(graphs, BATCH_SIZE))).to(device)
        for _ in range(steps)
    ]
    model = SessionGraphNet(clicks.item_id.nunique()).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 0.001, weight_decay=1e-5, fused=True)

    def train(batches: list[Batch]) -> None:
        for batch in batches:
            optimizer.zero_grad()
            F.cross_entropy(model(batch), batch.y).backward()
            optimizer.step()

    train(batches[:10])
    return steps * BATCH_SIZE / seconds(lambda: train(batches))


def _graph(items: list[int], target: int) -> Data:
    x, node = torch.tensor(items).unique(return_inverse=True)
    edges = torch.stack([node[:-1], node[1:]])
    edges = edges.unique(dim=1) if len(items) > 1 else edges
    return Data(x, edges, y=torch.tensor([target]), click_index=node, last_index=node[-1:])
