"""The RecSys Challenge 2015: its score, the two thresholds that maximise it, and its file.

A session that is predicted to buy earns |Sb|/|S| plus the Jaccard index of its predicted and bought
items if it did buy, and loses |Sb|/|S| if not. S is all sessions, and Sb those that bought.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.errors import InputError
from pyg_gnn.ops.spans import join_ranges


class Thresholds(NamedTuple):
    session: float
    item: float


@dataclass(frozen=True, kw_only=True)
class Challenge:
    score: np.ndarray  # [S]
    bought: np.ndarray  # [S] bool
    # The rest is of the buying sessions alone.
    ptr: np.ndarray  # [Sb + 1] their clicked items
    item_score: np.ndarray
    item_bought: np.ndarray
    item_count: np.ndarray  # [Sb] bought items, clicked or not

    def best_thresholds(self) -> Thresholds:
        order = np.argsort(-self.score, kind="stable")
        ranked = self.score[order]
        ends = np.flatnonzero(np.append(ranked[1:] < ranked[:-1], True))  # never cut between ties
        candidates = []
        for item in np.arange(1, 20) / 20:
            totals = np.cumsum(self._gains(item)[order])[ends]
            candidates.append((totals.max(), float(ranked[ends[totals.argmax()]]), float(item)))
        return Thresholds(*max(candidates)[1:])

    def metrics(self, thresholds: Thresholds) -> dict[str, float]:
        score = float(self._gains(thresholds.item)[self.score >= thresholds.session].sum())
        return {
            "item_jaccard": float(self._jaccard(thresholds.item).mean()),
            "recsys_score": score,
            "recsys_share": score / float(self.bought.sum() * (1 + self.bought.mean())),
        }

    def _jaccard(self, threshold: float) -> np.ndarray:
        picked = pick_items(self.ptr, self.item_score, threshold)
        size, hits = (
            np.add.reduceat(a, self.ptr[:-1]) for a in (picked, picked & self.item_bought)
        )
        return hits / (size + self.item_count - hits)

    def _gains(self, threshold: float) -> np.ndarray:
        gains = np.where(self.bought, 1, -1) * self.bought.mean()
        gains[self.bought] += self._jaccard(threshold)
        return gains


def pick_items(ptr: np.ndarray, item_score: np.ndarray, threshold: float) -> np.ndarray:
    """The items that reach the threshold; in a session where none does, the best."""
    best = np.maximum.reduceat(item_score, ptr[:-1])
    return item_score >= np.repeat(np.minimum(best, threshold), np.diff(ptr))


def solution_lines(
    session_ids: pa.Array,
    score: np.ndarray,
    ptr: np.ndarray,
    item_ids: pa.Array,
    item_score: np.ndarray,
    thresholds: Thresholds,
) -> str:
    """A line `session;item,item` for each session that is predicted to buy."""
    buyers = np.flatnonzero(score >= thresholds.session)
    if not len(buyers):
        return ""
    nodes, ptr = join_ranges(ptr[buyers], np.diff(ptr)[buyers])
    picked = pick_items(ptr, item_score[nodes], thresholds.item)
    sessions, items = session_ids.take(buyers), item_ids.take(nodes[picked])
    for ids in (sessions, items):
        if len(unfit := ids.filter(pc.match_substring_regex(ids, "[;,\r\n]"))):
            raise InputError(
                f"The id {unfit[0].as_py()!r} holds a separator of the solution file, which has no "
                "quoting. Use --items-out."
            )
    lists = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(picked))[ptr], items)
    joined = pc.binary_join(lists, pa.scalar(",", items.type)).to_pylist()
    return "".join(f"{s};{i}\n" for s, i in zip(sessions.to_pylist(), joined, strict=True))
