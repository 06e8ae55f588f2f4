"""`torch.nn.Linear` on our operators."""

from typing import Any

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


class LazyLinear(torch.nn.LazyLinear):
    cls_to_become = Linear


def linear_layer(in_channels: int, out_channels: int, bias: bool = True) -> Any:
    """As in PyG, `in_channels` of -1 are those of the first input."""
    return (
        Linear(in_channels, out_channels, bias)
        if in_channels > 0
        else LazyLinear(out_channels, bias)
    )


def set_width(layer: torch.nn.Linear, in_channels: int) -> None:
    """Give a lazy layer its weights, unless some have been loaded."""
    layer(torch.zeros(0, in_channels, dtype=layer.weight.dtype, device=layer.weight.device))
