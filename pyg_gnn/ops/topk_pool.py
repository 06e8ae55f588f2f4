"""Top-k pooling that compacts the nodes and edges."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel
from pyg_gnn.ops.checks import check_indices


def topk_pool(
    x: Tensor, direction: Tensor, edge_index: Tensor, graph: Tensor, ratio: float
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Keep `top_nodes` by `tanh(x @ direction)`.

    Returns:
        gated: [kept, channels] their rows of `x`, times their scores.
        score, nodes: [kept]
        edge_index: [2, surviving] the edges between them, renumbered.
        edges: [surviving] which those are.
    """
    if direction.shape != x.shape[1:] or graph.shape != x.shape[:1] or edge_index.shape[0] != 2:
        raise ValueError(
            f"expected x [nodes, {len(direction)}], edge_index [2, edges] and batch [nodes], got "
            f"{list(x.shape)}, {list(edge_index.shape)} and {list(graph.shape)}"
        )
    check_ratio(ratio)
    kernel = find_kernel("topk_pool", x, among=("cpu",))
    if kernel is None or direction.dtype != x.dtype:
        return _reference(x, direction, edge_index, graph, ratio)
    gated, score, nodes, place = _TopKPool.apply(
        x.contiguous(), direction.contiguous(), graph.long(), float(ratio), kernel
    )
    return gated, score, nodes, *kernel.surviving_edges(edge_index.long(), place)


def top_nodes(score: Tensor, graph: Tensor, ratio: float) -> Tensor:
    """The indices of each graph's best nodes: graph by graph, best first, ties by index."""
    order = score.argsort(descending=True, stable=True)
    graph, by_graph = graph[order].sort(stable=True)
    size = graph.bincount()
    rank = torch.arange(len(graph), device=graph.device) - (size.cumsum(0) - size)[graph]
    return order[by_graph[rank < quota(size, ratio)[graph]]]


def quota(size: Tensor, ratio: float) -> Tensor:
    """How many nodes each graph keeps. As in PyG, a `ratio` of one or more is that number."""
    # Always float32: 0.8 * n rounds to the wrong side of a whole number in other precisions.
    return (size.float() * ratio).ceil() if ratio < 1 else torch.full_like(size, int(ratio))


def check_ratio(ratio: float) -> None:
    if not ratio > 0:
        raise ValueError(f"ratio is {ratio}; expected a share above 0, or a number of nodes")


def _reference(
    x: Tensor, direction: Tensor, edge_index: Tensor, graph: Tensor, ratio: float
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    check_indices("edge_index", edge_index, len(x))  # indexing would count -1 from the end
    score = (x * direction).sum(1).tanh()
    nodes = top_nodes(score, graph, ratio)
    ranks = torch.arange(len(nodes), device=nodes.device)
    ends = nodes.new_full(score.shape, -1).index_copy(0, nodes, ranks)[edge_index]
    edges = (ends >= 0).all(0).nonzero()[:, 0]
    return x[nodes] * score[nodes, None], score[nodes], nodes, ends[:, edges], edges


class _TopKPool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, direction: Tensor, graph: Tensor, ratio: float, kernel: ModuleType
    ) -> tuple[Tensor, ...]:
        gated, score, nodes, place = kernel.forward(x, direction, graph, ratio)
        ctx.kernel = kernel
        ctx.save_for_backward(x, direction, score, place, nodes)
        ctx.mark_non_differentiable(nodes, place)
        return gated, score, nodes, place

    @staticmethod
    def backward(ctx: Any, grad: Tensor, grad_score: Tensor, *_: Tensor) -> tuple[Any, ...]:
        x, direction, score, place, nodes = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a second derivative
            kept, of_gate = x[nodes], 1 - score * score
            of_logit = ((grad * kept).sum(1) + grad_score) * of_gate
            of_kept = grad * score[:, None] + of_logit[:, None] * direction
            return (
                torch.zeros_like(x).index_add(0, nodes, of_kept),
                of_logit @ kept,
                None,
                None,
                None,
            )
        grads = ctx.kernel.backward(
            x, direction, score, place, grad.contiguous(), grad_score.contiguous()
        )
        return *grads, None, None, None
