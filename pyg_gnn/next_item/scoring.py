"""The chance of every item after some prefixes, a chunk at a time, and the best of those."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.data.clicks.evidence import SHORTLIST, shortlist
from pyg_gnn.data.clicks.item_graph import Item, ItemGraph
from pyg_gnn.data.clicks.sequences import Prefixes, Sequences
from pyg_gnn.loaders.sequence_loader import ClickBatch
from pyg_gnn.models.next_item_net import WINDOW
from pyg_gnn.models.reranker import Shortlists
from pyg_gnn.next_item.network import FEATURES, Recommender
from pyg_gnn.ops import top_k
from pyg_gnn.ops.memory import empty
from pyg_gnn.ops.softmax_weights import Catalogue
from pyg_gnn.ops.spans import join_ranges
from pyg_gnn.progress import progress

CHUNK_SCORES = {"cpu": 1 << 24, "cuda": 1 << 27}
_PROPOSALS = 28  # The session network's best items are on the shortlist.


class Lists(NamedTuple):
    """[P, top], the best first. A list that has run out of allowed items ends in -1."""

    items: np.ndarray
    scores: np.ndarray


class _Chunk(NamedTuple):
    """Of P prefixes. A weight is a chance, but for a factor that a prefix's items share."""

    rows: np.ndarray  # which of all the prefixes they are
    weights: Tensor  # [P, the catalogue's width] by the session network
    total: Tensor  # [P, 1]
    listed: Tensor  # [P, SHORTLIST] items
    of_listed: Tensor  # [P, SHORTLIST] their weights
    features: Tensor  # [P, SHORTLIST, FEATURES]


@dataclass(frozen=True)
class Ranker:
    """Clicks on items that `graph` has not counted are passed over, and those are never listed."""

    network: Recommender
    graph: ItemGraph

    @torch.inference_mode()
    def lists(
        self,
        clicks: Sequences,
        prefixes: Prefixes,
        top: int,
        *,
        unseen: bool = False,
        allowed: np.ndarray | None = None,
    ) -> Lists:
        """`unseen` leaves out a prefix's own items, and the mask `allowed` all others."""
        clicks, prefixes = self._known(clicks, prefixes)
        top, device = min(top, len(self.graph.known)), self._vectors.device
        barred = None if allowed is None else torch.from_numpy(~allowed).to(device)
        found = Lists(*(np.empty((len(prefixes.start), top), kind) for kind in (np.int64, "f4")))

        def keep(rows: np.ndarray, weights: Tensor, total: Tensor) -> None:
            if barred is not None:
                weights[:, : len(barred)].masked_fill_(barred, 0)
            best = top_k(weights, top)
            scores = weights.gather(1, best) / total
            found.items[rows] = best.where(scores > 0, -1).cpu().numpy()
            found.scores[rows] = scores.cpu().numpy()

        if len(clickless := np.flatnonzero(prefixes.stop == prefixes.start)):
            counts = torch.from_numpy(self.graph.counts)[None]
            popular = counts[..., Item.CLICKS_LATELY] + 1e-4 * counts[..., Item.CLICKS]
            keep(clickless, popular.to(device), popular.sum().to(device))
        for chunk in self._chunks(clicks, prefixes):
            corrected = chunk.of_listed * self.network.reranker(chunk.features).exp()
            total = _unlisted(chunk) + corrected.sum(1, keepdim=True)
            weights = chunk.weights.scatter_(1, chunk.listed, corrected)
            if unseen:
                start, stop = prefixes.at(chunk.rows)
                owner = np.arange(len(start)).repeat(stop - start)
                seen = owner, clicks.item[join_ranges(start, stop - start)[0]]
                weights[tuple(torch.from_numpy(a).long().to(device) for a in seen)] = 0
            keep(chunk.rows, weights, total)
        return found

    @torch.no_grad()
    def shortlists(self, clicks: Sequences, targets: np.ndarray) -> Shortlists:
        """What the reranker learns from: the shortlist before each of the clicks `targets`."""
        targets = targets[self.graph.known[clicks.item[targets]]]
        wanted = torch.from_numpy(clicks.item[targets]).to(self._vectors.device)
        clicks, prefixes = self._known(clicks, clicks.before(targets))
        count, done = int((prefixes.stop > prefixes.start).sum()), 0
        found = Shortlists(
            torch.empty(count, SHORTLIST, FEATURES, dtype=torch.float16),
            torch.empty(count, SHORTLIST + 1),
            torch.empty(count, dtype=torch.int64),
        )
        for chunk in self._chunks(clicks, prefixes):
            is_target = F.pad(chunk.listed == wanted[chunk.rows, None], (0, 1), value=True)
            chances = torch.cat([chunk.of_listed, _unlisted(chunk)], 1) / chunk.total
            parts = chunk.features, chances.log(), is_target.float().argmax(1)
            for whole, part in zip(found, parts, strict=True):
                whole[done : done + len(part)] = part.cpu()
            done += len(chunk.rows)
        return found

    def _known(self, clicks: Sequences, prefixes: Prefixes) -> tuple[Sequences, Prefixes]:
        return clicks.only((clicks.item >= 0) & self.graph.known[clicks.item], prefixes)

    @cached_property
    def _catalogue(self) -> Catalogue:
        vectors, known = self.network.sessions.items, torch.from_numpy(self.graph.known)
        items = torch.arange(len(known), device=vectors.own.weight.device)
        return Catalogue(torch.cat([*map(vectors, items.split(1 << 16))]), known)

    @property
    def _vectors(self) -> Tensor:
        return self._catalogue.vectors

    def _chunks(self, clicks: Sequences, prefixes: Prefixes) -> Iterator[_Chunk]:
        """Of the prefixes that are not empty. Each chunk's weights overwrite the last one's."""
        vectors, rows = self._vectors, np.flatnonzero(prefixes.stop > prefixes.start)
        step = min(max(CHUNK_SCORES[vectors.device.type] // len(vectors), 32), 1024)
        room, starts = empty(vectors, min(step, len(rows)), len(vectors)), range(0, len(rows), step)
        for first in progress(starts, description="Ranking") if len(starts) > 1 else starts:
            own = rows[first : first + step]
            yield self._chunk(clicks, prefixes.at(own), own, room[: len(own)])

    def _chunk(
        self, clicks: Sequences, prefixes: Prefixes, rows: np.ndarray, weights: Tensor
    ) -> _Chunk:
        vectors, device = self._vectors, self._vectors.device
        batch = ClickBatch.of(clicks, prefixes, WINDOW, device)
        x = vectors.index_select(0, batch.item)
        total = self._catalogue.softmax_weights(self.network.sessions(batch, x), weights)[:, None]
        proposals = top_k(weights, min(_PROPOSALS, int(np.count_nonzero(self.graph.known))))
        found = shortlist(self.graph, clicks, prefixes, proposals.cpu().numpy())
        listed, evidence = (torch.from_numpy(array).to(device) for array in found)
        listed = listed % len(vectors)
        of_listed = weights.gather(1, listed)
        logit, best = (w.clamp(min=1e-9).log() for w in (of_listed, of_listed[:, :1] / total))
        of_network = logit, logit - total.log(), best.expand_as(logit)
        features = torch.cat([evidence.add_(1).log_(), torch.stack(of_network, 2)], 2)
        return _Chunk(rows, weights, total, listed, of_listed, features)


def _unlisted(chunk: _Chunk) -> Tensor:
    """[P, 1] the weight of all other items. Rounding could make the difference negative."""
    return (chunk.total - chunk.of_listed.sum(1, keepdim=True)).maximum(chunk.total * 1e-5)
