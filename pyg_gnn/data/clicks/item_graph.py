"""The shop's item-to-item graph: which items were clicked near each other, and how lately."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
import torch

from pyg_gnn.data.clicks.sequences import Sequences
from pyg_gnn.ops import CSR
from pyg_gnn.ops.cpu.launch import parallel
from pyg_gnn.storage.tensors import Tensors

NEIGHBOURS = 64  # The strongest edges of each item are kept.
_REACH = 20  # clicks; two that are further apart in a session make no edge
# A session counts 1/e as much once this share of all sessions has followed it.
_NOW, _LATELY = 0.02, 0.15


class Edge(IntEnum):
    """How often the source's clicks had the neighbour around. Nearer clicks weigh more."""

    NEXT, PREVIOUS, AFTER, BEFORE, SAME_SESSION, NEXT_LATELY, NEAR_NOW, NEAR_LATELY = range(8)


# An edge's strength is the sum of its `Edge` columns with these weights.
_STRENGTH = np.array([0, 0, 1, 0.5, 1, 0, 0, 2], np.float32)


class Item(IntEnum):
    """The ages are the shares of the sessions that came after its last and its first click."""

    CLICKS, CLICKS_NOW, CLICKS_LATELY, ENTRIES, LAST_AGE, FIRST_AGE = range(6)


@dataclass(frozen=True, kw_only=True)
class ItemGraph:
    """N items and E edges. An item's edges are listed with the strongest first."""

    rowptr: np.ndarray  # [N + 1]
    neighbour: np.ndarray  # [E] int32
    weights: np.ndarray  # [E, Edge] for each click on the source
    counts: np.ndarray  # [N, Item]

    @classmethod
    def of(cls, sessions: Sequences, num_items: int) -> Self:
        """`sessions` are in the order of time, and have known items alone."""
        item, clicks = sessions.item, torch.arange(len(sessions.item))
        by_item = CSR.from_pairs(torch.from_numpy(item), clicks, None, (num_items, len(item)))
        reach = np.minimum(np.diff(sessions.ptr) - 1, 2 * _REACH)[sessions.session]
        room = np.bincount(item, reach, num_items).clip(max=NEIGHBOURS).astype(np.int64)
        start = np.append(0, room.cumsum())
        neighbour, counts = np.full(start[-1], -1, "i4"), np.zeros((num_items, len(Item)), "f4")
        weights = np.zeros((start[-1], len(Edge)), np.float32)
        found = sessions.ptr, item, sessions.session, by_item.rowptr, by_item.col, start
        _count(*found, neighbour, weights, counts)
        kept = neighbour >= 0
        rounded = torch.from_numpy(weights).half()[torch.from_numpy(kept)].float()  # as when saved
        rowptr = np.append(0, kept.cumsum())[start]
        return cls(rowptr=rowptr, neighbour=neighbour[kept], weights=rounded.numpy(), counts=counts)

    def after(self, earlier: "ItemGraph", moved: np.ndarray) -> Self:
        """With the counts of an `earlier` graph, as old ones. Its item `i` is `moved[i]` here."""
        before, size = np.zeros_like(self.counts), len(self.counts)
        before[moved] = earlier.counts
        counts = self.counts.copy()
        counts[:, [Item.CLICKS, Item.ENTRIES]] += before[:, [Item.CLICKS, Item.ENTRIES]]
        counts[before[:, Item.CLICKS] > 0, Item.FIRST_AGE] = 1
        counts[~self.known, Item.LAST_AGE] = 1
        source = np.append(
            np.arange(size).repeat(np.diff(self.rowptr)), moved.repeat(np.diff(earlier.rowptr))
        )
        pairs = source * size + np.append(self.neighbour, moved[earlier.neighbour])
        weights = np.vstack([self.weights, earlier.weights])
        is_old = np.arange(len(pairs)) >= len(self.weights)
        clicked = np.where(is_old, before[source, Item.CLICKS], self.counts[source, Item.CLICKS])
        share = (clicked + 2) / (counts[source, Item.CLICKS] + 2)  # of both graphs' clicks
        weights[:, : Edge.NEXT_LATELY] *= share[:, None]
        weights[is_old, Edge.NEXT_LATELY :] = 0
        pairs, which = np.unique(pairs, return_inverse=True)
        summed = torch.zeros(len(pairs), len(Edge)).index_add_(
            0, *map(torch.from_numpy, (which, weights))
        )
        source, weights = pairs // size, summed.half().float().numpy()
        order = np.lexsort((-(weights @ _STRENGTH), source))
        order = order[np.arange(len(order)) - source.searchsorted(source) < NEIGHBOURS]
        rowptr = source[order].searchsorted(np.arange(size + 1))
        neighbour = (pairs[order] % size).astype("i4")
        return type(self)(rowptr=rowptr, neighbour=neighbour, weights=weights[order], counts=counts)

    @cached_property
    def known(self) -> np.ndarray:
        """[N] which items have been clicked."""
        return self.counts[:, Item.CLICKS] > 0

    def pack(self) -> Tensors:
        arrays = {"rowptr": self.rowptr, "neighbour": self.neighbour, "counts": self.counts}
        tensors = {f"graph.{name}": torch.from_numpy(array) for name, array in arrays.items()}
        return tensors | {"graph.weights": torch.from_numpy(self.weights).half()}

    @classmethod
    def unpack(cls, tensors: Tensors, num_items: int) -> Self:
        """Kernels trust the indices, and a run folder may come from anyone."""
        links = CSR(tensors["graph.rowptr"], tensors["graph.neighbour"], None, num_items)
        if links.num_rows != num_items or (links.rowptr.diff() > NEIGHBOURS).any():
            raise ValueError("the item graph does not fit the items")
        return cls(
            rowptr=links.rowptr.numpy(),
            neighbour=links.col.int().numpy(),
            weights=tensors["graph.weights"].float().reshape(len(links.col), len(Edge)).numpy(),
            counts=tensors["graph.counts"].float().reshape(num_items, len(Item)).numpy(),
        )


@parallel
def _count(
    ptr: np.ndarray,
    item: np.ndarray,
    session: np.ndarray,
    item_ptr: np.ndarray,
    clicks: np.ndarray,
    start: np.ndarray,
    neighbour: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Item `a` has the `clicks[item_ptr[a]:item_ptr[a + 1]]`, and its edges at `start[a]`."""
    slot, met = np.full(len(counts), -1, np.int32), np.empty(len(counts), np.int32)
    sums = np.empty((len(counts), weights.shape[1]), np.float32)
    for a in range(part, len(counts), parts):
        own, size = counts[a], 0
        for click in clicks[item_ptr[a] : item_ptr[a + 1]]:
            first, last = ptr[session[click]], ptr[session[click] + 1]
            age = 1 - (session[click] + 1) / (len(ptr) - 1)
            now, lately = np.exp(-age / _NOW), np.exp(-age / _LATELY)
            own[Item.CLICKS.value] += 1
            own[Item.CLICKS_NOW.value] += now
            own[Item.CLICKS_LATELY.value] += lately
            own[Item.ENTRIES.value] += click == first
            own[Item.LAST_AGE.value] = age
            own[Item.FIRST_AGE.value] = max(own[Item.FIRST_AGE.value], age)
            for other in range(max(first, click - _REACH), min(last, click + _REACH + 1)):
                if other == click:
                    continue
                if slot[item[other]] < 0:
                    slot[item[other]], met[size] = size, item[other]
                    sums[size] = 0
                    size += 1
                edge, near = sums[slot[item[other]]], 1 / abs(other - click)
                edge[Edge.NEXT.value] += other == click + 1
                edge[Edge.PREVIOUS.value] += other == click - 1
                edge[Edge.AFTER.value if other > click else Edge.BEFORE.value] += near
                edge[Edge.SAME_SESSION.value] += 1 / np.sqrt(last - first)
                edge[Edge.NEXT_LATELY.value] += lately * (other == click + 1)
                edge[Edge.NEAR_NOW.value] += near * now
                edge[Edge.NEAR_LATELY.value] += near * lately
        weakness = np.empty(size, np.float32)
        for k in range(size):
            weakness[k], slot[met[k]] = 0, -1
            for channel in range(len(_STRENGTH)):
                weakness[k] -= _STRENGTH[channel] * sums[k, channel]
        # A few imagined clicks keep a rare item's one neighbour from looking certain.
        for place, k in enumerate(np.argsort(weakness, kind="mergesort")[:NEIGHBOURS]):
            neighbour[start[a] + place], edge = met[k], weights[start[a] + place]
            for channel in range(len(edge)):
                clicked = own[Item.CLICKS.value] + 2
                if channel == Edge.NEAR_NOW.value:
                    clicked = own[Item.CLICKS_NOW.value] + 0.2
                elif channel >= Edge.NEXT_LATELY.value:
                    clicked = own[Item.CLICKS_LATELY.value] + 0.5
                edge[channel] = sums[k, channel] / clicked
