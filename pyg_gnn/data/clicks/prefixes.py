"""The beginnings of sessions, on which a live model is trained and measured."""

from typing import NamedTuple

import numpy as np

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.splits import own_generator
from pyg_gnn.ops.spans import join_ranges

# 1, 2, 3, 4, 5, 6, 8, 10, 13, ...: the same for every session, so that a prefix's length says
# nothing of what follows it, and sparse, so that a long session's prefixes cost linear time.
PREFIX_LENGTHS = np.union1d(np.arange(1, 7), (1.3 ** np.arange(54)).astype(np.int64))
# Beyond so many, a random sample of them is as good: to measure, and to learn from.
MEASURED_PREFIXES, LEARNED_PREFIXES = 500_000, 3_000_000


class PrefixLog(NamedTuple):
    log: ClickLog  # each prefix as a session
    parent: np.ndarray  # [prefixes] the position of its session in the whole log


def prefixes_of(
    log: ClickLog,
    sessions: np.ndarray,
    min_clicks: int = 1,
    seed: int = 0,
    limit: int = MEASURED_PREFIXES,
) -> PrefixLog:
    """Those of `sessions`. Shorter ones than `min_clicks` would give away that more is to come."""
    lengths = np.union1d(PREFIX_LENGTHS[min_clicks <= PREFIX_LENGTHS], [min_clicks])
    count = np.searchsorted(lengths, np.diff(log.click_ptr)[sessions], side="right")
    parent, clicks = np.repeat(sessions, count), lengths[join_ranges(0 * count, count)[0]]
    if len(parent) > limit:
        kept = own_generator(seed, "prefixes").random(len(parent)) < limit / len(parent)
        parent, clicks = parent[kept], clicks[kept]
    return PrefixLog(log.take(parent, clicks), parent)
