"""Some ranges of a flat array, joined: the rows of a matrix, or the graphs of a batch."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel


def spans(ptr: Tensor, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Join the ranges `ptr[i]:ptr[i + 1]` for `i` in `index`. This reads a size from the device.

    Returns:
        offsets: [len(index) + 1] where each range lies in the result.
        owner: [total] the range of each element.
        source: [total] the elements.
    """
    if kernel := find_kernel("spans", index, ("cpu",), torch.int64):
        return kernel.spans(ptr, index)
    start = ptr[:-1].index_select(0, index)
    size = ptr[1:].index_select(0, index) - start
    offsets, owner = F.pad(size.cumsum(0), (1, 0)), torch.repeat_interleave(size)
    shift = (start - offsets[:-1]).index_select(0, owner)
    return offsets, owner, shift.add_(torch.arange(len(owner), device=ptr.device))


def join_ranges(start: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In NumPy, the ranges `start[i]:start[i] + size[i]` joined, and where each lies in that."""
    ptr = np.concatenate([[0], np.cumsum(size, dtype=np.int64)])
    return np.arange(ptr[-1]) + np.repeat(start - ptr[:-1], size), ptr
