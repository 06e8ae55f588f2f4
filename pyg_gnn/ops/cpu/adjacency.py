import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.group_rows import sort_by_row
from pyg_gnn.ops.cpu.launch import serial


def adjacency(
    edge_index: Tensor, shape: tuple[int, int], loops: bool, norm: str | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    edges = np.ascontiguousarray(edge_index.numpy())
    rowptr, col, _ = sort_by_row(edges[1], edges[0], shape, loops=loops)
    if norm is None:
        return torch.from_numpy(rowptr), torch.from_numpy(col), None
    weight = np.empty(len(col), np.float32)
    _weigh(rowptr, col, norm == "symmetric", np.empty(shape[0], np.float32), weight)
    return torch.from_numpy(rowptr), torch.from_numpy(col), torch.from_numpy(weight)


@serial
def _weigh(
    rowptr: np.ndarray, col: np.ndarray, symmetric: bool, scale: np.ndarray, weight: np.ndarray
) -> None:
    for i in range(len(scale)):
        degree = np.float32(rowptr[i + 1] - rowptr[i])
        scale[i] = np.float32(1) / (np.sqrt(degree) if symmetric else degree) if degree else 0
    for i in range(len(scale)):
        for e in range(np.uint64(rowptr[i]), np.uint64(rowptr[i + 1])):
            weight[e] = scale[i] * scale[np.uint64(col[e])] if symmetric else scale[i]
