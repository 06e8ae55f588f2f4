"""Top-k pooling and the readout after it, with a mask in place of compaction."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pyg_gnn.ops.backend import find_kernel, needs_grad
from pyg_gnn.ops.memory import empty
from pyg_gnn.ops.relu_max import first_max
from pyg_gnn.ops.topk_pool import top_nodes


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
    kernel = find_kernel("topk_readout", x)
    if kernel is None:
        return _reference(x, direction, ptr, active, ratio)
    run: Any = _TopKReadout.apply if needs_grad(x, direction) else _forward
    return run(
        x.contiguous(), direction.contiguous(), ptr, active.contiguous(), float(ratio), kernel
    )[:3]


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


def _forward(
    x: Tensor, direction: Tensor, ptr: Tensor, active: Tensor, ratio: float, kernel: ModuleType
) -> tuple[Tensor, ...]:
    """The results, and then each node's score and each maximum's node."""
    (num_nodes, channels), num_graphs = x.shape, ptr.shape[0] - 1
    score, kept, gated = x.new_empty(num_nodes), torch.empty_like(active), empty(x, *x.shape)
    readout = x.new_empty(num_graphs, 2 * channels)
    winner = x.new_empty(num_graphs, channels, dtype=torch.int32)
    kernel.forward(ptr, active, ratio, x, direction, score, kept, gated, readout, winner)
    return gated, kept, readout, score, winner


class _TopKReadout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, direction: Tensor, ptr: Tensor, *rest: Any) -> Any:
        gated, kept, readout, score, winner = _forward(x, direction, ptr, *rest)
        ctx.kernel = rest[-1]
        ctx.save_for_backward(ptr, kept, x, direction, score, winner)
        ctx.mark_non_differentiable(kept)
        return gated, kept, readout

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, grad_gated: Tensor, _: Tensor, grad_readout: Tensor
    ) -> tuple[Tensor | None, ...]:
        grad_x = empty(grad_gated, *grad_gated.shape)
        grads = grad_gated.contiguous(), grad_readout.contiguous(), grad_x
        grad_direction = ctx.kernel.backward(*ctx.saved_tensors, *grads)
        return grad_x, grad_direction, None, None, None, None
