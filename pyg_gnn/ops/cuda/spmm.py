from functools import partial

import triton
import triton.language as tl

from pyg_gnn.ops.cuda.launch import (
    entry_tile,
    entry_weights,
    gather_rows,
    launch_entries,
    launch_rows,
    row_tile,
)


@triton.jit(do_not_specialize=["num_rows"])
def _forward(
    rowptr, col, weight, HEADS: tl.constexpr, x, out, num_rows, channels,
    ROWS: tl.constexpr, EDGES: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    _, start, end, channel, place, inside = row_tile(rowptr, num_rows, channels, ROWS, CHANNELS)
    total = tl.zeros([ROWS, CHANNELS], tl.float32)
    longest, done = tl.max(end - start), 0
    while done < longest:
        entry = start[:, None] + done + tl.arange(0, EDGES)[None, :]
        present = entry < end[:, None]
        value = gather_rows(x, tl.load(col + entry, present, 0), present, channel, channels, 0.0)
        if weight is not None:
            value *= entry_weights(weight, entry, present, channel, channels, HEADS)
        total += tl.sum(value, 1)
        done += EDGES
    tl.store(out + place, total, inside)


forward = partial(launch_rows, _forward)


@triton.jit(do_not_specialize=["count"])
def _entry_products(
    row, col, left, right, out, count, heads, span, ENTRIES: tl.constexpr, CHANNELS: tl.constexpr
):
    present, i, j, place = entry_tile(row, col, count, heads, span, ENTRIES)
    total, done = tl.zeros([ENTRIES], tl.float32), 0
    while done < span:
        channel = done + tl.arange(0, CHANNELS)[None, :]
        inside = present[:, None] & (channel < span)
        first = tl.load(left + i + channel, inside, 0.0)
        total += tl.sum(first * tl.load(right + j + channel, inside, 0.0), 1)
        done += CHANNELS
    tl.store(out + place, total, present)


entry_products = partial(launch_entries, _entry_products)
