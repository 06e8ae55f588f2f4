"""The sessions that a model was trained or chosen on, so that an evaluation can leave them out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import torch

from pyg_gnn.io.click_log import ClickLog
from pyg_gnn.io.table import raw_text
from pyg_gnn.io.tensors import Tensors
from pyg_gnn.io.times import HOUR_MS
from pyg_gnn.ops.cpu.launch import serial

_SAME_HOURS = 24  # an export in another zone, or with dates alone, still matches


@dataclass(frozen=True)
class SeenSessions:
    """Another week's export may use the same ids again, so an id alone does not make a match."""

    keys: np.ndarray  # [sessions] int64 in order: a hash of the id and the first item
    hours: np.ndarray  # [sessions] int32 when each began; empty for a log without times

    @classmethod
    def of(cls, log: ClickLog, positions: np.ndarray) -> Self:
        keys = _keys(log)[positions]
        order = np.argsort(keys)
        return cls(keys[order], _hours(log)[positions[order] if log.time is not None else []])

    def among(self, log: ClickLog) -> np.ndarray:
        """[sessions] which of `log`'s were seen."""
        keys, hours = _keys(log), _hours(log)
        place = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        seen = self.keys[place] == keys
        if len(hours) and len(self.hours):
            seen &= np.abs(self.hours[place] - hours) <= _SAME_HOURS
        return seen

    def pack(self) -> Tensors:
        return {f"seen.{name}": torch.from_numpy(array) for name, array in vars(self).items()}

    @classmethod
    def unpack(cls, tensors: Tensors) -> Self | None:
        """None for a run of format 1, which does not list them."""
        if "seen.keys" not in tensors:
            return None
        return cls(tensors["seen.keys"].numpy(), tensors["seen.hours"].numpy())


def _keys(log: ClickLog) -> np.ndarray:
    first_items = _hashes(log.item_ids)[log.item[log.click_ptr[:-1]]]
    return _hashes(log.session_ids) * 31 + first_items


def _hours(log: ClickLog) -> np.ndarray:
    times = np.zeros(0) if log.time is None else log.time[log.click_ptr[:-1]]
    return (times // HOUR_MS).astype(np.int32)


def _hashes(text: pa.LargeStringArray) -> np.ndarray:
    hashes = np.empty(len(text), np.uint64)
    offsets, data = (np.array(part) for part in raw_text(text))  # one signature to compile
    _fnv1a(offsets, data, hashes)
    return hashes.view(np.int64)


@serial
def _fnv1a(offsets: np.ndarray, data: np.ndarray, hashes: np.ndarray) -> None:
    """Runs store these values, so they must never change."""
    for i in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[i], offsets[i + 1]):
            value = (value ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        hashes[i] = value
