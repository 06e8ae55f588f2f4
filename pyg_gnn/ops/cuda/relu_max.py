from functools import partial

import triton
import triton.language as tl

from pyg_gnn.ops.cuda.launch import gather_rows, launch_rows, row_tile


@triton.jit(do_not_specialize=["num_rows"])
def _forward(
    rowptr, col, weight, active, x, floor, winner, out, num_rows, channels,
    ROWS: tl.constexpr, EDGES: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    _, start, end, channel, place, inside = row_tile(rowptr, num_rows, channels, ROWS, CHANNELS)
    best = tl.zeros([ROWS, CHANNELS], tl.float32) + floor
    holder = tl.full([ROWS, CHANNELS], -1, tl.int32)
    poison = tl.zeros([ROWS, CHANNELS], tl.float32)  # tl.max drops NaN; this carries it
    longest, done = tl.max(end - start), 0
    while done < longest:
        entry = start[:, None] + done + tl.arange(0, EDGES)[None, :]
        present = entry < end[:, None]
        source = tl.load(col + entry, present, 0)
        present &= tl.load(active + source, present, 0) != 0
        value = gather_rows(x, source, present, channel, channels, floor)
        if weight is not None:  # The winner is then an entry.
            value, source = value * tl.load(weight + entry, present, 1.0)[:, :, None], entry
        poison += tl.sum(tl.where(value != value, value, 0.0), 1)
        top = tl.max(value, 1)
        first = tl.min(
            tl.where(value == top[:, None, :], source.to(tl.int32)[:, :, None], 2**31 - 1), 1
        )
        wins = (top > best) | ((top == best) & (first < holder))
        best = tl.where(wins, top, best)
        holder = tl.where(wins, first, holder)
        done += EDGES
    tl.store(out + place, tl.where((end > start)[:, None], best, 0.0) + poison, inside)
    if winner is not None:
        tl.store(winner + place, holder + 1, inside)


@triton.jit(do_not_specialize=["num_rows"])
def _backward(
    rowptr, col, winner, grad, grad_x, num_rows, channels,
    ROWS: tl.constexpr, EDGES: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    row, start, end, channel, place, inside = row_tile(rowptr, num_rows, channels, ROWS, CHANNELS)
    total = tl.zeros([ROWS, CHANNELS], tl.float32)
    longest, done = tl.max(end - start), 0
    while done < longest:
        entry = start[:, None] + done + tl.arange(0, EDGES)[None, :]
        present = entry < end[:, None]
        target = tl.load(col + entry, present, 0)
        previous = tl.load(col + entry - 1, present & (entry > start[:, None]), -1)
        present &= target != previous  # a repeated edge won only once
        won = gather_rows(winner, target, present, channel, channels, 0) == row[:, None, None] + 1
        share = gather_rows(grad, target, present, channel, channels, 0.0)
        total += tl.sum(tl.where(won, share, 0.0), 1)
        done += EDGES
    tl.store(grad_x + place, total, inside)


forward = partial(launch_rows, _forward)
backward = partial(launch_rows, _backward)
