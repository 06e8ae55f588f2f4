"""Sessions as sequences of a model's items, and the prefixes from which it tells what follows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pyg_gnn.ops.spans import join_ranges

DWELL_LEVELS = 16
UNKNOWN = -1  # an item that the model does not have
_PER_CLICK = ("item", "kind", "dwell", "is_view")


class Prefixes(NamedTuple):
    """P beginnings of sessions: each has the clicks `start:stop` of some `Sequences`."""

    start: np.ndarray
    stop: np.ndarray

    def at(self, rows: np.ndarray | slice) -> "Prefixes":
        return Prefixes(self.start[rows], self.stop[rows])


@dataclass(frozen=True, kw_only=True)
class Sequences:
    """S sessions of C clicks. Every kind of event on an item is a click; views are predicted."""

    ptr: np.ndarray  # [S + 1]
    item: np.ndarray  # [C] int32 the model's number of the item, or UNKNOWN
    kind: np.ndarray  # [C] int8 that of the kind of event
    dwell: np.ndarray  # [C] int8 the level of the time until the next click; 0 if that is unknown
    is_view: np.ndarray  # [C]

    def __len__(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def session(self) -> np.ndarray:
        """[C] that of each click."""
        return np.arange(len(self), dtype=np.int32).repeat(np.diff(self.ptr))

    @cached_property
    def is_target(self) -> np.ndarray:
        """[C] the views that follow another click."""
        return self.is_view & (np.arange(len(self.item)) > self.ptr[self.session])

    def whole(self) -> Prefixes:
        return Prefixes(self.ptr[:-1], self.ptr[1:])

    def before(self, clicks: np.ndarray) -> Prefixes:
        """For each of the `clicks`, the earlier ones of its session."""
        return Prefixes(self.ptr[self.session[clicks]], clicks)

    def take(self, sessions: np.ndarray) -> Self:
        return self.take_clicks(*join_ranges(self.ptr[sessions], np.diff(self.ptr)[sessions]))

    def take_clicks(self, rows: np.ndarray, ptr: np.ndarray) -> Self:
        return replace(self, ptr=ptr, **{name: getattr(self, name)[rows] for name in _PER_CLICK})

    def only(self, kept: np.ndarray, prefixes: Prefixes) -> tuple[Self, Prefixes]:
        """Just the clicks in a mask, and the same `prefixes` among those. Some may be empty."""
        if kept.all():
            return self, prefixes
        place = np.append(0, kept.cumsum())
        moved = Prefixes(place[prefixes.start], place[prefixes.stop])
        return self.take_clicks(np.flatnonzero(kept), place[self.ptr]), moved


def dwell_levels(time: np.ndarray, ptr: np.ndarray) -> np.ndarray:
    """From one, for no time at all, up to half an hour and more."""
    seconds = np.diff(time, append=0).clip(min=0) / 1000
    levels = (1 + 1.3 * np.log2(1 + seconds)).clip(max=DWELL_LEVELS - 1).astype(np.int8)
    levels[ptr[1:] - 1] = 0
    return levels
