"""Launches the kernels that reduce over the rows of a CSR matrix."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


def launch_rows(kernel: Any, rowptr: Tensor, col: Tensor, *args: Any) -> None:
    """A program takes ROWS rows and CHANNELS channels, and reads EDGES entries of each at a time.

    The last of `args` is [rows, channels] or [rows, heads, channels].
    """
    shape = args[-1].shape
    num_rows, channels = shape[0], shape[1:].numel()
    if shape.numel() == 0:
        return
    width = min(128, triton.next_power_of_2(channels))
    edges = 2 if col.shape[0] < 4 * num_rows else 16
    rows = min(32, 2048 // (width * edges))
    grid = triton.cdiv(num_rows, rows), triton.cdiv(channels, width)
    with torch.cuda.device_of(rowptr):
        kernel[grid](rowptr, col, *args, num_rows, channels, ROWS=rows, EDGES=edges, CHANNELS=width)


def launch_entries(kernel: Any, row: Tensor, col: Tensor, left: Tensor, *args: Any) -> None:
    """A program takes ENTRIES entries of one head, and reads CHANNELS of their ends at a time.

    The last of `args` is [entries, heads].
    """
    count, heads = args[-1].shape
    if count:
        span, entries = left.shape[1:].numel() // heads, 64
        width = min(32, triton.next_power_of_2(span))
        with torch.cuda.device_of(col):
            launch = kernel[triton.cdiv(count, entries), heads]
            launch(row, col, left, *args, count, heads, span, ENTRIES=entries, CHANNELS=width)


@triton.jit
def entry_tile(row, col, count, heads, span, ENTRIES: tl.constexpr):
    """Which of this program's entries exist, its head's start in both ends, and its output."""
    entry, head = tl.program_id(0).to(tl.int64) * ENTRIES + tl.arange(0, ENTRIES), tl.program_id(1)
    present = entry < count
    i = (tl.load(row + entry, present, 0) * heads + head) * span
    j = (tl.load(col + entry, present, 0) * heads + head) * span
    return present, i[:, None], j[:, None], entry * heads + head


@triton.jit
def row_tile(rowptr, num_rows, channels, ROWS: tl.constexpr, CHANNELS: tl.constexpr):
    """This program's rows, their entry ranges, its channels, and where its output lies."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    start = tl.load(rowptr + row, row < num_rows, 0)
    end = tl.load(rowptr + row + 1, row < num_rows, 0)
    place = row[:, None] * channels + channel[None, :]
    inside = (row < num_rows)[:, None] & (channel < channels)[None, :]
    return row, start, end, channel, place, inside


@triton.jit
def gather_rows(table, row, present, channel, channels, other):
    """[ROWS, EDGES, CHANNELS] of `table[row]`, and `other` where not `present`."""
    inside = present[:, :, None] & (channel < channels)[None, None, :]
    return tl.load(table + row[:, :, None] * channels + channel[None, None, :], inside, other)


@triton.jit
def entry_weights(weight, entry, present, channel, channels, HEADS: tl.constexpr):
    """[ROWS, EDGES, CHANNELS] the weight of each channel's head, or one for all channels."""
    if HEADS == 1:
        found = tl.load(weight + entry, present, 0.0)[:, :, None]
    else:
        head = tl.minimum(channel // (channels // HEADS), HEADS - 1)[None, None, :]
        found = tl.load(weight + entry[:, :, None] * HEADS + head, present[:, :, None], 0.0)
    return found
