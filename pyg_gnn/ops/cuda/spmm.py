from functools import partial

import triton
import triton.language as tl

from pyg_gnn.ops.cuda.launch import gather_rows, launch_rows, row_tile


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
