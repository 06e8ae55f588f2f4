"""Checks of the indices that callers give. Kernels trust them, and would read foreign memory.

On a GPU, a check waits for nothing: like torch's own, it stops the device if it fails.
"""

from typing import Any

import torch
from torch import Tensor

from pyg_gnn.ops.backend import is_traced


def check_indices(name: str, index: Tensor, size: int) -> None:
    """Every value of `index` is from 0 to `size - 1`."""
    if index.is_floating_point() or index.dtype == torch.bool:
        raise ValueError(f"{name} must be integers, got {index.dtype}")
    if not index.numel() or is_capturing(index):
        return
    if not _can_be_read(index):
        torch._assert_async(((index >= 0) & (index < size)).all(), f"{name} is out of range")
        return
    values = index.numpy()
    low, high = values.min(), values.max()
    if low < 0 or high >= size:
        raise IndexError(f"{name} runs from {low} to {high}; expected 0 to {size - 1}")


def check_offsets(name: str, ptr: Tensor, total: int) -> None:
    """`ptr` rises from 0 to `total`."""
    if ptr.dim() != 1 or not ptr.numel() or ptr.is_floating_point():
        raise ValueError(f"{name} must be a vector of integers, got {ptr.dtype} {list(ptr.shape)}")
    if is_capturing(ptr):
        return
    offsets: Any = ptr.numpy() if _can_be_read(ptr) else ptr
    rises = (offsets[0] == 0) & (offsets[-1] == total) & (offsets[1:] >= offsets[:-1]).all()
    if isinstance(rises, Tensor):
        torch._assert_async(rises, f"{name} is out of range")
    elif not rises:
        raise ValueError(f"{name} must rise from 0 to {total}, got {ptr}")


def check_edges_within_graphs(edge_index: Tensor, edge_ptr: Tensor, node_ptr: Tensor) -> None:
    """Each graph's edges, which count its nodes from 0, name only nodes that it has.

    In a batch, any other number would name a node of the next graph without an error.
    """
    sizes = node_ptr.diff().repeat_interleave(edge_ptr.diff()).to(edge_index.device)
    if (outside := ((edge_index < 0) | (edge_index >= sizes)).any(0)).any():
        edge = int(outside.nonzero()[0])
        raise IndexError(
            f"graph {int((edge_ptr <= edge).sum()) - 1} has the edge "
            f"{edge_index[:, edge].tolist()}, but only {int(sizes[edge])} nodes"
        )


def is_capturing(tensor: Tensor) -> bool:
    """Whether a CUDA graph is being recorded. Its warm-up steps have been checked."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def _can_be_read(tensor: Tensor) -> bool:
    return tensor.is_cpu and not is_traced()
