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
        apply = _Linear.apply if torch.is_grad_enabled() else _forward
        return apply(kernel, relu, weight, bias, *parts)
    out = F.linear(first if len(parts) == 1 else torch.cat(parts, dim=-1), weight, bias)
    return out.relu_() if relu else out


def _forward(
    kernel: ModuleType, relu: bool, weight: Tensor, bias: Tensor | None, *parts: Tensor
) -> Tensor:
    # Last to first: a layer's own input, which may be dense, then starts the sum with no copy.
    out, end = bias, weight.shape[1]
    for part in reversed(parts):
        start = end - part.shape[1]
        out, end = kernel.product(part, weight[:, start:end].T, out, relu and start == 0), start
    return out  # type: ignore[return-value]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernel: ModuleType,
        relu: bool,
        weight: Tensor,
        bias: Tensor | None,
        *parts: Tensor,
    ) -> Tensor:
        out = _forward(kernel, relu, weight, bias, *parts)
        ctx.kernel = kernel
        ctx.save_for_backward(out if relu else None, weight, *parts)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out, weight, *parts = ctx.saved_tensors
        _, _, needs_weight, needs_bias, *needs_part = ctx.needs_input_grad
        if out is not None:
            grad = torch.ops.aten.threshold_backward(grad, out, 0)
        product, outer = ctx.kernel.product, ctx.kernel.outer
        if torch.is_grad_enabled():  # a second derivative is wanted
            product, outer = torch.mm, lambda a, b: a.T @ b
        blocks = weight.split([part.shape[1] for part in parts], dim=1)
        return (
            None,
            None,
            torch.cat([outer(grad, part) for part in parts], dim=1) if needs_weight else None,
            grad.sum(0) if needs_bias else None,
            *(
                product(grad, b) if needs else None
                for b, needs in zip(blocks, needs_part, strict=True)
            ),
        )
