"""Dropout for dense and sparse features. torch's own spends most of a small CPU epoch on it."""

from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel, needs_grad
from pyg_gnn.ops.csr import CSR, Features
from pyg_gnn.ops.memory import empty_like


def dropout(x: Features, p: float, training: bool = True) -> Features:
    """Zero each value with probability `p`, and scale the others by 1 / (1 - p)."""
    if not 0 <= p < 1:
        raise ValueError(f"p is {p}; expected at least 0 and below 1")
    if not training or p == 0:
        return x
    if isinstance(x, CSR):
        return x.with_weight(dropout(x.values, p))
    kernel = find_kernel("dropout", x, among=("cpu",))
    if kernel is None:
        return F.dropout(x, p)
    return _masked(x, p, int(torch.randint(2**62, ())), kernel)


def _masked(x: Tensor, p: float, seed: int, kernel: ModuleType) -> Tensor:
    if needs_grad(x):
        return _Dropout.apply(x, p, seed, kernel)
    out = empty_like(x)
    kernel.forward(x.contiguous(), p, seed, out)
    return out


class _Dropout(torch.autograd.Function):
    """The mask is a hash of `seed` and the position, so the backward pass needs no copy of it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, p: float, seed: int, kernel: ModuleType) -> Tensor:
        ctx.arguments = p, seed, kernel
        return _masked(x, p, seed, kernel)  # gradients are off in here

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _masked(grad, *ctx.arguments), None, None, None
