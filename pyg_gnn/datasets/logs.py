"""Parts of a click log, and its form in the cache."""

import dataclasses
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from pyg_gnn.io.click_log import ClickLog, Purchases
from pyg_gnn.io.tensors import Tensors, pack_text, unpack_text
from pyg_gnn.progress import progress

_TEXT = ("session_ids", "item_ids", "category_ids")
_PER_CLICK = ("item", "category", "time")
_PURCHASES = tuple(field.name for field in dataclasses.fields(Purchases))


def spans(start: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges `start[i]:start[i] + size[i]` joined, and the offsets of each in the result."""
    ptr = np.concatenate([[0], np.cumsum(size, dtype=np.int64)])
    return np.arange(ptr[-1]) + np.repeat(start - ptr[:-1], size), ptr


def take_sessions(
    log: ClickLog, sessions: np.ndarray, clicks: np.ndarray | None = None
) -> ClickLog:
    """The log of `sessions` (positions, which may repeat), each cut to its first `clicks`."""
    start = log.click_ptr[sessions]
    rows, ptr = spans(start, log.click_ptr[sessions + 1] - start if clicks is None else clicks)
    return take_clicks(log, sessions, rows, ptr)


def take_clicks(log: ClickLog, sessions: np.ndarray, rows: np.ndarray, ptr: np.ndarray) -> ClickLog:
    """A log whose session `i` is `sessions[i]` with the clicks `rows[ptr[i]:ptr[i + 1]]`."""
    purchases = log.purchases and Purchases(
        **{
            name: _take(getattr(log.purchases, name), rows if name == "item_bought" else sessions)
            for name in _PURCHASES
        }
    )
    return dataclasses.replace(
        log,
        session_ids=log.session_ids.take(sessions),
        click_ptr=ptr,
        purchases=purchases,
        **{name: _take(getattr(log, name), rows) for name in _PER_CLICK},
    )


def chunks(log: ClickLog, clicks: int) -> Iterator[ClickLog]:
    """The log in order, in parts of whole sessions and about that many `clicks`."""
    if len(log.item) <= clicks:
        yield log
        return
    cuts = np.searchsorted(log.click_ptr, np.arange(0, len(log.item), clicks))
    cuts = np.unique(np.append(cuts, len(log.session_ids)))
    for first, last in progress(list(pairwise(cuts)), description="Scoring"):
        yield take_sessions(log, np.arange(first, last))


def pack_log(log: ClickLog) -> Tensors:
    arrays = {name: getattr(log, name) for name in ("click_ptr", *_PER_CLICK)}
    arrays |= vars(log.purchases) if log.purchases else {}
    tensors = {f"log.{k}": torch.from_numpy(a) for k, a in arrays.items() if a is not None}
    for name in _TEXT:
        tensors |= pack_text(f"log.{name}", getattr(log, name))
    return tensors


def unpack_log(tensors: Tensors, notes: dict[str, int]) -> ClickLog:
    def arrays(*names: str) -> dict[str, Any]:
        return {n: tensors[f"log.{n}"].numpy() if f"log.{n}" in tensors else None for n in names}

    return ClickLog(
        **{name: unpack_text(f"log.{name}", tensors) for name in _TEXT},
        **arrays("click_ptr", *_PER_CLICK),
        purchases=Purchases(**arrays(*_PURCHASES)) if "log.bought" in tensors else None,
        notes=notes,
    )


def _take(array: np.ndarray | None, index: np.ndarray) -> Any:
    return None if array is None else array[index]
