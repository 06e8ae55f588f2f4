"""Attention over each node's neighbours, with no [edges, channels] tensor."""

from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import softmax

from pyg_gnn.ops.backend import find_kernel
from pyg_gnn.ops.csr import CSR
from pyg_gnn.ops.memory import empty, empty_like


def attention(
    matrix: CSR, targets: Tensor, sources: Tensor, vector: Tensor, slope: float
) -> Tensor:
    """[entries, heads] row `i`'s softmax of `vector . leaky_relu(targets[i] + sources[j])`.

    `vector` is [heads, channels], and the two sides have that for each node. This is GATv2's rule.
    GAT's is the same with one channel and a `vector` of ones.
    """
    shapes = [list(part.shape) for part in (targets, sources)]
    if vector.dim() != 2 or shapes != [[size, *vector.shape] for size in matrix.shape]:
        raise ValueError(f"{shapes} and {list(vector.shape)} do not fit a matrix of {matrix.shape}")
    kernel = find_kernel("attention", sources)
    if kernel is None or not targets.dtype == vector.dtype == sources.dtype:
        return _reference(targets, sources, vector, matrix, slope)
    parts = (part.contiguous() for part in (targets, sources, vector))
    return _Attention.apply(*parts, matrix, float(slope), kernel)


def _reference(
    targets: Tensor, sources: Tensor, vector: Tensor, matrix: CSR, slope: float
) -> Tensor:
    logits = (F.leaky_relu(targets[matrix.row] + sources[matrix.col], slope) * vector).sum(2)
    return softmax(logits, matrix.row, num_nodes=matrix.num_rows)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        targets: Tensor,
        sources: Tensor,
        vector: Tensor,
        matrix: CSR,
        slope: float,
        kernel: ModuleType,
    ) -> Tensor:
        weights = empty(sources, len(matrix.col), len(vector))
        kernel.forward(matrix.rowptr, matrix.col, targets, sources, vector, slope, weights)
        ctx.arguments = matrix, slope, kernel
        ctx.save_for_backward(targets, sources, vector, weights)
        return weights

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (*inputs, weights), (matrix, slope, kernel) = ctx.saved_tensors, ctx.arguments
        if torch.is_grad_enabled():  # for a second derivative
            # Views, so that a tensor that plays two parts gets the gradient of each once.
            inputs = [
                x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in inputs
            ]
            again = _reference(*inputs, matrix=matrix, slope=slope)  # type: ignore[misc]
            return *torch.autograd.grad(again, inputs, grad, create_graph=True), None, None, None
        targets, sources, vector = inputs
        of_logits, of_targets, of_sources = map(empty_like, (weights, targets, sources))
        kernel.softmax_backward(matrix.rowptr, weights, grad.contiguous(), of_logits)
        kernel.sum_slopes(matrix.rowptr, matrix.col, of_logits, targets, sources, slope, of_targets)
        back = matrix.with_weight(of_logits).T
        kernel.sum_slopes(back.rowptr, back.col, back.weight, sources, targets, slope, of_sources)
        of_vector = None
        if ctx.needs_input_grad[2]:  # leaky_relu(z) is z times its slope, so those sums serve.
            of_vector = (of_targets * targets).sum(0) + (of_sources * sources).sum(0)
        return of_targets.mul_(vector), of_sources.mul_(vector), of_vector, None, None, None
