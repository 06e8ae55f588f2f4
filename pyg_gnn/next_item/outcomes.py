"""How good some lists were, for all targets and apart for repeated and new ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pyg_gnn.data.clicks.sequences import Prefixes, Sequences
from pyg_gnn.training.objective import Metrics

TOP = 20


@dataclass(frozen=True)
class Outcomes:
    """The P targets of some sessions: every view after a first click."""

    clicks: Sequences
    is_repeat: np.ndarray  # [P] whether the session had the item before
    num_items: int

    @classmethod
    def of(cls, clicks: Sequences, own_codes: np.ndarray, num_items: int) -> "Outcomes":
        """The log's `own_codes` of the items tell unknown ones apart."""
        pairs = pd.Series((clicks.session.astype(np.int64) << 32) + own_codes)
        return cls(clicks, pairs.duplicated().to_numpy()[clicks.is_target], num_items)

    @cached_property
    def prefixes(self) -> Prefixes:
        return self.clicks.before(np.flatnonzero(self.clicks.is_target))

    def ranks(self, lists: np.ndarray) -> np.ndarray:
        """[P] from one. A miss has infinity, as has an item that the model does not know."""
        hits = (lists == self.clicks.item[self.prefixes.stop, None]) & (lists >= 0)
        return np.where(hits.any(1), hits.argmax(1) + 1, np.inf)

    def metrics(self, lists: np.ndarray) -> Metrics:
        ranks, found = self.ranks(lists), dict[str, float]()
        gains = {"hit_rate": ranks <= TOP, "mrr": 1 / ranks, "ndcg": 1 / np.log2(ranks + 1)}
        groups = {
            "": np.ones(len(ranks), bool),
            "_repeated": self.is_repeat,
            "_new": ~self.is_repeat,
        }
        for suffix, rows in groups.items():
            values = {
                name: gain[rows].mean() if rows.any() else np.nan for name, gain in gains.items()
            }
            listed = np.bincount(lists[rows].ravel() + 1, minlength=1)[1:]
            values["coverage"] = np.count_nonzero(listed) / self.num_items if rows.any() else np.nan
            found |= {f"{name}_{TOP}{suffix}": float(value) for name, value in values.items()}
        return found | {"share_repeated": float(self.is_repeat.mean())}
