"""Top-k pooling and the readout after it, with a mask in place of compaction."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pyg_gnn.ops.backend import find_kernel
from pyg_gnn.ops.relu_max import first_max


def topk_readout(
    x: Tensor, direction: Tensor, ptr: Tensor, active: Tensor, ratio: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Keep the best-scoring `ratio` of each graph's `active` nodes; the lowest index wins a tie.

    A node's score is `tanh(x @ direction)`, and graph `g` is the nodes `ptr[g]:ptr[g + 1]`.

    Returns:
        gated: [nodes, channels] `x` times its score where kept, zero elsewhere.
        kept: [nodes] bool.
        readout: [graphs, 2 * channels] the maximum and the mean of each graph's kept rows.
    """
    if x.dim() != 2 or direction.shape != x.shape[1:] or active.shape != x.shape[:1]:
        raise ValueError(
            f"expected x [nodes, channels], direction [channels] and active [nodes], got "
            f"{list(x.shape)}, {list(direction.shape)} and {list(active.shape)}"
        )
    if ptr.is_cpu:  # on a GPU this would be a sync
        bounds = ptr.numpy()
        if bounds[0] != 0 or bounds[-1] != x.shape[0] or (bounds[1:] < bounds[:-1]).any():
            raise ValueError(f"ptr must rise from 0 to the number of nodes, {x.shape[0]}")
    kernel = find_kernel("topk_readout", x)
    if kernel is None:
        return _reference(x, direction, ptr, active, ratio)
    return _TopKReadout.apply(x, direction, ptr, active, float(ratio), kernel)


def top_nodes(score: Tensor, graph: Tensor, ratio: float) -> Tensor:
    """The indices of each graph's best nodes: graph by graph, best first, ties by index.

    As in PyG, a `ratio` of one or more is a number of nodes.
    """
    order = score.argsort(descending=True, stable=True)
    graph, by_graph = graph[order].sort(stable=True)
    size = graph.bincount()
    # Always float32: 0.8 * n rounds to the wrong side of a whole number in other precisions.
    quota = (size.float() * ratio).ceil() if ratio < 1 else torch.full_like(size, int(ratio))
    rank = torch.arange(len(graph), device=graph.device) - (size.cumsum(0) - size)[graph]
    return order[by_graph[rank < quota[graph]]]


def _reference(
    x: Tensor, direction: Tensor, ptr: Tensor, active: Tensor, ratio: float
) -> tuple[Tensor, Tensor, Tensor]:
    graph, num_graphs = torch.repeat_interleave(ptr.diff()), len(ptr) - 1
    score = (x * direction).sum(1).tanh()
    candidates = active.nonzero()[:, 0]
    chosen = candidates[top_nodes(score[candidates], graph[candidates], ratio)]
    kept = torch.zeros_like(active).index_fill(0, chosen, True)
    gated = x * (score * kept)[:, None]
    largest = first_max(gated, graph[chosen], chosen, num_graphs)
    count = graph[chosen].bincount(minlength=num_graphs).clamp(min=1)
    mean = torch.zeros_like(largest).index_add(0, graph, gated) / count[:, None]
    return gated, kept, torch.cat([largest, mean], dim=1)


class _TopKReadout(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        direction: Tensor,
        ptr: Tensor,
        active: Tensor,
        ratio: float,
        kernel: ModuleType,
    ) -> tuple[Tensor, Tensor, Tensor]:
        x, direction, active = x.contiguous(), direction.contiguous(), active.contiguous()
        (num_nodes, channels), num_graphs = x.shape, ptr.shape[0] - 1
        score, kept, gated = x.new_empty(num_nodes), torch.empty_like(active), torch.empty_like(x)
        readout = x.new_empty(num_graphs, 2 * channels)
        winner = x.new_empty(num_graphs, channels, dtype=torch.int32)
        kernel.forward(ptr, active, ratio, x, direction, score, kept, gated, readout, winner)
        ctx.kernel = kernel
        ctx.save_for_backward(ptr, kept, x, direction, score, winner)
        ctx.mark_non_differentiable(kept)
        return gated, kept, readout

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, grad_gated: Tensor, _: Tensor, grad_readout: Tensor
    ) -> tuple[Tensor | None, ...]:
        ptr, kept, x, direction, score, winner = ctx.saved_tensors
        grad_x, grad_logit = torch.empty_like(x), torch.empty_like(score)
        grads = grad_gated.contiguous(), grad_readout.contiguous(), grad_x, grad_logit
        ctx.kernel.backward(ptr, kept, x, direction, score, winner, *grads)
        return grad_x, grad_logit @ x, None, None, None, None
