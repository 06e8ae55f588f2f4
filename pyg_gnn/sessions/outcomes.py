"""A model's scores for labelled sessions, and every metric of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.models.purchase_objective import SessionObjective
from pyg_gnn.sessions.challenge import Challenge, Thresholds
from pyg_gnn.sessions.scoring import Scored
from pyg_gnn.training import metrics
from pyg_gnn.training.evaluation import join_outputs
from pyg_gnn.training.objective import Metrics, Outputs

CLICKS_SEEN = {"1": 1, "2": 2, "3": 3, "4": 4, "5": 5, "6-10": 10, "11+": np.inf}  # upper ends


@dataclass(frozen=True)
class Outcomes:
    log: ClickLog
    outputs: Outputs  # what `SessionObjective.predict` gives for it
    nodes: np.ndarray  # [sessions] distinct items clicked
    prefixes: "Outcomes | None" = None  # for a live model, those of the sessions' beginnings
    parent: np.ndarray | None = None  # [prefixes] the session of each of those

    @classmethod
    def of(cls, log: ClickLog, chunks: Iterable[Scored]) -> Self:
        parts = [(c.outputs, np.diff(c.graphs["node_ptr"])) for c in map(Scored.of_items, chunks)]
        outputs, nodes = zip(*parts, strict=True)
        return cls(log, join_outputs(outputs), np.concatenate(nodes))

    @property
    def main(self) -> "Outcomes":
        """What the model's first metrics are of."""
        return self.prefixes or self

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
            item_count=self.log.fields["item_count"][self.labels],
        )

    def metrics(self, thresholds: Thresholds | None) -> Metrics:
        """Over all `prefixes` if there are any, else over the sessions."""
        main = self.main
        labels, score = main.labels, main.score
        basic = SessionObjective().metrics(main.outputs)
        low, high = metrics.auc_interval(labels, score, self.parent)
        found = {"auc": basic["auc"], "auc_low": low, "auc_high": high}
        found["average_precision"] = metrics.average_precision(labels, score)
        found["calibration_error"] = metrics.calibration_error(labels, score)
        found |= basic
        if thresholds and not self.prefixes and self.challenge:  # It is of whole sessions.
            found |= self.challenge.metrics(thresholds)
        if self.prefixes:
            clicks = np.diff(main.log.click_ptr)
            bucket = np.searchsorted(list(CLICKS_SEEN.values()), clicks)
            for i, name in enumerate(CLICKS_SEEN):
                found[f"auc_after_{name}_clicks"] = metrics.auc(
                    labels[bucket == i], score[bucket == i]
                )
            found["auc_at_last_click"] = metrics.auc(self.labels, self.score)
        return found

    def metrics_of(self, score: np.ndarray) -> Metrics:
        """The first metrics, had a baseline given the `main` examples these scores."""
        labels = self.main.labels
        measures = (
            metrics.auc,
            metrics.average_precision,
            metrics.calibration_error,
            metrics.log_loss,
        )
        return {measure.__name__: measure(labels, score) for measure in measures}
