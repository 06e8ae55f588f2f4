"""Shopping sessions as graphs."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch_geometric.data import Data, InMemoryDataset

from pyg_gnn.data.clicks.buy_times import before_purchases
from pyg_gnn.data.clicks.graphs import build_graphs
from pyg_gnn.data.clicks.inputs import Inputs
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data.clicks.schema import FIELDS, Level, batch_levels
from pyg_gnn.data.splits import own_generator
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.ops.checks import check_edges_within_graphs
from pyg_gnn.ops.spans import join_ranges
from pyg_gnn.progress import working
from pyg_gnn.storage.cache import cached, fingerprint
from pyg_gnn.storage.files import Source, is_on_disk
from pyg_gnn.storage.tensors import Meta, Tensors

CACHE_VERSION = 7  # raise it whenever the same files would give other arrays


class SessionDataset(InMemoryDataset):
    """A graph per session: a node per distinct item, and an edge from each click to the next.

    A graph of n nodes has:
        x: [n, 1] the item: a position in `click_log.item_ids`.
        category: [n] one more than a position in `click_log.ids["category"]`, or 0.
        features: [n, F] see `measurements.Node`.
        context: [1, C] see `measurements.Context`.
        y: [1] whether the session bought, if that is known.
        bought: [n] whether the item was bought, if that is known.

    Graphs are cached by the content of the files. Subsets share the arrays of the whole.
    Sessions from a period that the buys do not cover are left out.

    Args:
        clicks: A table of clicks, or of all events. A `ClickLog` is used as it is, uncached.
        buys: A table of purchases.
        live: Leave out each click at or after its session's first purchase.
        all_inputs: Take every kind of event as a click, and keep the other columns and the users'
            history. The graphs then have further fields of the schema, as they were read.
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
        live: bool = False,
        all_inputs: bool = False,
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
            options, sources = options or ReadOptions(), {"clicks": clicks, "buys": buys}
            build = partial(_process, clicks, buys, options, live, all_inputs)
            if is_on_disk(clicks) and (buys is None or is_on_disk(buys)):
                key = {
                    "version": CACHE_VERSION,
                    "live": live,
                    "all_inputs": all_inputs,
                    "schema": repr(FIELDS),
                    **dict(options),
                }
                arrays, meta, self.fingerprints = cached("sessions", sources, key, build)
            else:  # A DataFrame may be one of thousands, and was never meant for the disk.
                arrays, meta = build()
                self.fingerprints = {role: fingerprint(table) for role, table in sources.items()}
            self.click_log = ClickLog.unpack(arrays, meta)
        self.node_ptr, self.edge_ptr = arrays["node_ptr"], arrays["edge_ptr"]
        self.levels = batch_levels()
        self._set_fields({name: arrays.get(name) for name in self.levels})
        kept = np.diff(self.click_log.click_ptr) >= min_clicks
        kept &= self.click_log.fields.get("covered", True)
        if not kept.all():
            self._indices = np.flatnonzero(kept)
        if sample is not None and sample < len(self):
            drawn = own_generator(seed, "sample").choice(len(self), sample, replace=False)
            self._indices = self.positions[np.sort(drawn)]

    @property
    def positions(self) -> np.ndarray:
        """Where this subset's sessions are in `click_log` and in `fields`."""
        return np.arange(self.len()) if self._indices is None else self._indices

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
        """A view in which whole-log arrays are replaced, added, or removed with None.

        An array has a row for each node, session or edge of the whole log. Its length tells which.
        """
        view = copy.copy(self)
        view.levels = self.levels | {
            name: self._level_of(name, array) for name, array in fields.items() if array is not None
        }
        if (edges := fields.get("edge_index")) is not None:
            check_edges_within_graphs(edges, self.edge_ptr, self.node_ptr)
        view._set_fields(self.fields | fields)
        return view

    def offsets(self, name: str) -> Tensor | None:
        """[sessions + 1] where each session's rows of a field begin. None if it has one each."""
        return {"node": self.node_ptr, "edge": self.edge_ptr}.get(self.levels[name])

    def values(self, name: str) -> np.ndarray:
        """A field's values in these sessions, compact and in the order of the log, for counting."""
        chosen = np.zeros(self.len(), bool)
        chosen[self.positions] = True
        ptr = self.offsets(name)
        return self.fields[name].numpy()[chosen if ptr is None else chosen.repeat(np.diff(ptr))]

    def len(self) -> int:
        return self.node_ptr.shape[0] - 1

    def get(self, idx: int) -> Data:
        graph = Data()
        for name, array in self.fields.items():
            ptr = self.offsets(name)
            rows = slice(idx, idx + 1) if ptr is None else slice(*ptr[idx : idx + 2].tolist())
            graph[name] = widen((array[:, rows] if name == "edge_index" else array[rows]).clone())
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
        part = self if idx is None else self.index_select(idx)
        alone = SessionDataset(self.click_log.take(part.positions), transform=self.transform)
        alone._indices, alone.levels = None, self.levels
        alone._set_fields({name: part._rows_of(name) for name in self.fields})
        return alone

    def __getattr__(self, key: str) -> Any:
        """`dataset.y` and the like, for a subset too, without building its graphs."""
        if key not in self.__dict__.get("fields", ()) or key == "edge_index":
            return super().__getattr__(key)
        return widen(self._rows_of(key))

    def _rows_of(self, name: str) -> Tensor:
        rows, array, ptr = self.positions, self.fields[name], self.offsets(name)
        if ptr is not None:
            rows = join_ranges(ptr.numpy()[rows], np.diff(ptr.numpy())[rows])[0]
        return array[:, rows] if name == "edge_index" else array[rows]

    def _level_of(self, name: str, array: Tensor) -> Level:
        sizes: dict[Level, int] = {"node": int(self.node_ptr[-1]), "session": self.len()}
        sizes["edge"] = int(self.edge_ptr[-1])
        rows = array.shape[-1 if name == "edge_index" else 0]
        levels = [self.levels[name]] if name in self.levels else list(sizes)
        for level in reversed(levels) if name.startswith("edge") else levels:  # if two sizes tie
            if sizes[level] == rows:
                return level
        expected = " or ".join(f"{sizes[level]:,} for each {level}" for level in levels)
        raise ValueError(f"{name} has {rows:,} rows; expected {expected} of the whole log")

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


def _process(
    clicks: Source, buys: Source | None, options: ReadOptions, live: bool, all_inputs: bool
) -> tuple[Tensors, Meta]:
    log = read_events(clicks, buys, options, inputs=Inputs() if all_inputs else None)
    if live:
        log = before_purchases(log, options)
    with working("Building graphs"):
        tensors, meta = log.pack()
        return _graphs(log) | tensors, meta
