"""Two calls of `fit` by ranks that come a second apart, with a crash and a restart between them."""

import os
import time

import torch
from torch.utils.data import DistributedSampler
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GraphConv

from pyg_gnn.training import fit, predict, ranks

rank, attempt = int(os.environ["RANK"]), int(os.environ["TORCHELASTIC_RESTART_COUNT"])
torch.manual_seed(0)
data = Data(torch.randn(7, 2), torch.tensor([[0], [1]]), y=torch.arange(7) % 2)
model = GraphConv(2, 2)
for late in (0, 1):
    time.sleep(rank == late)
    fit(model, data, epochs=1, device="cpu")
    if not attempt:
        os._exit(1)

with ranks.joined(torch.device("cpu")):
    graphs = [data.clone().update({"y": torch.full((7,), i)}) for i in range(3)]
    sampled = DataLoader(graphs, sampler=DistributedSampler(graphs))
    rows = [predict(model, given)["y"][::7].tolist() for given in (data, sampled, [graphs[rank]])]
if rank == 0:
    print(rows)
