import torch
import triton
import triton.language as tl
from torch import Tensor

from pyg_gnn.ops.sample_neighbors import STRIDE


@triton.jit
def _scramble(bits):
    bits = ((bits ^ (bits >> 16)) * 0x21F0AAAD).to(tl.uint32).to(tl.int64)
    bits = ((bits ^ (bits >> 15)) * 0x735A2D97).to(tl.uint32).to(tl.int64)
    return bits ^ (bits >> 15)


@triton.jit(do_not_specialize=["num_rows"])
def _fill(
    rowptr, col, nodes, seed, out_rowptr, drawn, num_rows,
    FANOUT: tl.constexpr, STRIDE: tl.constexpr, ROWS: tl.constexpr, SLOTS: tl.constexpr,
):  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    inside = row < num_rows
    node = tl.load(nodes + row, inside, 0)
    start = tl.load(rowptr + node)
    degree = tl.load(rowptr + node + 1) - start
    slot = tl.arange(0, SLOTS)[None, :].to(tl.int64)
    counter = _scramble(_scramble(node) ^ tl.load(seed))
    picks = tl.full([ROWS, SLOTS], -1, tl.int64)
    for i in range(FANOUT):
        ceiling = degree - FANOUT + i
        draw = (_scramble(counter) * (ceiling + 1)) >> 32
        taken = tl.max((picks == draw[:, None]).to(tl.int32), 1) > 0
        picks = tl.where(slot == i, tl.where(taken, ceiling, draw)[:, None], picks)
        counter = (counter + STRIDE).to(tl.uint32).to(tl.int64)
    picks = tl.where(degree[:, None] > FANOUT, picks, slot)
    begin = tl.load(out_rowptr + row, inside, 0)
    end = tl.load(out_rowptr + row + 1, inside, 0)
    place = begin[:, None] + 1 + slot
    wanted = place < end[:, None]
    real = wanted & (slot < degree[:, None])
    found = tl.load(col + start[:, None] + picks, real, 0)
    tl.store(drawn + begin, node, inside)
    tl.store(drawn + place, tl.where(real, found, node[:, None]), wanted)


def fill(
    rowptr: Tensor,
    col: Tensor,
    nodes: Tensor,
    seed: Tensor,
    fanout: int,
    out_rowptr: Tensor,
    drawn: Tensor,
) -> None:
    if not len(nodes):
        return
    slots = triton.next_power_of_2(fanout)
    rows = max(1, 512 // slots)
    with torch.cuda.device_of(nodes):
        _fill[(triton.cdiv(len(nodes), rows),)](
            rowptr, col, nodes, seed, out_rowptr, drawn, len(nodes),
            FANOUT=fanout, STRIDE=STRIDE, ROWS=rows, SLOTS=slots,
        )  # fmt: skip
