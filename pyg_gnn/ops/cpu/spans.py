import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.launch import serial


def spans(ptr: Tensor, index: Tensor) -> tuple[Tensor, ...]:
    return tuple(map(torch.from_numpy, _spans(ptr.numpy(), index.contiguous().numpy())))


@serial
def _spans(ptr: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets = np.empty(len(index) + 1, np.int64)
    offsets[0] = 0
    for k, i in enumerate(index):
        if not 0 <= i < len(ptr) - 1:
            raise IndexError("index out of range")
        offsets[k + 1] = offsets[k] + ptr[i + 1] - ptr[i]
    owner, source = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.int64)
    for k, i in enumerate(index):
        for place in range(offsets[k], offsets[k + 1]):
            owner[np.uint64(place)], source[np.uint64(place)] = k, ptr[i] + place - offsets[k]
    return offsets, owner, source
