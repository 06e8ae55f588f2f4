"""Top-k pooling's scores and gated rows, with one large tensor made in each direction."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

_CHUNK_VALUES = 1 << 19  # stays in the CPU's cache


def row_dots(a: Tensor, b: Tensor) -> Tensor:
    """`(a * b).sum(1)`. Unlike a matrix product, it rounds equal rows alike wherever they are."""
    rows = max(1, _CHUNK_VALUES // a.shape[1] if a.is_cpu else len(a))
    pairs = zip(a.split(rows), b.expand_as(a).split(rows), strict=True)
    return torch.cat([(left * right).sum(1) for left, right in pairs])


def gate_rows(x: Tensor, direction: Tensor, score: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
    """`(x * score)[nodes]` and `score[nodes]`, for a detached `score = tanh(x @ direction)`."""
    return _GateRows.apply(x, direction, score, nodes)


class _GateRows(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, direction: Tensor, score: Tensor, nodes: Tensor
    ) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(x, direction, score, nodes)
        kept = score.index_select(0, nodes)
        return x.index_select(0, nodes).mul_(kept[:, None]), kept

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, grad_kept: Tensor) -> tuple[Tensor | None, ...]:
        x, direction, score, nodes = ctx.saved_tensors
        grad_x = torch.zeros_like(x).index_copy_(0, nodes, grad)
        slope = row_dots(grad_x, x).index_add_(0, nodes, grad_kept).mul_(1 - score * score)
        return (
            grad_x.mul_(score[:, None]).addmm_(slope[:, None], direction[None]),
            slope @ x,
            None,
            None,
        )
