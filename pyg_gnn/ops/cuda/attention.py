from functools import partial

import torch
import triton
import triton.language as tl
from torch_geometric.utils import softmax

from pyg_gnn.ops.cuda.launch import gather_rows, launch_entries, launch_rows, row_tile


@triton.jit(do_not_specialize=["count"])
def _logits(
    row, col, targets, sources, vector, slope, out, count, channels,
    ENTRIES: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    entry = tl.program_id(0).to(tl.int64) * ENTRIES + tl.arange(0, ENTRIES)
    present = entry < count
    i, j = tl.load(row + entry, present, 0), tl.load(col + entry, present, 0)
    total, done = tl.zeros([ENTRIES], tl.float32), 0
    while done < channels:
        channel = done + tl.arange(0, CHANNELS)[None, :]
        inside = present[:, None] & (channel < channels)
        z = tl.load(targets + i[:, None] * channels + channel, inside, 0.0)
        z += tl.load(sources + j[:, None] * channels + channel, inside, 0.0)
        factors = tl.load(vector + channel, channel < channels, 0.0)
        total += tl.sum(tl.where(z > 0, z, z * slope) * factors, 1)
        done += CHANNELS
    tl.store(out + entry, total, present)


@triton.jit(do_not_specialize=["num_rows"])
def _sum_slopes(
    rowptr, col, grad, own, other, slope, out, num_rows, channels,
    ROWS: tl.constexpr, EDGES: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    _, start, end, channel, place, inside = row_tile(rowptr, num_rows, channels, ROWS, CHANNELS)
    mine, total = tl.load(own + place, inside, 0.0), tl.zeros([ROWS, CHANNELS], tl.float32)
    longest, done = tl.max(end - start), 0
    while done < longest:
        entry = start[:, None] + done + tl.arange(0, EDGES)[None, :]
        present = entry < end[:, None]
        z = gather_rows(other, tl.load(col + entry, present, 0), present, channel, channels, 0.0)
        share = tl.load(grad + entry, present, 0.0)[:, :, None]
        total += tl.sum(tl.where(z + mine[:, None, :] > 0, share, share * slope), 1)
        done += EDGES
    tl.store(out + place, total, inside)


def forward(rowptr, col, targets, sources, vector, slope, out):
    row = _rows(rowptr, out)
    launch_entries(_logits, row, col, targets, sources, vector, slope, out)
    out.copy_(softmax(out, row, num_nodes=len(targets)))


def softmax_backward(rowptr, weights, grad, out):
    row = _rows(rowptr, out)
    mean = weights.new_zeros(len(rowptr)).index_add_(0, row, weights * grad)
    torch.mul(weights, grad - mean[row], out=out)


def _rows(rowptr, entries):
    return torch.repeat_interleave(rowptr.diff(), output_size=len(entries))


sum_slopes = partial(launch_rows, _sum_slopes)
