"""Top-k pooling that compacts the nodes and edges. Its reference is PyG's layer."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pyg_gnn.ops.backend import find_kernel


def topk_pool(
    x: Tensor, direction: Tensor, edge_index: Tensor, graph: Tensor, ratio: float
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor] | None:
    """Keep `top_nodes` by `tanh(x @ direction)`. None where there is no kernel.

    Returns:
        gated: [kept, channels] their rows of `x`, times their scores.
        score, nodes: [kept]
        edge_index: [2, surviving] the edges between them, renumbered.
        edges: [surviving] which those are.
    """
    usual = (
        x.dim() == 2
        and graph.dtype == edge_index.dtype == torch.int64
        and x.dtype == direction.dtype
    )
    if not (usual and (kernel := find_kernel("topk_pool", x, among=("cpu",)))):
        return None
    if direction.shape != x.shape[1:] or graph.shape != x.shape[:1] or edge_index.shape[0] != 2:
        raise ValueError(
            f"expected x [nodes, {len(direction)}], edge_index [2, edges] and batch [nodes], got "
            f"{list(x.shape)}, {list(edge_index.shape)} and {list(graph.shape)}"
        )
    gated, score, nodes, place = _TopKPool.apply(x, direction, graph, float(ratio), kernel)
    return gated, score, nodes, *kernel.surviving_edges(edge_index, place)


class _TopKPool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, direction: Tensor, graph: Tensor, ratio: float, kernel: ModuleType
    ) -> tuple[Tensor, ...]:
        x, direction = x.contiguous(), direction.contiguous()
        gated, score, nodes, place = kernel.forward(x, direction, graph, ratio)
        ctx.kernel = kernel
        ctx.save_for_backward(x, direction, score, place)
        ctx.mark_non_differentiable(nodes, place)
        return gated, score, nodes, place

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, grad_score: Tensor, *_: Tensor) -> tuple[Any, ...]:
        grads = ctx.kernel.backward(*ctx.saved_tensors, grad.contiguous(), grad_score.contiguous())
        return *grads, None, None, None
