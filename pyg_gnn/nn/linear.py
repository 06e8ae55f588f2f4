"""`torch.nn.Linear` on our operators."""

import torch
from torch import Tensor

from pyg_gnn.ops import CSR, linear, spmm


class Linear(torch.nn.Linear):
    """Also takes sparse features, as a `CSR`."""

    def forward(self, x: Tensor | CSR) -> Tensor:
        if isinstance(x, CSR):
            out = spmm(x, self.weight.T)
            return out if self.bias is None else out + self.bias
        return linear(x, self.weight, self.bias)
