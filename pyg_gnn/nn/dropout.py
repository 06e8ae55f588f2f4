"""`torch.nn.Dropout` on our operator."""

import torch
from torch import Tensor

from pyg_gnn.ops.dropout import dropout


class Dropout(torch.nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p, self.training)
