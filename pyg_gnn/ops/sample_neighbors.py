"""Uniform neighbour samples without replacement, at a cost that no hub or large graph raises."""

from typing import TypeVar

import torch
from torch import Tensor

from pyg_gnn.ops.backend import Backend, find_kernel
from pyg_gnn.ops.checks import check_indices
from pyg_gnn.ops.csr import CSR

Bits = TypeVar("Bits", int, Tensor)

MAX_FANOUT = 1024  # Floyd's algorithm compares each pick with the earlier ones
STRIDE = 0x61C88647  # between the counters of a node's picks


def sample_neighbors(
    adjacency: CSR, nodes: Tensor, fanout: int | None, seed: Tensor, *, padded: bool = False
) -> CSR:
    """Row `i` holds `nodes[i]`, then `fanout` of its neighbours, or all if it has no more.

    A node's sample is a function of the node and of `seed` (one int64 in 0 to 2^32). So devices
    agree, and it does not matter which other nodes are in the batch.

    With `padded`, short rows are filled up with their own node: shapes are fixed, and nothing is
    read back from the device.
    """
    if fanout is not None and not 0 < fanout <= MAX_FANOUT:
        raise ValueError(f"fanout is {fanout}; expected 1 to {MAX_FANOUT}, or None for all")
    if nodes.dim() != 1:
        raise ValueError(f"nodes must be a vector, got {list(nodes.shape)}")
    nodes = nodes.long().contiguous()
    if padded and fanout is not None:
        check_indices("nodes", nodes, adjacency.num_rows)
        rowptr = torch.arange(len(nodes) + 1, device=nodes.device) * (1 + fanout)
        col = nodes.new_empty(len(nodes) * (1 + fanout))
    else:
        ends = (adjacency.rowptr[1:], adjacency.rowptr[:-1])
        degree = ends[0].index_select(0, nodes) - ends[1].index_select(0, nodes)  # checks bounds
        rowptr = nodes.new_zeros(len(nodes) + 1)
        torch.cumsum(degree.clamp(0, fanout) + 1, 0, out=rowptr[1:])
        col = nodes.new_empty(int(rowptr[-1]))
    among: tuple[Backend, ...] = ("cpu",) if fanout is None else ("cpu", "cuda")
    kernel = find_kernel("sample_neighbors", nodes, among, torch.int64)
    fill = _reference if kernel is None else kernel.fill
    fill(adjacency.rowptr, adjacency.col, nodes, seed.view(1), fanout or 0, rowptr, col)
    # A row names its own node too, which in a matrix that is not square may be no column.
    tall = adjacency.num_rows > adjacency.num_cols
    return CSR(rowptr, col, None, adjacency.num_cols, check=tall)


def renumber(nodes: Tensor, col: Tensor) -> tuple[Tensor, Tensor]:
    """`nodes` followed by the other values of `col`, once each; and where `col` stands in that."""
    if kernel := find_kernel("sample_neighbors", nodes, among=("cpu",), dtype=torch.int64):
        check_indices("nodes", nodes, 2**31)  # its hash table holds them in 31 bits
        check_indices("col", col, 2**31)
        return kernel.renumber(nodes.contiguous(), col.long())
    every = torch.cat([nodes, col])
    place = torch.arange(len(every), device=every.device)
    values, which = every.unique(return_inverse=True)
    first = torch.empty_like(values).scatter_reduce(0, which, place, "amin", include_self=False)
    kept = (first[which] == place) | (place < len(nodes))
    return every[kept], (kept.cumsum(0) - 1)[first[which[len(nodes) :]]]


def random_walk(adjacency: CSR, start: Tensor, length: int, seed: Tensor) -> Tensor:
    """[length, walks] the nodes after each step. A node without neighbours stays where it is."""
    visited = [start]
    for step in range(length):
        pairs = sample_neighbors(adjacency, visited[-1], 1, scramble(seed ^ step), padded=True)
        visited.append(pairs.col[1::2])
    return torch.stack(visited[1:])


def scramble(bits: Bits) -> Bits:
    """A bijection of 32-bit numbers that looks random. No product overflows 64 bits."""
    bits = ((bits ^ (bits >> 16)) * 0x21F0AAAD) & 0xFFFFFFFF
    bits = ((bits ^ (bits >> 15)) * 0x735A2D97) & 0xFFFFFFFF
    return bits ^ (bits >> 15)


def _reference(
    rowptr: Tensor,
    col: Tensor,
    nodes: Tensor,
    seed: Tensor,
    fanout: int,
    out_rowptr: Tensor,
    out: Tensor,
) -> None:
    start, degree = rowptr[nodes], rowptr[nodes + 1] - rowptr[nodes]
    row = torch.repeat_interleave(out_rowptr.diff(), output_size=len(out))
    slot = torch.arange(len(out), device=out.device) - out_rowptr[row] - 1
    pick = slot
    if fanout:
        # Floyd: draw below a rising ceiling, and take the ceiling itself if the draw is taken.
        key, picks = scramble(scramble(nodes) ^ seed), nodes.new_full((len(nodes), fanout), -1)
        for i in range(fanout):
            ceiling = degree - fanout + i
            draw = (scramble((key + i * STRIDE) & 0xFFFFFFFF) * (ceiling + 1)) >> 32
            picks[:, i] = torch.where((picks == draw[:, None]).any(1), ceiling, draw)
        pick = torch.where(degree[row] > fanout, picks[row, slot], slot)
    real = (slot >= 0) & (slot < degree[row])
    found = col[(start[row] + pick) * real] if len(col) else nodes[row]
    torch.where(real, found, nodes[row], out=out)
