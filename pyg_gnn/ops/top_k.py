"""The largest values of each row. Unlike `torch.topk`, it breaks ties alike on every device."""

import torch
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel

_MOST_FOR_KERNEL = 256  # It keeps a sorted list, which suits short ones.


def top_k(scores: Tensor, k: int) -> Tensor:
    """[rows, k] the columns of the largest float32 `scores`, the best and then the lowest first."""
    if scores.dim() != 2 or scores.dtype != torch.float32 or not 0 < k <= scores.shape[1]:
        raise ValueError(f"expected float32 rows of {k} or more, got {list(scores.shape)}")
    scores = scores.detach().contiguous()
    if k <= _MOST_FOR_KERNEL and (kernel := find_kernel("top_k", scores, among=("cpu",))):
        kernel.forward(scores, best := torch.empty(len(scores), k, dtype=torch.int64))
        return best
    bits = (scores + 0).view(torch.int32)  # Adding zero turns -0.0 into 0.0.
    ordered = bits.where(bits >= 0, bits ^ 0x7FFFFFFF).long()  # as the floats are
    return ((ordered << 32) - torch.arange(scores.shape[1], device=scores.device)).topk(k).indices
