"""PyG's global maximum. It is a function, which `accelerate` cannot swap, so users import it."""

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from pyg_gnn.fused.base import is_plain
from pyg_gnn.ops import CSR, relu_max
from pyg_gnn.ops.backend import is_traced


def global_max_pool(x: Tensor, batch: Tensor | None, size: int | None = None) -> Tensor:
    """Each graph's maximum. Of equal values, the lowest node takes the whole gradient."""
    if batch is None or torch.jit.is_scripting() or not _can_fuse(x, batch):
        return pyg.global_max_pool(x, batch, size)
    return _maxima(x, batch, size)


@torch.jit.unused
def _can_fuse(x: Tensor, batch: Tensor) -> bool:
    usual = not is_traced() and is_plain(x) and type(batch) is Tensor
    return usual and batch.dtype == torch.int64 and batch.shape == x.shape[:1] and len(x) > 0


@torch.jit.unused
def _maxima(x: Tensor, batch: Tensor, size: int | None) -> Tensor:
    shape = int(batch.max()) + 1 if size is None else size, len(x)
    members = CSR.from_pairs(batch, torch.arange(len(x), device=x.device), None, shape)
    return relu_max(members, x, relu=False)
