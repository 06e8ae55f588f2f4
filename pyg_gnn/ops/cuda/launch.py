"""Launches the kernels that reduce over the rows of a CSR matrix."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


def launch_rows(kernel: Any, rowptr: Tensor, col: Tensor, *args: Any) -> None:
    """A program takes ROWS rows and CHANNELS channels, and reads EDGES entries of each at a time.

    The last of `args` is [rows, channels].
    """
    shape = args[-1].shape
    num_rows, channels = shape
    if shape.numel() == 0:
        return
    width = min(128, triton.next_power_of_2(channels))
    edges = 2 if col.shape[0] < 4 * num_rows else 16
    rows = min(32, 2048 // (width * edges))
    grid = triton.cdiv(num_rows, rows), triton.cdiv(channels, width)
    with torch.cuda.device_of(rowptr):
        kernel[grid](rowptr, col, *args, num_rows, channels, ROWS=rows, EDGES=edges, CHANNELS=width)


def launch_entries(kernel: Any, row: Tensor, col: Tensor, left: Tensor, *args: Any) -> None:
    """A program takes ENTRIES entries, and reads CHANNELS channels of their ends at a time."""
    if count := len(col):
        channels, entries = left.shape[1], 64
        width = min(32, triton.next_power_of_2(channels))
        with torch.cuda.device_of(col):
            launch = kernel[(triton.cdiv(count, entries),)]
            launch(row, col, left, *args, count, channels, ENTRIES=entries, CHANNELS=width)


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
