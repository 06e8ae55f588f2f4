"""Top-k pooling and the readout after it, with a mask in place of compaction."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pyg_gnn.ops.backend import find_kernel, needs_grad
from pyg_gnn.ops.checks import check_offsets
from pyg_gnn.ops.memory import empty_like
from pyg_gnn.ops.relu_max import first_max
from pyg_gnn.ops.topk_pool import check_ratio, quota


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
    check_ratio(ratio)
    check_offsets("ptr", ptr, x.shape[0])
    ptr, active = ptr.long().contiguous(), active.bool().contiguous()
    kernel = find_kernel("topk_readout", x)
    if kernel is None or direction.dtype != x.dtype:
        return _reference(x, direction, ptr, active, ratio)
    run: Any = _TopKReadout.apply if needs_grad(x, direction) else _forward
    return run(x.contiguous(), direction.contiguous(), ptr, active, float(ratio), kernel)[:3]


def _reference(
    x: Tensor, direction: Tensor, ptr: Tensor, active: Tensor, ratio: float
) -> tuple[Tensor, Tensor, Tensor]:
    """No shape depends on a value, so a CUDA graph can capture this too."""
    node, num_graphs = torch.arange(len(x), device=x.device), len(ptr) - 1
    graph = torch.repeat_interleave(ptr.diff(), output_size=len(x))
    score = (x * direction).sum(1).tanh()
    order = score.argsort(descending=True, stable=True)
    order = order[(2 * graph + ~active)[order].argsort(stable=True)]  # by graph, the active first
    rank = torch.empty_like(node).index_copy(0, order, node) - ptr[graph]
    size = ptr.new_zeros(num_graphs).index_add(0, graph, active.long())
    count = torch.minimum(quota(size, ratio).long(), size)
    kept = rank < count[graph]
    gated = x * (score * kept)[:, None]
    # Dropped nodes go to one more row, which is cut off.
    largest = first_max(gated, graph.where(kept, num_graphs), node, num_graphs + 1)[:-1]
    mean = torch.zeros_like(largest).index_add(0, graph, gated) / count.clamp(min=1)[:, None]
    return gated, kept, torch.cat([largest, mean], dim=1)


def _forward(
    x: Tensor, direction: Tensor, ptr: Tensor, active: Tensor, ratio: float, kernel: ModuleType
) -> tuple[Tensor, ...]:
    """The results, and then each node's score and each maximum's node."""
    (num_nodes, channels), num_graphs = x.shape, ptr.shape[0] - 1
    score, kept, gated = x.new_empty(num_nodes), torch.empty_like(active), empty_like(x)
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
        grad_x = empty_like(grad_gated)
        grads = grad_gated.contiguous(), grad_readout.contiguous(), grad_x
        grad_direction = ctx.kernel.backward(*ctx.saved_tensors, *grads)
        return grad_x, grad_direction, None, None, None, None
