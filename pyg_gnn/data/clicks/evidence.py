"""For each prefix, a shortlist of items, with what the session and the item graph say of each."""

from enum import IntEnum

import numpy as np

from pyg_gnn.data.clicks.item_graph import NEIGHBOURS, Edge, Item, ItemGraph
from pyg_gnn.data.clicks.sequences import Prefixes, Sequences
from pyg_gnn.ops.cpu.launch import inner, parallel
from pyg_gnn.ops.cpu.rows import share_of
from pyg_gnn.ops.cpu.top_k import insert

SHORTLIST = 64
RECALLED = 40  # the latest clicks of a prefix
_SOURCES = 16  # the latest distinct items, whose neighbours are candidates
_BRIDGES, _BEYOND = 12, 32  # The best candidates bring in that many neighbours of their own.
_SHARE = 200  # Shares are scaled, so that the logarithm of one more tells small ones apart.
_EDGES = len(Edge)


class Clue(IntEnum):
    """Columns of the evidence, none of them negative. The `Edge`s from the last item come first."""

    AFTER_PREVIOUS, WITH_PREVIOUS = _EDGES, _EDGES + 1  # from the item before the last
    # From all the session's other items; later ones weigh more.
    AFTER, BEFORE, SAME_SESSION, NEAR_NOW, NEAR_LATELY, COSINE, LINKS = range(10, 17)
    TWO_HOPS, LINKED_ITEMS = 17, 18
    # The item's own clicks in the session.
    CLICKS, LATE_CLICKS, RECENCY, ITEMS_SINCE, IS_LAST, IS_BEFORE_LAST, IS_FIRST = range(19, 26)
    ACTIONS, DWELL = 26, 27
    PROPOSAL = 28  # higher for an earlier one of the network's proposals
    # The same for all of a prefix's items.
    LENGTH, DISTINCT, REPEATED, LAST_IS_ACTION, PAUSE, LAST_CLICKS, LAST_CLICKS_NOW = range(29, 36)
    COUNTS = 36  # and on: the item's own


WIDTH = Clue.COUNTS + len(Item)
_SUMS = Clue.LENGTH.value


def shortlist(
    graph: ItemGraph, clicks: Sequences, prefixes: Prefixes, proposals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[P, SHORTLIST] the items, padded with -1; and their evidence [P, SHORTLIST, WIDTH].

    It has the `proposals` [P, few], the session's own items, then those with the most evidence.
    """
    items = np.full((len(proposals), SHORTLIST), -1)
    evidence = np.zeros((*items.shape, WIDTH), np.float32)
    of_clicks = clicks.item, clicks.is_view, clicks.dwell
    of_graph = graph.rowptr, graph.neighbour, graph.weights, graph.counts
    _gather(*of_clicks, *of_graph, *prefixes, proposals, items, evidence)
    return items, evidence


@parallel
def _gather(
    item: np.ndarray,
    is_view: np.ndarray,
    dwell: np.ndarray,
    rowptr: np.ndarray,
    neighbour: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    proposals: np.ndarray,
    items: np.ndarray,
    evidence: np.ndarray,
    part: int,
    parts: int,
) -> None:
    room = RECALLED + _SOURCES * NEIGHBOURS + _BRIDGES * _BEYOND + proposals.shape[1]
    # `met[0]` counts the candidates. Candidate k is the item `met[k]`, and has `sums[k]`.
    met, sums = np.zeros(room + 1, np.int32), np.empty((room + 1, _SUMS), np.float32)
    found, strength = (np.zeros(len(counts), np.int16), met, sums), np.empty(room, np.float32)
    for p in range(*share_of(len(starts), part, parts)):
        last, length = stops[p] - 1, min(stops[p] - starts[p], RECALLED)
        if not length:
            continue
        for back in range(length):
            own = sums[_candidate(found, item[last - back])]
            if not own[Clue.CLICKS.value]:
                own[Clue.RECENCY.value], own[Clue.ITEMS_SINCE.value] = 20 / (1 + back), met[0] - 1
                own[Clue.IS_LAST.value], own[Clue.IS_BEFORE_LAST.value] = back == 0, back == 1
            own[Clue.CLICKS.value] += 1
            own[Clue.LATE_CLICKS.value] += 0.7**back
            own[Clue.IS_FIRST.value] += last - back == starts[p]
            own[Clue.ACTIONS.value] += not is_view[last - back]
            if back:  # The time on the last click ends at the target.
                own[Clue.DWELL.value] = max(own[Clue.DWELL.value], dwell[last - back])
        distinct = met[0]
        _first_hop(found, min(distinct, _SOURCES), rowptr, neighbour, weights, counts)
        _second_hop(found, strength, rowptr, neighbour, weights)
        for place in range(proposals.shape[1]):
            sums[_candidate(found, proposals[p, place]), Clue.PROPOSAL.value] = 50 / (1 + place)
        for k in range(met[0]):
            own = sums[k + 1]
            strength[k] = own[Clue.AFTER.value] + own[Clue.SAME_SESSION.value]
            strength[k] += own[Clue.NEAR_LATELY.value] + own[Clue.TWO_HOPS.value] / 3
            strength[k] += 1e5 * (own[Clue.PROPOSAL.value] + own[Clue.RECENCY.value])
        for place, k in enumerate(_strongest(strength[: met[0]], SHORTLIST)):
            items[p, place], out = met[k + 1], evidence[p, place]
            for clue in range(_SUMS):
                out[clue] = sums[k + 1, clue]
            out[Clue.LENGTH.value], out[Clue.DISTINCT.value] = length, distinct
            out[Clue.REPEATED.value] = length > 1 and item[last] == item[last - 1]
            out[Clue.LAST_IS_ACTION.value] = not is_view[last]
            out[Clue.PAUSE.value] = dwell[last - 1] if length > 1 else 0
            out[Clue.LAST_CLICKS.value] = counts[item[last], Item.CLICKS.value]
            out[Clue.LAST_CLICKS_NOW.value] = counts[item[last], Item.CLICKS_NOW.value]
            for column in range(counts.shape[1]):
                scale = _SHARE if column >= Item.LAST_AGE.value else 4
                out[Clue.COUNTS.value + column] = scale * counts[met[k + 1], column]
        for k in range(met[0]):
            found[0][met[k + 1]] = 0
        met[0] = 0


@inner
def _candidate(found: tuple, item: int) -> int:
    """The item's number among the candidates, to which it is added if it is new."""
    slot, met, sums = found
    if not slot[item]:
        met[0] += 1
        slot[item], met[met[0]] = met[0], item
        for clue in range(_SUMS):
            sums[met[0], clue] = 0
    return slot[item]


@inner
def _first_hop(
    found: tuple,
    sources: int,
    rowptr: np.ndarray,
    neighbour: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
) -> None:
    """The first `sources` candidates are the session's items, the latest first."""
    _, met, sums = found
    total = 0.0
    for source in range(sources):
        total += 1 / (1 + source)
    for source in range(sources):
        a, share = met[source + 1], _SHARE / (1 + source) / total
        for e in range(rowptr[a], rowptr[a + 1]):
            b, k = neighbour[e], _candidate(found, neighbour[e])
            after, together = weights[e, Edge.AFTER.value], weights[e, Edge.SAME_SESSION.value]
            for channel in range(_EDGES * (source == 0)):
                sums[k, channel] = _SHARE * weights[e, channel]
            if source == 1:
                sums[k, Clue.AFTER_PREVIOUS.value] = _SHARE * after
                sums[k, Clue.WITH_PREVIOUS.value] = _SHARE * together
            if b != a:
                sums[k, Clue.AFTER.value] += share * after
                sums[k, Clue.BEFORE.value] += share * weights[e, Edge.BEFORE.value]
                sums[k, Clue.SAME_SESSION.value] += share * together
                sums[k, Clue.NEAR_NOW.value] += share * weights[e, Edge.NEAR_NOW.value]
                sums[k, Clue.NEAR_LATELY.value] += share * weights[e, Edge.NEAR_LATELY.value]
                ratio = (counts[a, Item.CLICKS.value] + 2) / (counts[b, Item.CLICKS.value] + 2)
                sums[k, Clue.COSINE.value] += _SHARE * together * np.sqrt(ratio)
                sums[k, Clue.LINKS.value] += share / 50
                sums[k, Clue.LINKED_ITEMS.value] += 1


@inner
def _second_hop(
    found: tuple,
    strength: np.ndarray,
    rowptr: np.ndarray,
    neighbour: np.ndarray,
    weights: np.ndarray,
) -> None:
    _, met, sums = found
    for k in range(met[0]):
        strength[k] = sums[k + 1, Clue.AFTER.value] + sums[k + 1, Clue.SAME_SESSION.value]
    for bridge in _strongest(strength[: met[0]], _BRIDGES):
        a = met[bridge + 1]
        for e in range(rowptr[a], min(rowptr[a + 1], rowptr[a] + _BEYOND)):
            if neighbour[e] != a:
                onward = weights[e, Edge.AFTER.value] + weights[e, Edge.SAME_SESSION.value]
                sums[_candidate(found, neighbour[e]), Clue.TWO_HOPS.value] += (
                    strength[bridge] * onward
                )


@inner
def _strongest(strength: np.ndarray, most: int) -> np.ndarray:
    values, places = np.empty(most, np.float32), np.empty(min(most, len(strength)), np.int64)
    for k in range(len(strength)):
        if k < most or strength[k] > values[most - 1]:
            insert(values, places, min(k, most - 1), strength[k], k)
    return places
