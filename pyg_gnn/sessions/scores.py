"""A model's scores for labelled sessions, and every metric of them."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import torch

from pyg_gnn.datasets import SessionDataset
from pyg_gnn.sessions.challenge import Challenge, Thresholds
from pyg_gnn.sessions.objective import SessionObjective
from pyg_gnn.training import metrics
from pyg_gnn.training.objective import Metrics, Outputs

CLICKS_SEEN = {"1": 1, "2": 2, "3": 3, "4": 4, "5": 5, "6-10": 10, "11+": np.inf}  # upper ends


@dataclass(frozen=True)
class Scores:
    outputs: Outputs  # what `SessionObjective.predict` gives
    nodes: np.ndarray  # [sessions] distinct items clicked
    clicks: np.ndarray  # [sessions]
    item_count: np.ndarray  # [sessions] distinct items bought

    @classmethod
    def of(cls, dataset: SessionDataset, outputs: Outputs) -> Self:
        at, log, ptr = dataset.positions, dataset.click_log, dataset.node_ptr.numpy()
        item_count = log.purchases.item_count[at] if log.purchases else np.zeros(len(at))
        return cls(
            outputs, ptr[at + 1] - ptr[at], log.click_ptr[at + 1] - log.click_ptr[at], item_count
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        outputs = {
            key: torch.cat([part.outputs[key] for part in parts]) for key in parts[0].outputs
        }
        rest = (np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)[1:])
        return cls(outputs, *rest)

    @property
    def labels(self) -> np.ndarray:
        return self.outputs["y"].numpy()

    @property
    def score(self) -> np.ndarray:
        return self.outputs["score"].numpy()

    @cached_property
    def challenge(self) -> Challenge | None:
        """None without item scores or item labels."""
        if "bought" not in self.outputs:
            return None
        buying = self.outputs["buying"]
        return Challenge(
            score=self.score,
            bought=self.labels,
            ptr=np.append(0, np.cumsum(self.nodes[self.labels])),
            item_score=self.outputs["item_score"][buying].numpy(),
            item_bought=self.outputs["bought"][buying].numpy(),
            item_count=self.item_count[self.labels],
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
            bucket = np.searchsorted(list(CLICKS_SEEN.values()), self.clicks)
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
