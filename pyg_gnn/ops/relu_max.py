"""The largest value among a node's neighbours, rectified or as it is."""

from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel, needs_grad
from pyg_gnn.ops.csr import CSR
from pyg_gnn.ops.memory import empty


def relu_max(matrix: CSR, x: Tensor, active: Tensor | None = None, *, relu: bool = True) -> Tensor:
    """`out[i] = max of relu(x[j])` over the entries `j` of row `i`; zero for an empty row.

    Only the rows of `x` set in `active` ([cols] bool) take part. Weights are ignored. On a tie
    the lowest `j` wins and takes the whole gradient. Without `relu`, it is the plain maximum.
    """
    if active is not None and not relu:
        raise ValueError("active needs relu")
    if x.dim() != 2 or x.shape[0] != matrix.num_cols:
        raise ValueError(f"x must be [{matrix.num_cols}, channels], got {list(x.shape)}")
    if active is not None and (active.shape != x.shape[:1] or active.dtype != torch.bool):
        raise ValueError(f"active must be [{len(x)}] bool, got {list(active.shape)} {active.dtype}")
    kernel = find_kernel("relu_max", x)
    if kernel is None:
        x = x.relu() if relu else x
        x = x if active is None else x * active[:, None]
        return first_max(x, matrix.row, matrix.col, matrix.num_rows)
    floor = 0.0 if relu else -torch.inf
    if needs_grad(x):
        return _ReluMax.apply(x, matrix, active, floor, kernel)
    return _forward(x, matrix, active, floor, kernel, None)


def weighted_max(matrix: CSR, x: Tensor) -> Tensor:
    """`out[i] = max of weight * x[j]` over row `i`, or zero. On a tie the first entry wins."""
    if x.dim() != 2 or x.shape[0] != matrix.num_cols:
        raise ValueError(f"x must be [{matrix.num_cols}, channels], got {list(x.shape)}")
    weight, kernel = matrix.values.to(x.dtype), find_kernel("relu_max", x)
    if kernel is None or not 0 < len(weight) < 2**31:
        entries = torch.arange(len(weight), device=x.device)
        return first_max(x[matrix.col] * weight[:, None], matrix.row, entries, matrix.num_rows)
    winner = empty(x, matrix.num_rows, x.shape[1]).view(torch.int32)
    out = _forward(x, matrix, None, -torch.inf, kernel, winner, weight)
    if not needs_grad(x, weight):
        return out
    # The winning products are made again by torch, which knows all their derivatives.
    entry = winner.flatten().long()
    col, weight = (F.pad(v, (1, 0)).gather(0, entry).view_as(out) for v in (matrix.col, weight))
    return (x.gather(0, col) * weight).where((winner > 0) & ~out.isnan(), out)


def first_max(x: Tensor, row: Tensor, col: Tensor, num_rows: int) -> Tensor:
    """The reference maximum of `x[col]` within each `row`: it gathers the lowest winner."""
    values, nobody = x.detach()[col], x.shape[0]
    index = row[:, None].expand_as(values)
    best = x.new_zeros(num_rows, x.shape[1])
    best = best.scatter_reduce(0, index, values, "amax", include_self=False)
    candidates = torch.where((values == best[row]) | values.isnan(), col[:, None], nobody)
    winner = col.new_full(best.shape, nobody).scatter_reduce(0, index, candidates, "amin")
    return torch.cat([x, x.new_zeros(1, x.shape[1])]).gather(0, winner)


def _forward(
    x: Tensor,
    matrix: CSR,
    active: Tensor | None,
    floor: float,
    kernel: ModuleType,
    winner: Tensor | None,
    weight: Tensor | None = None,
) -> Tensor:
    out = empty(x, matrix.num_rows, x.shape[1])
    active = x.new_ones(x.shape[0], dtype=torch.bool) if active is None else active.contiguous()
    kernel.forward(matrix.rowptr, matrix.col, weight, active, x.contiguous(), floor, winner, out)
    return out


class _ReluMax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, matrix: CSR, active: Tensor | None, floor: float, kernel: ModuleType
    ) -> Tensor:
        # One more than the node that gave each value, or zero if none did.
        winner = empty(x, matrix.num_rows, x.shape[1]).view(torch.int32)
        out = _forward(x, matrix, active, floor, kernel, winner)
        ctx.matrix, ctx.kernel = matrix, kernel
        ctx.save_for_backward(winner)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (winner,), transposed = ctx.saved_tensors, ctx.matrix.T
        if torch.is_grad_enabled():  # for a second derivative
            summed = grad.new_zeros(transposed.num_rows + 1, grad.shape[1])
            return summed.scatter_add(0, winner.long(), grad)[1:], None, None, None, None
        grad_x = empty(grad, transposed.num_rows, grad.shape[1])
        ctx.kernel.backward(transposed.rowptr, transposed.col, winner, grad.contiguous(), grad_x)
        return grad_x, None, None, None, None
