"""A graph's edges as its table listed them: with their direction, repeats and columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import torch

from pyg_gnn.data.features.columns import Columns
from pyg_gnn.io.table import thinned
from pyg_gnn.storage.tensors import Meta, Tensors

_SAMPLE = 2000
_ENOUGH = 20  # edges, which do not all follow an order by chance


@dataclass(frozen=True, kw_only=True)
class EdgeRows(Columns):
    """E rows. None of them is a self loop, and each is an entry of the graph's adjacency."""

    source: np.ndarray  # [E] int32 positions of nodes
    target: np.ndarray

    @classmethod
    def between(
        cls, source: np.ndarray, target: np.ndarray, columns: Columns | None = None
    ) -> Self:
        """The rows that join two nodes. An end of -1 is no node."""
        none = Columns(
            ids=pa.nulls(len(source)), numbers=np.zeros((len(source), 0), "f4"), number_names=[]
        )
        source, target = (np.require(end, np.int32, "W") for end in (source, target))
        rows = cls(**vars(columns or none), source=source, target=target)
        keep = (source >= 0) & (target >= 0) & (source != target)
        return rows if keep.all() else rows.take(keep)

    @property
    def has_columns(self) -> bool:
        return bool(self.numbers.shape[1] or self.texts)

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(super().take(rows), source=self.source[rows], target=self.target[rows])

    def among(self, nodes: np.ndarray) -> Self:
        """The rows between the `nodes` of a mask, which are numbered anew."""
        rows = self.take(nodes[self.source] & nodes[self.target])
        place = nodes.cumsum(dtype="i4") - 1
        return replace(rows, source=place[rows.source], target=place[rows.target])

    def follow_an_order(self, node_ids: pa.Array) -> bool:
        """Whether each edge just has its lesser end first, as a list of undirected ones may.

        Such a direction says only where a node stands in that order, which may follow its label.
        """
        ends = [thinned(end, _SAMPLE) for end in (self.source, self.target)]
        ids = [node_ids.take(end).to_pylist() for end in ends]
        by_value = [[(len(name), name) for name in names] for names in ids]
        return len(ends[0]) >= _ENOUGH and any(
            len({a < b for a, b in zip(*keys, strict=True)}) == 1 for keys in (ends, ids, by_value)
        )

    def pack(self) -> tuple[Tensors, Meta]:
        tensors, meta = super().pack()
        ends = {"source": torch.from_numpy(self.source), "target": torch.from_numpy(self.target)}
        return tensors | ends, meta

    @classmethod
    def unpack(cls, tensors: Tensors, meta: Meta) -> Self:
        source, target = tensors["source"].numpy(), tensors["target"].numpy()
        return cls(
            ids=pa.nulls(len(source)), source=source, target=target, **cls.unpacked(tensors, meta)
        )
