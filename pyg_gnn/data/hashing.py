"""Hashes of ids that are the same in every process and release."""

import numpy as np
import pyarrow as pa

from pyg_gnn.io.table import TEXT, raw_text
from pyg_gnn.ops.cpu.launch import serial

MIXER = 0x2545F4914F6CDD1D  # an odd factor, which carries the low bits into the high ones


def hashes(text: pa.Array) -> np.ndarray:
    """[n] int64."""
    found = np.empty(len(text), np.uint64)
    offsets, data = (np.array(part) for part in raw_text(text.cast(TEXT)))
    _fnv1a(offsets, data, found)
    return found.view(np.int64)


def draws(text: pa.Array) -> np.ndarray:
    """[n] evenly spread from 0 to 2**32, even for ids that count up."""
    found = hashes(text)
    return (found ^ found >> 32) * MIXER >> 32 & 0xFFFFFFFF


@serial
def _fnv1a(offsets: np.ndarray, data: np.ndarray, hashes: np.ndarray) -> None:
    """Runs store these values, so they must never change."""
    for i in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[i], offsets[i + 1]):
            value = (value ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        hashes[i] = value
