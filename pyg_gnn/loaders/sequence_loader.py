"""Batches of whole sessions, in which every click but a last one is an example."""

import math
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.data.clicks.sequences import Prefixes, Sequences
from pyg_gnn.loaders.base import DEVIATIONS, PADDING, Loader, has_room
from pyg_gnn.loaders.collate import Selection, fixed_spans
from pyg_gnn.ops.spans import join_ranges, spans


class ClickBatch(NamedTuple):
    """C clicks, and P prefixes of their sessions."""

    item: Tensor  # [C]
    kind: Tensor  # [C]
    dwell: Tensor  # [C]
    last: Tensor  # [P] each prefix's last click
    length: Tensor  # [P]
    target: Tensor | None = None  # [P] the item that follows
    loss_mask: Tensor | None = None  # [P]

    @classmethod
    def of(cls, clicks: Sequences, prefixes: Prefixes, window: int, device: torch.device) -> Self:
        """With the last `window` clicks of each of the `prefixes`, of which none is empty."""
        length = np.minimum(prefixes.stop - prefixes.start, window)
        rows, ptr = join_ranges(prefixes.stop - length, length)
        arrays = clicks.item[rows], clicks.kind[rows], clicks.dwell[rows], ptr[1:] - 1, length
        return cls(*(torch.from_numpy(a.astype(np.int64)).to(device) for a in arrays))


class SequenceLoader(Loader):
    """The prefixes of a session share its clicks, so each item is looked up once.

    `sessions` are positions in `clicks`, which has known items alone. They may repeat.
    """

    def __init__(
        self, clicks: Sequences, sessions: np.ndarray, batch_size: int, shuffle: bool = False
    ) -> None:
        inputs = np.flatnonzero(np.append(np.diff(clicks.session) == 0, False))
        self._sizes = torch.from_numpy((np.diff(clicks.ptr) - 1).clip(min=0))
        index = torch.from_numpy(sessions)
        super().__init__(index[self._sizes[index] > 0], batch_size, shuffle)
        target = np.where(clicks.is_view, clicks.item, np.int32(-1))[inputs + 1]
        fields = [array[inputs] for array in (clicks.item, clicks.kind, clicks.dwell)]
        self._fields = torch.from_numpy(np.stack([*fields, target], axis=1))
        self._ptr = F.pad(self._sizes.cumsum(0), (1, 0))

    def to(self, device: torch.device | str) -> Self:
        home = torch.device(device if has_room(torch.device(device), self._fields) else "cpu")
        self._fields, self._ptr = self._fields.to(home), self._ptr.to(home)
        return super().to(device)

    def collate(self, index: Tensor) -> ClickBatch:
        batch = self._batch(Selection(*spans(self._ptr, index.to(self._ptr.device))), True)
        return ClickBatch(*(tensor.to(self.device) for tensor in batch))  # type: ignore[union-attr]

    def fits_fixed_shape(self, index: Tensor) -> bool:
        at_hand = self._ptr.device.type == self.device.type
        return at_hand and int(self._sizes[index].sum()) <= self._capacity

    def collate_fixed(self, index: Tensor) -> ClickBatch:
        index = F.pad(index, (0, 1), value=PADDING)  # This one takes up the spare clicks.
        real = index != PADDING
        rows = fixed_spans(self._ptr, index * real, real, (~real).cumsum(0), self._capacity)
        return self._batch(rows, real[rows.owner])

    def _batch(self, rows: Selection, real: Tensor | bool) -> ClickBatch:
        item, kind, dwell, target = self._fields.index_select(0, rows.source).long().T  # type: ignore[arg-type]
        last = torch.arange(len(item), device=item.device)
        length, counts = last + 1 - rows.ptr[rows.owner], (target >= 0) & real
        return ClickBatch(item, kind, dwell, last, length, target.clamp(min=0), counts)

    @cached_property
    def _capacity(self) -> int:
        deviation, mean = torch.std_mean(self._sizes[self.index].float(), correction=0)
        clicks = mean * self.batch_size + DEVIATIONS * deviation * math.sqrt(self.batch_size)
        return 64 * math.ceil(clicks / 64)
