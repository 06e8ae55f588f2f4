"""Large CPU tensors in huge pages. In torch's own memory, page faults cost more than the work."""

import math

import numpy as np
import torch
from torch import Tensor

_LARGE = 1 << 20  # values; from this size on, NumPy asks for huge pages
_LINE = 16  # values in a cache line


def empty(like: Tensor, *shape: int) -> Tensor:
    """`like.new_empty(shape)`."""
    if math.prod(shape) < _LARGE or not like.is_cpu or like.dtype != torch.float32:
        return like.new_empty(*shape)
    return _shaped(np.empty(math.prod(shape) + _LINE, np.float32), shape)


def empty_like(x: Tensor) -> Tensor:
    return empty(x, *x.shape) if x.dim() else x.new_empty(())


def zeros(device: torch.device, *shape: int) -> Tensor:
    """Float32 zeros. On the CPU, pages that are never written take no memory."""
    if device.type != "cpu":
        return torch.zeros(shape, device=device)
    return _shaped(np.zeros(math.prod(shape) + _LINE, np.float32), shape)


def _shaped(room: np.ndarray, shape: tuple[int, ...]) -> Tensor:
    start = -room.ctypes.data // room.itemsize % _LINE
    return torch.from_numpy(room[start : start - _LINE].reshape(shape))
