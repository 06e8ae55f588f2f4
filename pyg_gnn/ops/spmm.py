"""Sparse times dense: weighted sums over neighbours, with no [edges, channels] tensor."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel, needs_grad
from pyg_gnn.ops.csr import CSR
from pyg_gnn.ops.memory import empty


def spmm(matrix: CSR, x: Tensor) -> Tensor:
    """`matrix @ x`: [rows, cols] by [cols, channels]."""
    if x.dim() != 2 or x.shape[0] != matrix.num_cols:
        raise ValueError(f"x must be [{matrix.num_cols}, channels], got {list(x.shape)}")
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
    return _entry_products(matrix, left, right, kernel)


def _reference(matrix: CSR, x: Tensor) -> Tensor:
    messages = x[matrix.col]
    if matrix.weight is not None:
        messages = messages * matrix.weight.to(x.dtype)[:, None]
    return x.new_zeros(matrix.num_rows, x.shape[1]).index_add(0, matrix.row, messages)


def _run(x: Tensor, matrix: CSR, kernel: ModuleType) -> Tensor:
    if needs_grad(x, matrix.weight):
        return _Spmm.apply(x, matrix.weight, matrix, kernel)
    out = empty(x, matrix.num_rows, x.shape[1])
    weight = None if matrix.weight is None else matrix.weight.float()
    kernel.forward(matrix.rowptr, matrix.col, weight, x.contiguous(), out)
    return out


def _entry_products(matrix: CSR, left: Tensor, right: Tensor, kernel: ModuleType) -> Tensor:
    if needs_grad(left, right):
        return _Sddmm.apply(left, right, matrix, kernel)
    out = left.new_empty(matrix.col.shape)
    kernel.entry_products(matrix.row, matrix.col, left.contiguous(), right.contiguous(), out)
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
        if for_weight:  # A transpose that is kept would hold memory, and perhaps no gradient.
            matrix = matrix.with_weight(matrix.weight)
        of_x = _run(grad, matrix.T, kernel) if for_x else None
        of_weight = (
            _entry_products(matrix, grad, ctx.saved_tensors[0], kernel) if for_weight else None
        )
        return of_x, of_weight, None, None


class _Sddmm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, matrix: CSR, kernel: ModuleType) -> Tensor:
        ctx.matrix, ctx.kernel = matrix, kernel
        ctx.save_for_backward(left, right)
        return _entry_products(matrix, left, right, kernel)  # gradients are off in here

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (left, right), matrix = ctx.saved_tensors, ctx.matrix.with_weight(grad)
        return _run(right, matrix, ctx.kernel), _run(left, matrix.T, ctx.kernel), None, None
