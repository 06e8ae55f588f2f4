"""Rows of a large table. torch makes a call for each, and waits for each to come from memory."""

import torch
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel, needs_grad
from pyg_gnn.ops.checks import check_indices
from pyg_gnn.ops.memory import empty

_MANY_VALUES = 1 << 17  # With fewer in the result, torch is as quick.


def take_rows(x: Tensor, index: Tensor) -> Tensor:
    """`x.index_select(0, index)`."""
    suits = x.dim() == 2 and x.is_contiguous() and index.dim() == 1 and index.dtype == torch.int64
    kernel = find_kernel("take_rows", x, among=("cpu",)) if suits and not needs_grad(x) else None
    if kernel is None or index.shape[0] * x.shape[1] < _MANY_VALUES:
        return x.index_select(0, index)
    check_indices("index", index, x.shape[0])
    kernel.forward(x, index.contiguous(), out := empty(x, index.shape[0], x.shape[1]))
    return out
