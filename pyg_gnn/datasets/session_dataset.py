"""Shopping sessions as graphs."""

import copy
import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch_geometric.data import Data, InMemoryDataset

from pyg_gnn.datasets.logs import pack_log, spans, take_sessions, unpack_log
from pyg_gnn.datasets.session_graphs import build_graphs
from pyg_gnn.io.cache import cached, fingerprint
from pyg_gnn.io.click_log import ClickLog
from pyg_gnn.io.events import read_events
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.sources import Source
from pyg_gnn.io.tensors import Meta, Tensors
from pyg_gnn.progress import working

CACHE_VERSION = 1  # raise it whenever the same files would give other arrays
NODE_FIELDS = ("x", "category", "features", "bought")
SESSION_FIELDS = ("y", "context", "fold")


class SessionDataset(InMemoryDataset):
    """A graph per session: a node per distinct item, and an edge from each click to the next.

    A graph of n nodes has:
        x: [n, 1] the item: a position in `click_log.item_ids`.
        category: [n] one more than a position in `click_log.category_ids`, or 0.
        features: [n, F] see `session_features.Node`.
        context: [1, C] see `session_features.Context`.
        y: [1] whether the session bought, if that is known.
        bought: [n] whether the item was bought, if that is known.

    Graphs are cached by the content of the files. Subsets share the arrays of the whole.

    Args:
        clicks: A table of clicks, or of all events. A `ClickLog` is used as it is, uncached.
        buys: A table of purchases.
        min_clicks: Leave out shorter sessions.
        sample: Then keep at most this many, drawn with `seed`.
    """

    _data: Data
    _indices: Any

    def __init__(
        self,
        clicks: Source | ClickLog,
        buys: Source | None = None,
        *,
        options: ReadOptions | None = None,
        min_clicks: int = 1,
        sample: int | None = None,
        seed: int = 0,
        transform: Callable[[Data], Data] | None = None,
    ) -> None:
        super().__init__(transform=transform)
        self.fingerprints: dict[str, str] = {}
        if isinstance(clicks, ClickLog):
            self.click_log, arrays = clicks, _graphs(clicks)
        else:
            options = options or ReadOptions()
            self.fingerprints = {"clicks": fingerprint(clicks), "buys": fingerprint(buys)}
            key = {"version": CACHE_VERSION, **self.fingerprints, **dataclasses.asdict(options)}
            build = partial(_process, clicks, buys, options)
            # A DataFrame may be one of thousands, and was never meant for the disk.
            arrays, notes = (
                cached("sessions", key, build) if isinstance(clicks, str | Path) else build()
            )
            self.click_log = unpack_log(arrays, notes)
        self.node_ptr, self.edge_ptr = arrays["node_ptr"], arrays["edge_ptr"]
        self._set_fields({k: arrays.get(k) for k in ("edge_index", *NODE_FIELDS, *SESSION_FIELDS)})
        if min_clicks > 1:
            self._indices = np.flatnonzero(np.diff(self.click_log.click_ptr) >= min_clicks)
        if sample is not None and sample < len(self):
            drawn = np.random.default_rng(seed).choice(len(self), sample, replace=False)
            self._indices = self.positions[np.sort(drawn)]

    @property
    def positions(self) -> np.ndarray:
        """Where this subset's sessions are in `click_log` and in `fields`."""
        return np.arange(self.len()) if self._indices is None else self._indices

    @property
    def node_positions(self) -> np.ndarray:
        """Where their nodes are in `fields`."""
        ptr, positions = self.node_ptr.numpy(), self.positions
        return spans(ptr[positions], ptr[positions + 1] - ptr[positions])[0]

    @property
    def node_mask(self) -> np.ndarray:
        """The same as a mask, which takes an eighth of the memory but forgets order and repeats."""
        chosen = np.zeros(self.len(), bool)
        chosen[self.positions] = True
        return np.repeat(chosen, np.diff(self.node_ptr.numpy()))

    @property
    def session_ids(self) -> pa.LargeStringArray:
        ids = self.click_log.session_ids
        return ids if self._indices is None else ids.take(self._indices)

    @property
    def num_items(self) -> int:
        return len(self.click_log.item_ids)

    @property
    def num_classes(self) -> int:
        return 2

    def with_fields(self, **fields: Tensor | None) -> Self:
        """A view in which whole-log arrays are replaced, added, or removed with None."""
        view = copy.copy(self)
        view._set_fields(self.fields | fields)
        return view

    def len(self) -> int:
        return self.node_ptr.shape[0] - 1

    def get(self, idx: int) -> Data:
        nodes = slice(*self.node_ptr[idx : idx + 2].tolist())
        graph = Data()
        for name, array in self.fields.items():
            if name == "edge_index":
                part = array[:, slice(*self.edge_ptr[idx : idx + 2].tolist())]
            else:
                part = array[nodes if name in NODE_FIELDS else slice(idx, idx + 1)]
            graph[name] = widen(part.clone())
        return graph

    def index_select(self, idx: Any) -> Self:
        if isinstance(idx, slice):  # PyG reads a float bound as a share
            ends = [
                round(e * len(self)) if isinstance(e, float) else e for e in (idx.start, idx.stop)
            ]
            idx = slice(ends[0], ends[1], idx.step)
        else:
            idx = np.asarray(idx, dtype=None if len(idx) else np.int64).ravel()
        return self.at(self.positions[idx])

    def at(self, positions: np.ndarray) -> Self:
        """The subset with these `positions`."""
        subset = copy.copy(self)
        subset._indices = np.ascontiguousarray(positions)
        return subset

    def copy(self, idx: Any = None) -> "SessionDataset":
        """The sessions alone, in arrays of their own."""
        positions = (self if idx is None else self.index_select(idx)).positions
        return SessionDataset(take_sessions(self.click_log, positions), transform=self.transform)

    def __getattr__(self, key: str) -> Any:
        """`dataset.y` and the like, for a subset too, without building its graphs."""
        if key not in self.__dict__.get("fields", ()) or key == "edge_index":
            return super().__getattr__(key)
        return widen(
            self.fields[key][self.node_positions if key in NODE_FIELDS else self.positions]
        )

    def _set_fields(self, fields: dict[str, Any]) -> None:
        self.fields: dict[str, Tensor] = {
            k: array for k, array in fields.items() if array is not None
        }
        self._data = Data.from_dict(self.fields)


def widen(array: Tensor) -> Tensor:
    """From a compact stored type to the one that models expect."""
    return array.float() if array.is_floating_point() or array.dtype == torch.bool else array.long()


def _graphs(log: ClickLog) -> Tensors:
    return {name: torch.from_numpy(array) for name, array in build_graphs(log).items()}


def _process(clicks: Source, buys: Source | None, options: ReadOptions) -> tuple[Tensors, Meta]:
    log = read_events(clicks, buys, options)
    with working("Building graphs"):
        return _graphs(log) | pack_log(log), log.notes
