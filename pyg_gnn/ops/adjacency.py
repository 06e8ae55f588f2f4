"""From a list of edges to the matrix that a layer reduces over."""

from typing import Literal

import torch
from torch import Tensor

from pyg_gnn.ops.backend import Backend, find_kernel
from pyg_gnn.ops.csr import CSR

Norm = Literal["mean", "symmetric"] | None


def adjacency(
    edge_index: Tensor,
    shape: tuple[int, int],
    *,
    loops: bool,
    norm: Norm = None,
    edge_weight: Tensor | None = None,
) -> CSR:
    """The [targets, sources] matrix of the edges. D is its diagonal of row sums.

    Args:
        loops: Give each target one loop, in place of those that it has. Without a `norm`, the old
            ones may stay beside it.
        norm: "mean" is D^-1 A, and "symmetric" D^-1/2 A D^-1/2. None has no weights.
    """
    targets, sources = shape
    if (loops and targets > sources) or (norm == "symmetric" and targets != sources):
        raise ValueError(f"the graph has {targets} targets and {sources} sources; expected as many")
    among: tuple[Backend, ...] = ("cpu",) if edge_weight is None else ()
    kernel = find_kernel("adjacency", edge_index, among, torch.int64)
    if kernel is None:
        return _reference(edge_index, shape, loops, norm, edge_weight)
    rowptr, col, weight = kernel.adjacency(edge_index, shape, loops, norm)
    return CSR(rowptr, col, weight, sources, check=False)


def _reference(
    edge_index: Tensor, shape: tuple[int, int], loops: bool, norm: Norm, weight: Tensor | None
) -> CSR:
    edges, device = edge_index, edge_index.device
    if loops:
        edges = torch.cat([edges, torch.arange(shape[0], device=device).expand(2, -1)], dim=1)
    source, target = edges
    if norm is None:
        return CSR.from_pairs(target, source, None, shape)
    given = torch.ones(edge_index.shape[1], device=device) if weight is None else weight.float()
    if loops:  # The old loops get weight zero: removing them would make shapes depend on values.
        is_loop, own = edge_index[0] == edge_index[1], torch.ones(shape[0], device=device)
        if weight is not None:
            own[edge_index[1, is_loop]] = given[is_loop]
        given = torch.cat([given.masked_fill(is_loop, 0.0), own])
    degree = given.new_zeros(shape[0]).index_add(0, target, given)
    if norm == "mean":
        return CSR.from_pairs(target, source, given / degree[target], shape)
    scale = degree.rsqrt().nan_to_num(nan=torch.nan, posinf=0.0)
    return CSR.from_pairs(target, source, scale[source] * given * scale[target], shape)
