"""A dense layer that, on the CPU, skips the zeros that ReLU and max pooling leave behind."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel, needs_grad
from pyg_gnn.ops.memory import empty_like

_MIN_PRODUCTS = 1 << 22  # below this (twice this with a gradient), a kernel saves nothing
_CHUNK_VALUES = 1 << 20  # a larger gradient is rectified in pieces, which stay in the cache


def linear(
    x: Tensor | Sequence[Tensor], weight: Tensor, bias: Tensor | None = None, *, relu: bool = False
) -> Tensor:
    """`x @ weight.T + bias`, rectified if `relu`. Several `x` stand for their concatenation."""
    parts = [x] if isinstance(x, Tensor) else list(x)
    first, learning = parts[0], needs_grad(weight, bias, *parts)
    if (
        first.shape[0] * weight.numel() >= _MIN_PRODUCTS * (2 if learning else 1)
        and _fit_together(parts, weight, bias)
        and (kernel := find_kernel("linear", first, among=("cpu",)))
    ):
        if learning:
            return _Linear.apply(kernel, relu, bias, weight, *parts)
        return kernel.forward(parts, weight, bias, relu)
    out = F.linear(first if len(parts) == 1 else torch.cat(parts, dim=-1), weight, bias)
    return out.relu_() if relu else out


def _fit_together(parts: list[Tensor], weight: Tensor, bias: Tensor | None) -> bool:
    """Kernels check nothing. What is unusual or wrong is left to torch."""
    rows, (width, inner) = parts[0].shape[:1], weight.shape
    for part in parts:
        if part.shape[:-1] != rows or part.layout != torch.strided or part.dtype != weight.dtype:
            return False
        inner -= part.shape[1]
    usual_bias = bias is None or bias.shape == (width,)
    return inner == 0 and usual_bias and not torch.is_autocast_enabled("cpu")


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
        ctx.save_for_backward(weight, out if relu else None, *parts)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (weight, *by_row), needs = ctx.saved_tensors, ctx.needs_input_grad[2:]
        kernel = None if torch.is_grad_enabled() else ctx.kernel  # it has no second derivative
        if kernel is None or by_row[0] is None or grad.numel() <= _CHUNK_VALUES:
            return None, None, *_gradients(kernel, needs, weight, grad, *by_row)
        return None, None, *_gradients_in_chunks(kernel, needs, weight, grad, *by_row)


def _gradients(
    kernel: Any, needs: Sequence[bool], weight: Tensor, grad: Any, out: Any, *parts: Any
) -> list[Tensor | None]:
    """Those of the bias, the weight and each part. `out` is the result, if it was rectified."""
    if out is not None:
        grad = torch.ops.aten.threshold_backward.default(grad, out, 0)
    if kernel is None:
        widths = [part.shape[1] for part in parts]
        grads = [grad.T @ torch.cat(parts, dim=1), *(grad @ weight).split(widths, dim=1)]
    else:
        grads = kernel.backward(grad, weight, parts, needs[1:])
    return [grad.sum(0) if needs[0] else None, *grads]


def _gradients_in_chunks(
    kernel: Any, needs: Sequence[bool], weight: Tensor, grad: Tensor, out: Tensor, *parts: Tensor
) -> list[Tensor | None]:
    summed = grad.new_zeros(len(weight)), torch.zeros_like(weight)
    stacked = [empty_like(part) for part in parts]  # takes no memory until it is written
    step = math.ceil(_CHUNK_VALUES / len(weight))
    for rows in (slice(first, first + step) for first in range(0, len(grad), step)):
        chunk = (tensor[rows] for tensor in (grad, out, *parts))
        pieces = _gradients(kernel, needs, weight, *chunk)
        for total, piece in zip(summed, pieces[:2], strict=True):
            if piece is not None:
                total += piece
        for whole, piece in zip(stacked, pieces[2:], strict=True):
            if piece is not None:
                whole[rows] = piece
    return [t if needed else None for t, needed in zip([*summed, *stacked], needs, strict=True)]
