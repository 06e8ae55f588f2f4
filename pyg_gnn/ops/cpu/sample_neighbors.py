import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.launch import as_arrays, inner, parallel, serial
from pyg_gnn.ops.cpu.rows import share_of_rows
from pyg_gnn.ops.cpu.simd import prefetch, zeros
from pyg_gnn.ops.sample_neighbors import STRIDE, scramble

_scramble = inner(scramble)
_AHEAD = 16  # how early a random read is announced


@parallel
def fill(
    rowptr: np.ndarray,
    col: np.ndarray,
    nodes: np.ndarray,
    seed: np.ndarray,
    fanout: int,
    out_rowptr: np.ndarray,
    out: np.ndarray,
    part: int,
    parts: int,
) -> None:
    first, last = share_of_rows(out_rowptr, part, parts)
    # Positions first, -1 for the node itself. Then the reads, whose cache misses can overlap.
    for row in range(first, last):
        node, begin = nodes[row], out_rowptr[row] + 1
        start, degree = rowptr[node], rowptr[node + 1] - rowptr[node]
        prefetch(rowptr, nodes[min(row + _AHEAD, last - 1)], zeros(1))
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
            for earlier in range(begin, begin + i):
                taken |= out[np.uint64(earlier)] == draw
            out[begin + i] = start + ceiling if taken else draw
    for row in range(first, last):
        for e in range(out_rowptr[row], out_rowptr[row + 1]):
            prefetch(col, out[min(e + 4 * _AHEAD, out_rowptr[last] - 1)], zeros(1))
            out[e] = nodes[row] if out[e] < 0 else col[out[e]]


def renumber(nodes: Tensor, col: Tensor) -> tuple[Tensor, Tensor]:
    sources, local = nodes.new_empty(len(nodes) + len(col)), torch.empty_like(col)
    slots = torch.full((1 << (2 * len(sources)).bit_length(),), -1)
    return sources[: _renumber(*as_arrays(nodes, col, slots, sources, local))], local


@serial
def _renumber(
    nodes: np.ndarray, col: np.ndarray, slots: np.ndarray, sources: np.ndarray, local: np.ndarray
) -> int:
    """`slots` is a hash table, at most half full: a node in 32 bits, then its new number."""
    for place, node in enumerate(nodes):
        sources[place], slot = node, _find(slots, node)  # asked for twice, it keeps both rows
        if slots[slot] < 0:
            slots[slot] = node << 32 | place
    count = len(nodes)
    for i, node in enumerate(col):
        prefetch(slots, _home(slots, col[min(i + _AHEAD, len(col) - 1)]), zeros(1))
        slot = _find(slots, node)
        new = slots[slot] < 0  # no branch on this: it is too hard to predict
        entry = node << 32 | count if new else slots[slot]
        slots[slot], sources[count], local[i] = entry, node, entry & 0xFFFFFFFF
        count += new
    return count


@inner
def _home(slots: np.ndarray, node: int) -> int:
    return (node * 0x9E3779B1 & 0xFFFFFFFF) * len(slots) >> 32  # Fibonacci hashing


@inner
def _find(slots: np.ndarray, node: int) -> int:
    slot = _home(slots, node)
    while (slots[slot] >= 0) & (slots[slot] >> 32 != node):
        slot = (slot + 1) & (len(slots) - 1)
    return slot
