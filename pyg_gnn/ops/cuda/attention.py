import torch
import triton
import triton.language as tl
from torch_geometric.utils import softmax

from pyg_gnn.ops.cuda.launch import (
    entry_tile,
    entry_weights,
    gather_rows,
    launch_entries,
    launch_rows,
    row_tile,
)


@triton.jit(do_not_specialize=["count"])
def _logits(
    row, col, targets, sources, vector, slope, out, count, heads, span,
    ENTRIES: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    present, i, j, place = entry_tile(row, col, count, heads, span, ENTRIES)
    total, done = tl.zeros([ENTRIES], tl.float32), 0
    while done < span:
        channel = done + tl.arange(0, CHANNELS)[None, :]
        inside = present[:, None] & (channel < span)
        z = tl.load(targets + i + channel, inside, 0.0) + tl.load(
            sources + j + channel, inside, 0.0
        )
        factors = tl.load(vector + tl.program_id(1) * span + channel, channel < span, 0.0)
        total += tl.sum(tl.where(z > 0, z, z * slope) * factors, 1)
        done += CHANNELS
    tl.store(out + place, total, present)


@triton.jit(do_not_specialize=["num_rows"])
def _sum_slopes(
    rowptr, col, grad, HEADS: tl.constexpr, own, other, slope, out, num_rows, channels,
    ROWS: tl.constexpr, EDGES: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    _, start, end, channel, place, inside = row_tile(rowptr, num_rows, channels, ROWS, CHANNELS)
    mine, total = tl.load(own + place, inside, 0.0), tl.zeros([ROWS, CHANNELS], tl.float32)
    longest, done = tl.max(end - start), 0
    while done < longest:
        entry = start[:, None] + done + tl.arange(0, EDGES)[None, :]
        present = entry < end[:, None]
        z = gather_rows(other, tl.load(col + entry, present, 0), present, channel, channels, 0.0)
        share = entry_weights(grad, entry, present, channel, channels, HEADS)
        total += tl.sum(tl.where(z + mine[:, None, :] > 0, share, share * slope), 1)
        done += EDGES
    tl.store(out + place, total, inside)


def forward(rowptr, col, targets, sources, vector, slope, out):
    row = _rows(rowptr, out)
    launch_entries(_logits, row, col, targets, sources, vector, slope, out)
    out.copy_(softmax(out, row, num_nodes=len(targets)))


def softmax_backward(rowptr, weights, grad, out):
    row = _rows(rowptr, out)
    mean = weights.new_zeros(len(rowptr), weights.shape[1]).index_add_(0, row, weights * grad)
    torch.mul(weights, grad - mean[row], out=out)


def sum_slopes(rowptr, col, grad, *rest):
    launch_rows(_sum_slopes, rowptr, col, grad, grad.shape[1], *rest)


def _rows(rowptr, entries):
    return torch.repeat_interleave(rowptr.diff(), output_size=len(entries))
