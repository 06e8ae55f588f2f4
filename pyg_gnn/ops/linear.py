"""A dense layer that, on the CPU, skips the zeros that ReLU and max pooling leave behind."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel

_MIN_PRODUCTS = 1 << 22  # below this, a kernel's set-up costs more than it saves


def linear(
    x: Tensor | Sequence[Tensor], weight: Tensor, bias: Tensor | None = None, *, relu: bool = False
) -> Tensor:
    """`x @ weight.T + bias`, rectified if `relu`. Several `x` stand for their concatenation."""
    parts = [x] if isinstance(x, Tensor) else list(x)
    first = parts[0]
    if (
        first.shape[0] * weight.numel() >= _MIN_PRODUCTS
        and all(p.dim() == 2 and p.layout == torch.strided for p in parts)
        and all(p.dtype == weight.dtype and p.shape[0] == first.shape[0] for p in parts)
        and sum(p.shape[1] for p in parts) == weight.shape[1]
        and (bias is None or bias.shape == weight.shape[:1])
        and not torch.is_autocast_enabled("cpu")
        and (kernel := find_kernel("linear", first, among=("cpu",)))
    ):
        if torch.is_grad_enabled():
            return _Linear.apply(kernel, relu, bias, weight, *parts)
        return kernel.forward(parts, weight, bias, relu)
    out = F.linear(first if len(parts) == 1 else torch.cat(parts, dim=-1), weight, bias)
    return out.relu_() if relu else out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernel: ModuleType,
        relu: bool,
        bias: Tensor | None,
        weight: Tensor,
        *parts: Tensor,
    ) -> Tensor:
        out = kernel.forward(parts, weight, bias, relu)
        ctx.kernel = kernel
        ctx.save_for_backward(out if relu else None, weight, *parts)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (out, weight, *parts), (_, _, needs_bias, *needs) = ctx.saved_tensors, ctx.needs_input_grad
        if out is not None:
            grad = torch.ops.aten.threshold_backward(grad, out, 0)
        if torch.is_grad_enabled():  # a second derivative is wanted
            widths = [part.shape[1] for part in parts]
            grads = [grad.T @ torch.cat(parts, dim=1), *(grad @ weight).split(widths, dim=1)]
        else:
            grads = ctx.kernel.backward(grad, weight, parts, needs)
        return None, None, grad.sum(0) if needs_bias else None, *grads
