"""The sessions that a model was trained or chosen on, so that an evaluation can leave them out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.io.table import raw_text, used_bytes
from pyg_gnn.io.times import HOUR_MS
from pyg_gnn.ops.cpu.launch import serial
from pyg_gnn.storage.tensors import Tensors

_SAME_HOURS = 24  # an export in another zone, or with dates alone, still matches
_LAST_HOUR = (1 << 21) - 1  # in the year 2209
_MIXER = 0x2545F4914F6CDD1D  # an odd factor, which carries the low bits into the high ones


@dataclass(frozen=True)
class SeenSessions:
    """Another week's export may use the same ids again, so an id alone does not make a match."""

    # [sessions] in order: a hash of the id and the first item, then the hour at which it began.
    keys: np.ndarray
    timed: bool

    @classmethod
    def of(cls, log: ClickLog, positions: np.ndarray) -> Self:
        return cls(np.sort((_identities(log) + _hours(log))[positions]), log.time is not None)

    def among(self, log: ClickLog) -> np.ndarray:
        """[sessions] which of `log`'s were seen."""
        identity, earliest, latest = _identities(log), 0, _LAST_HOUR
        if self.timed and log.time is not None:
            earliest, latest = _hours(log) - _SAME_HOURS, _hours(log) + _SAME_HOURS
        first = self.keys.searchsorted(identity + earliest)
        return self.keys.searchsorted(identity + latest, side="right") > first

    def pack(self) -> Tensors:
        return {"seen.keys": torch.from_numpy(self.keys), "seen.timed": torch.tensor(self.timed)}

    @classmethod
    def unpack(cls, tensors: Tensors) -> Self | None:
        """None for a run of format 1, which does not list them."""
        if "seen.keys" not in tensors:
            return None
        return cls(tensors["seen.keys"].numpy(), bool(tensors["seen.timed"]))


def _identities(log: ClickLog) -> np.ndarray:
    """[sessions] hashes with room for the hour in their low bits."""
    ids = log.session_ids
    if b"@" in used_bytes(ids):  # The same session may have been read without `session_gap`.
        ids = pc.replace_substring_regex(ids, r"@[-\d]+T[\d:.]+$", "")
    first_items = _hashes(log.item_ids)[log.item[log.click_ptr[:-1]]]
    return (_hashes(ids) * 31 + first_items) * _MIXER & ~_LAST_HOUR


def _hours(log: ClickLog) -> Any:
    return 0 if log.time is None else (log.time[log.click_ptr[:-1]] // HOUR_MS).clip(0, _LAST_HOUR)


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
