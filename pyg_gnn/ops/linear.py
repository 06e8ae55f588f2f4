"""A dense layer through the faster of torch's two CPU matrix libraries."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.ops.backend import is_traced

# torch defaults to MKL, which leaves AVX-512 unused on AMD processors; oneDNN does not.
PREFER_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
_MIN_PRODUCTS = 1 << 23  # below this, oneDNN's set-up costs more than it saves


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, where `bias` is a vector or a whole [rows, out] matrix."""
    if (
        PREFER_ONEDNN
        and x.is_cpu
        and x.dtype == torch.float32
        and x.layout == torch.strided
        and x.dim() == 2
        and x.shape[0] * weight.numel() >= _MIN_PRODUCTS
        and not torch.is_autocast_enabled("cpu")
        and not is_traced()
    ):
        out = _OneDnnProduct.apply(x, weight)
        return out if bias is None else out.add_(bias)
    return F.linear(x, weight, bias)


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return torch.ops.mkldnn._linear_pointwise(x, weight.contiguous(), None, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        return (
            _OneDnnProduct.apply(grad, weight.T) if ctx.needs_input_grad[0] else None,
            _OneDnnProduct.apply(grad.T, x.T) if ctx.needs_input_grad[1] else None,
        )
