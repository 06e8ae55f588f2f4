"""The examples that a model was trained or chosen on, so that an evaluation can leave them out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import torch

from pyg_gnn.data.examples import Examples
from pyg_gnn.data.hashing import MIXER, hashes
from pyg_gnn.data.splits import TRAIN, VALIDATION
from pyg_gnn.data_check import DataCheck
from pyg_gnn.io.times import HOUR_MS
from pyg_gnn.storage.tensors import Tensors

_SAME_HOURS = 24  # an export in another zone, or with dates alone, still matches
_LAST_HOUR = (1 << 21) - 1  # in the year 2209
_MOST_CLASSES = 100
_SAME_LABELS = 0.3  # Cohen's kappa. If the labels agree less, the ids are those of other data.


@dataclass(frozen=True)
class Seen:
    """Other data may use the same ids again, so an id alone does not make a match."""

    keys: np.ndarray  # [N] in order: a hash of the id and the mark, and in the low bits the hour
    labels: np.ndarray  # [N] a byte of the hash of each one's label
    parts: np.ndarray  # [N] TRAIN or VALIDATION
    timed: np.ndarray  # a bool

    @classmethod
    def of(cls, examples: Examples, parts: np.ndarray) -> Self:
        hours, rows = _hours(examples), np.flatnonzero((parts == TRAIN) | (parts == VALIDATION))
        keys = (_identities(examples) + (0 if hours is None else hours))[rows]
        order = keys.argsort()
        rows = rows[order]
        return cls(keys[order], _labels(examples)[rows], parts[rows], np.array(hours is not None))

    def joined(self, earlier: "Seen") -> Self:
        arrays = [
            np.append(getattr(earlier, n), getattr(self, n)) for n in ("keys", "labels", "parts")
        ]
        order = np.lexsort((arrays[2], arrays[0]))  # Of two parts, training's comes first.
        order = order[np.unique(arrays[0][order], return_index=True)[1]]
        return type(self)(
            arrays[0][order], arrays[1][order], arrays[2][order], self.timed & earlier.timed
        )

    def among(self, examples: Examples, check: DataCheck) -> np.ndarray:
        """[N] the part in which each of the `examples` was seen, or UNUSED.

        A mark rules out other data. So do unrelated labels, unless they are amounts, which change,
        or the examples are said to follow on from these.
        """
        identity, hours = _identities(examples), _hours(examples)
        earliest, latest = identity, identity + _LAST_HOUR
        if self.timed and hours is not None:
            earliest, latest = identity + hours - _SAME_HOURS, identity + hours + _SAME_HOURS
        first = self.keys.searchsorted(earliest)
        found = (self.keys.searchsorted(latest, side="right") > first) & (examples.labels >= 0)
        by_labels = examples.earlier is None and len(examples.classes) <= _MOST_CLASSES
        if examples.marks is None and by_labels and found.any():
            then, now = self.labels[first[found]], _labels(examples)[found]
            by_chance = np.bincount(then, minlength=256)[now].mean() / len(then)
            if (then == now).mean() - by_chance < _SAME_LABELS * (1 - by_chance):
                check.attention.append(
                    f"{found.sum():,} {examples.noun} have ids of training but unrelated labels, "
                    "so they are taken for others. If they are the same, the figures flatter it."
                )
                found[:] = False
        parts = np.zeros(len(found), np.int8)
        parts[found] = self.parts[first[found]]
        return parts

    def pack(self) -> Tensors:
        return {f"seen.{name}": torch.as_tensor(array) for name, array in vars(self).items()}

    @classmethod
    def unpack(cls, tensors: Tensors) -> Self | None:
        if "seen.keys" not in tensors:
            return None
        return cls(
            *(tensors[f"seen.{name}"].numpy() for name in ("keys", "labels", "parts", "timed"))
        )


def _identities(examples: Examples) -> np.ndarray:
    marks = (
        0 if examples.marks is None else hashes(examples.marks.dictionary)[examples.marks.indices]
    )
    return (hashes(examples.ids) * 31 + marks) * MIXER & ~_LAST_HOUR


def _hours(examples: Examples) -> np.ndarray | None:
    if examples.marks is None or examples.times is None:
        return None
    return (examples.times // HOUR_MS).clip(0, _LAST_HOUR)


def _labels(examples: Examples) -> np.ndarray:
    return hashes(pa.array([*examples.classes, ""])).astype(np.uint8)[examples.labels]
