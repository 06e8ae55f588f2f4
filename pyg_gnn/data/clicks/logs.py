"""A click log in chunks, and its form in the cache."""

import dataclasses
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from pyg_gnn.data.clicks.log import PER_CLICK, ClickLog, Purchases, take_sessions
from pyg_gnn.data_check import DataCheck
from pyg_gnn.progress import progress
from pyg_gnn.storage.tensors import Meta, Tensors, pack_text, unpack_text

_TEXT = ("session_ids", "item_ids", "category_ids", "clickless_ids")
_DESCRIPTION = ("has_category_column", "session_type", "item_type")
_PURCHASES = tuple(field.name for field in dataclasses.fields(Purchases))


def chunks(log: ClickLog, clicks: int) -> Iterator[ClickLog]:
    """The log in order, in parts of whole sessions and about that many `clicks`."""
    if len(log.item) <= clicks:
        yield log
        return
    cuts = np.searchsorted(log.click_ptr, np.arange(0, len(log.item), clicks))
    cuts = np.unique(np.append(cuts, len(log.session_ids)))
    for first, last in progress(list(pairwise(cuts)), description="Scoring"):
        yield take_sessions(log, np.arange(first, last))


def pack_log(log: ClickLog) -> tuple[Tensors, Meta]:
    arrays = {name: getattr(log, name) for name in ("click_ptr", *PER_CLICK)}
    arrays |= vars(log.purchases) if log.purchases else {}
    tensors = {f"log.{k}": torch.from_numpy(a) for k, a in arrays.items() if a is not None}
    for name in _TEXT:
        tensors |= pack_text(f"log.{name}", getattr(log, name))
    return tensors, {name: getattr(log, name) for name in _DESCRIPTION} | {"check": vars(log.check)}


def unpack_log(tensors: Tensors, meta: Meta) -> ClickLog:
    def arrays(*names: str) -> dict[str, Any]:
        return {n: tensors[f"log.{n}"].numpy() if f"log.{n}" in tensors else None for n in names}

    return ClickLog(
        **{name: unpack_text(f"log.{name}", tensors) for name in _TEXT},
        **arrays("click_ptr", *PER_CLICK),
        **{name: meta[name] for name in _DESCRIPTION},
        purchases=Purchases(**arrays(*_PURCHASES)) if "log.bought" in tensors else None,
        check=DataCheck(**meta["check"]),
    )
