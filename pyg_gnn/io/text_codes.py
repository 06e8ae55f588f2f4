"""Numbering millions of distinct strings.

Once Arrow's table outgrows the cache, it waits for memory twice for every value. Here a batch of
values first touches what it will need, in short loops whose waits overlap.
"""

import numpy as np
import pyarrow as pa

from pyg_gnn.io.table import raw_text
from pyg_gnn.jit import compiled

_BATCH = 128
_EMPTY = -1  # a full slot holds 31 bits of a hash, then 32 bits of code


def number_texts(texts: list[pa.Array]) -> tuple[pa.LargeStringArray, list[np.ndarray]]:
    """The distinct values of `texts`, which hold no nulls, and each one's positions in those."""
    raw = [raw_text(text) for text in texts]
    # Room for the worst case; only the part that is written takes memory.
    ends = np.zeros(1 + sum(map(len, texts)), np.int64)
    letters = np.empty(1 + sum(int(offsets[-1] - offsets[0]) for offsets, _ in raw), np.uint8)
    slots, count, codes = np.full(1, _EMPTY), 0, []
    for offsets, data in raw:
        if (needed := 3 * (count + len(offsets)) // 2) > len(slots):
            slots = _moved(slots, np.full(1 << needed.bit_length(), _EMPTY))
        codes.append(np.empty(len(offsets) - 1, np.int32))
        count, _ = _number(offsets, data, slots, ends, letters, count, codes[-1])
    kept = pa.py_buffer(ends[: count + 1].copy()), pa.py_buffer(letters[: ends[count]].copy())
    return pa.LargeStringArray.from_buffers(count, *kept), codes


@compiled
def _number(
    offsets: np.ndarray,
    data: np.ndarray,
    slots: np.ndarray,
    ends: np.ndarray,
    letters: np.ndarray,
    count: int,
    codes: np.ndarray,
) -> tuple[int, int]:
    """Returns the new `count`, and a sum that only keeps the compiler from dropping the touches."""
    tags, places, touched = np.empty(_BATCH, np.int64), np.empty(_BATCH, np.int64), 0
    for first in range(0, len(codes), _BATCH):
        size = min(_BATCH, len(codes) - first)
        for i in range(size):
            value = np.uint64(0)
            for at in range(offsets[first + i], offsets[first + i + 1]):
                value = (value + np.uint64(data[at]) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
                value ^= value >> np.uint64(32)
            tags[i] = value >> np.uint64(33)
        for i in range(size):
            places[i] = max(slots[tags[i] * len(slots) >> 31], 0) & 0xFFFFFFFF
        for i in range(size):
            places[i] = ends[places[i]]
        for i in range(size):
            touched += letters[places[i]]
        for i in range(size):
            start, length = offsets[first + i], offsets[first + i + 1] - offsets[first + i]
            slot = tags[i] * len(slots) >> 31
            while slots[slot] != _EMPTY:
                code = slots[slot] & 0xFFFFFFFF
                if slots[slot] >> 32 == tags[i] and ends[code + 1] - ends[code] == length:
                    differences, other = 0, ends[code]
                    for k in range(length):
                        differences |= letters[other + k] ^ data[start + k]
                    if not differences:
                        break
                slot = (slot + 1) & (len(slots) - 1)
            if slots[slot] == _EMPTY:
                slots[slot], other = tags[i] << 32 | count, ends[count]
                for k in range(length):
                    letters[other + k] = data[start + k]
                count += 1
                ends[count] = other + length
            codes[first + i] = slots[slot] & 0xFFFFFFFF
    return count, touched


@compiled
def _moved(old: np.ndarray, slots: np.ndarray) -> np.ndarray:
    for entry in old:
        if entry != _EMPTY:
            slot = (entry >> 32) * len(slots) >> 31
            while slots[slot] != _EMPTY:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot] = entry
    return slots
