from functools import partial

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pyg_gnn.ops.cpu.launch import as_arrays, first_row, launch, parallel, serial
from pyg_gnn.ops.sample_neighbors import STRIDE, scramble

_scramble = serial(scramble)


@parallel
def _fill(
    rowptr: np.ndarray,
    col: np.ndarray,
    nodes: np.ndarray,
    seed: np.ndarray,
    fanout: int,
    out_rowptr: np.ndarray,
    out: np.ndarray,
    parts: int,
) -> None:
    for part in prange(parts):
        first, last = first_row(out_rowptr, part, parts), first_row(out_rowptr, part + 1, parts)
        # Positions first, -1 for the node itself. Then the reads, whose cache misses can overlap.
        for row in range(first, last):
            node, begin = nodes[row], out_rowptr[row] + 1
            start, degree = rowptr[node], rowptr[node + 1] - rowptr[node]
            out[begin - 1] = -1
            if degree <= fanout or fanout == 0:
                for i in range(out_rowptr[row + 1] - begin):
                    out[begin + i] = start + i if i < degree else -1
                continue
            key = _scramble(_scramble(node) ^ seed[0])
            for i in range(fanout):
                ceiling = degree - fanout + i
                draw = start + ((_scramble((key + i * STRIDE) & 0xFFFFFFFF) * (ceiling + 1)) >> 32)
                taken = False
                for earlier in out[begin : begin + i]:
                    taken |= earlier == draw
                out[begin + i] = start + ceiling if taken else draw
        for row in range(first, last):
            for e in range(out_rowptr[row], out_rowptr[row + 1]):
                out[e] = nodes[row] if out[e] < 0 else col[out[e]]


fill = partial(launch, _fill)


def renumber(nodes: Tensor, col: Tensor) -> tuple[Tensor, Tensor]:
    sources, local = nodes.new_empty(len(nodes) + len(col)), torch.empty_like(col)
    slots = torch.full((2 << len(sources).bit_length(),), -1, dtype=torch.int32)
    return sources[: _renumber(*as_arrays(nodes, col, slots, sources, local))], local


@serial
def _renumber(
    nodes: np.ndarray, col: np.ndarray, slots: np.ndarray, sources: np.ndarray, local: np.ndarray
) -> int:
    """`slots` is a hash table, at most half full, of positions in `sources`."""
    mask, count = len(slots) - 1, 0
    for i in range(-len(nodes), len(col)):
        node = nodes[i] if i < 0 else col[i]
        slot = _scramble(node) & mask
        while slots[slot] >= 0 and sources[slots[slot]] != node:
            slot = (slot + 1) & mask
        new = slots[slot] < 0
        if new:
            slots[slot] = count
        if new or i < 0:  # a node that is asked for twice keeps both its rows
            sources[count] = node
            count += 1
        if i >= 0:
            local[i] = slots[slot]
    return count
