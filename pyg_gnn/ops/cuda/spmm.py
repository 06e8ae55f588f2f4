from functools import partial

import triton
import triton.language as tl

from pyg_gnn.ops.cuda.launch import gather_rows, launch_entries, launch_rows, row_tile


@triton.jit(do_not_specialize=["num_rows"])
def _forward(
    rowptr, col, weight, x, out, num_rows, channels,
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
            value *= tl.load(weight + entry, present, 0.0)[:, :, None]
        total += tl.sum(value, 1)
        done += EDGES
    tl.store(out + place, total, inside)


forward = partial(launch_rows, _forward)


@triton.jit(do_not_specialize=["count"])
def _entry_products(
    row, col, left, right, out, count, channels, ENTRIES: tl.constexpr, CHANNELS: tl.constexpr
):
    entry = tl.program_id(0).to(tl.int64) * ENTRIES + tl.arange(0, ENTRIES)
    present = entry < count
    i, j = tl.load(row + entry, present, 0), tl.load(col + entry, present, 0)
    total, done = tl.zeros([ENTRIES], tl.float32), 0
    while done < channels:
        channel = done + tl.arange(0, CHANNELS)[None, :]
        inside = present[:, None] & (channel < channels)
        first = tl.load(left + i[:, None] * channels + channel, inside, 0.0)
        total += tl.sum(first * tl.load(right + j[:, None] * channels + channel, inside, 0.0), 1)
        done += CHANNELS
    tl.store(out + entry, total, present)


entry_products = partial(launch_entries, _entry_products)
