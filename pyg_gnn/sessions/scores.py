"""A model's scores for labelled sessions, and every metric of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pyg_gnn.datasets import SessionDataset
from pyg_gnn.io.click_log import ClickLog
from pyg_gnn.sessions.challenge import Challenge, Thresholds
from pyg_gnn.training import metrics
from pyg_gnn.training.objective import Metrics, Outputs
from pyg_gnn.training.session_objective import SessionObjective

CLICKS_SEEN = {"1": 1, "2": 2, "3": 3, "4": 4, "5": 5, "6-10": 10, "11+": np.inf}  # upper ends


@dataclass(frozen=True)
class Scores:
    outputs: Outputs  # what `SessionObjective.predict` gives
    nodes: np.ndarray  # [sessions] distinct items clicked
    log: ClickLog
    positions: np.ndarray  # [sessions] in `log`

    @classmethod
    def of(cls, dataset: SessionDataset, outputs: Outputs) -> Self:
        at = dataset.positions
        return cls(outputs, np.diff(dataset.node_ptr.numpy())[at], dataset.click_log, at)

    @property
    def labels(self) -> np.ndarray:
        return self.outputs["y"].numpy()

    @property
    def score(self) -> np.ndarray:
        return self.outputs["score"].numpy()

    @cached_property
    def challenge(self) -> Challenge | None:
        """None without item scores or item labels."""
        if "bought" not in self.outputs or self.log.purchases is None:
            return None
        buying = self.outputs["buying"]
        return Challenge(
            score=self.score,
            bought=self.labels,
            ptr=np.append(0, np.cumsum(self.nodes[self.labels])),
            item_score=self.outputs["item_score"][buying].numpy(),
            item_bought=self.outputs["bought"][buying].numpy(),
            item_count=self.log.purchases.item_count[self.positions[self.labels]],
        )

    def metrics(self, thresholds: Thresholds | None, live: bool) -> Metrics:
        labels, score = self.labels, self.score
        basic, (low, high) = (
            SessionObjective().metrics(self.outputs),
            metrics.auc_interval(labels, score),
        )
        found = {"auc": basic["auc"], "auc_low": low, "auc_high": high}
        found["average_precision"] = metrics.average_precision(labels, score)
        found["calibration_error"] = metrics.calibration_error(labels, score)
        found |= basic
        if thresholds and self.challenge:
            found |= self.challenge.metrics(thresholds)
        if live:
            clicks = np.diff(self.log.click_ptr)[self.positions]
            bucket = np.searchsorted(list(CLICKS_SEEN.values()), clicks)
            for i, name in enumerate(CLICKS_SEEN):
                found[f"auc_after_{name}_clicks"] = metrics.auc(
                    labels[bucket == i], score[bucket == i]
                )
        return found

    def trivial(self, purchase_rate: float) -> Metrics:
        """The metrics of giving every session the training sessions' purchase rate."""
        labels, score = self.labels, np.full(len(self.labels), purchase_rate)
        measures = (
            metrics.auc,
            metrics.average_precision,
            metrics.calibration_error,
            metrics.log_loss,
        )
        return {measure.__name__: measure(labels, score) for measure in measures}
