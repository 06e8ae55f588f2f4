"""Sparse times dense: weighted sums over neighbours, with no [edges, channels] tensor."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel, needs_grad
from pyg_gnn.ops.csr import CSR
from pyg_gnn.ops.memory import empty


def spmm(matrix: CSR, x: Tensor) -> Tensor:
    """`matrix @ x`: [rows, cols] by [cols, channels].

    With weights [entries, heads], each head takes its own, equal span of the channels.
    """
    if x.dim() != 2 or x.shape[0] != matrix.num_cols:
        raise ValueError(f"x must be [{matrix.num_cols}, channels], got {list(x.shape)}")
    if matrix.weight is not None and x.shape[1] % (heads := matrix.weight.shape[1:].numel()):
        raise ValueError(f"{x.shape[1]} channels cannot be shared among {heads} heads")
    kernel = find_kernel("spmm", x)
    if kernel is None:
        return _reference(matrix, x)
    return _run(x, matrix, kernel)


def sddmm(matrix: CSR, left: Tensor, right: Tensor) -> Tensor:
    """[entries] `left @ right.T` at the entries of `matrix` alone, whose weights are not read."""
    if left.dim() != 2 or (len(left), *right.shape) != (*matrix.shape, left.shape[1]):
        shapes = f"{list(left.shape)} and {list(right.shape)}"
        raise ValueError(f"expected a row for each row and column of {matrix.shape}, got {shapes}")
    if right.dtype != left.dtype or (kernel := find_kernel("spmm", left)) is None:
        return (left[matrix.row] * right[matrix.col]).sum(1)
    return _entry_products(left, right, matrix, matrix.col.shape, kernel)


def _reference(matrix: CSR, x: Tensor) -> Tensor:
    messages = x[matrix.col]
    if matrix.weight is not None:
        weight = _by_head(matrix.weight.to(x.dtype))
        messages = (messages.unflatten(1, (weight.shape[1], -1)) * weight[:, :, None]).flatten(1)
    return x.new_zeros(matrix.num_rows, x.shape[1]).index_add(0, matrix.row, messages)


def _by_head(values: Tensor) -> Tensor:
    return values if values.dim() == 2 else values.unsqueeze(1)


def _run(x: Tensor, matrix: CSR, kernel: ModuleType) -> Tensor:
    if needs_grad(x, matrix.weight):
        return _Spmm.apply(x, matrix.weight, matrix, kernel)
    out = empty(x, matrix.num_rows, x.shape[1])
    weight = None if matrix.weight is None else matrix.weight.float()
    heads = 1 if weight is None else weight.shape[1:].numel()
    kernel.forward(matrix.rowptr, matrix.col, weight, heads, x.contiguous(), out)
    return out


def _entry_products(
    left: Tensor, right: Tensor, matrix: CSR, shape: torch.Size, kernel: ModuleType
) -> Tensor:
    """`shape` is that of the result: [entries] or [entries, heads]."""
    if needs_grad(left, right):
        return _Sddmm.apply(left, right, matrix, shape, kernel)
    out, sides = empty(left, *shape), (left.contiguous(), right.contiguous())
    kernel.entry_products(matrix.row, matrix.col, *sides, _by_head(out))
    return out


class _Spmm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Any, matrix: CSR, kernel: ModuleType) -> Tensor:
        ctx.matrix, ctx.kernel = matrix, kernel
        if ctx.needs_input_grad[1]:
            ctx.save_for_backward(x)
        return _run(x, matrix, kernel)  # gradients are off in here

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        matrix, kernel, (for_x, for_weight, *_) = ctx.matrix, ctx.kernel, ctx.needs_input_grad
        if not for_weight:
            return _run(grad, matrix.T, kernel), None, None, None
        # A transpose that is kept would hold memory, and perhaps no gradient.
        of_x = _run(grad, matrix.with_weight(matrix.weight).T, kernel) if for_x else None
        of_weight = _entry_products(grad, ctx.saved_tensors[0], matrix, matrix.weight.shape, kernel)
        return of_x, of_weight, None, None


class _Sddmm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, left: Tensor, right: Tensor, matrix: CSR, shape: torch.Size, kernel: ModuleType
    ) -> Tensor:
        ctx.matrix, ctx.kernel = matrix, kernel
        ctx.save_for_backward(left, right)
        return _entry_products(left, right, matrix, shape, kernel)  # gradients are off in here

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (left, right), matrix = ctx.saved_tensors, ctx.matrix.with_weight(grad)
        return _run(right, matrix, ctx.kernel), _run(left, matrix.T, ctx.kernel), None, None, None
