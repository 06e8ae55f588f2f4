"""A split log as the batches that a network learns from, and the model that comes of it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from pyg_gnn.data.clicks.encoder import SessionEncoder
from pyg_gnn.data.clicks.item_rates import assign_folds
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.prefixes import prefixes_of
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.splits import Split
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.io.table import thinned
from pyg_gnn.loaders.session_loader import PrefixLoader, SessionLoader
from pyg_gnn.models.purchase_objective import SessionObjective
from pyg_gnn.progress import working
from pyg_gnn.runs import Findings, Prepared, Scores, Setup, Trial
from pyg_gnn.sessions.checks import check_training
from pyg_gnn.sessions.config import SessionConfig, defaults_for
from pyg_gnn.sessions.model import SessionModel
from pyg_gnn.sessions.network import Shape, inputs_of, untrained_network
from pyg_gnn.sessions.report import describe
from pyg_gnn.training.seeding import seeded

TRAIN_SAMPLE = 200_000  # the training sessions that are scored for the "train" metrics


class PreparedSessions(Prepared):
    """The long work waits until it is needed, so that the check of the data is printed first."""

    def __init__(self, config: SessionConfig, examples: Examples, split: Split) -> None:
        super().__init__(config, examples, split)
        self.dataset: SessionDataset = examples.data
        self.check = check_training(config, self.dataset, split)

    def candidates(self) -> dict[str, SessionConfig]:
        return {"model": self.config.with_defaults(**defaults_for(len(self.dataset)))}

    def setup(self, config: Any) -> Setup:
        with working("Counting items"):
            train, validation = self._learned["train"], self._learned.get("validation")
            network = untrained_network(config, self._shape(config), self._sessions, train)
        train = inputs_of(network, train)
        loader = (
            PrefixLoader(train, self._sessions, config.batch_size)
            if config.live
            else SessionLoader(train, config.batch_size, shuffle=True)
        )
        watched = None if validation is None else inputs_of(network, validation)
        return Setup(network, loader, watched, SessionObjective(config.monitor))

    def model(self, *trials: Trial) -> SessionModel:
        config, network = trials[0].config, trials[0].network
        model = SessionModel(
            config=config,
            network=network,
            encoder=self._encoder,
            shape=self._shape(config),
            stops_at_purchase=config.live,
        )
        if model.shape.scores_items:
            part = "validation" if self.split.sizes["validation"] else "train"
            model.fit_thresholds(self._log.take(self._scored_rows(part)))
        return model

    def score(self, model: SessionModel, part: str) -> Scores:
        return model.score(replace(self.examples, data=self._log), self._scored_rows(part))

    def findings(self, model: SessionModel, scores: dict[str, Scores], part: str) -> Findings:
        outcomes, rate = scores[part].details, scores["train"].details.main.labels.mean()
        of_sessions = outcomes.labels if self.config.live else None
        return Findings(
            "Purchases in a generated demo shop" if self.config.data == "demo" else "Purchases",
            *describe(part, outcomes.main.labels, outcomes.main.score, of_sessions),
            baselines={f"{part}, with no model": outcomes.without_a_model(rate)},
        )

    @cached_property
    def _encoder(self) -> SessionEncoder:
        train = self.dataset.at(self.split.rows("train"))
        return SessionEncoder.fit(train.click_log, train.values)

    @cached_property
    def _log(self) -> ClickLog:
        """With folds, so that no training session sees its own purchase in the items' rates."""
        with seeded(self.config.seed, torch.device("cpu")):
            fold = assign_folds(self.dataset.len(), self.split.rows("train"))
        return self.dataset.click_log.with_fields(fold=fold.numpy())

    @cached_property
    def _sessions(self) -> SessionDataset:
        """The whole training sessions, encoded."""
        whole = self.dataset.with_fields(fold=torch.from_numpy(self._log.fields["fold"]))
        return self._encoded(whole).at(self.split.rows("train"))

    @cached_property
    def _learned(self) -> dict[str, SessionDataset]:
        """What is trained and validated on: the sessions, or for a live model their prefixes."""
        config, parts = self.config, {}
        for part in ("train", "validation"):
            if len(rows := self.split.rows(part)) and config.live:
                prefixes = prefixes_of(self._log, rows, config.min_clicks, config.seed).log
                parts[part] = self._encoded(SessionDataset(prefixes))
            elif len(rows):
                parts[part] = self._sessions.at(rows)
        return parts

    @cached_property
    def _fullest_shape(self) -> Shape:
        return Shape.of(self._encoder, self._sessions)

    def _shape(self, config: SessionConfig) -> Shape:
        unused = {} if config.model == "purchase" else {"scores_items": False, "needs_time": False}
        return replace(self._fullest_shape, **unused)

    def _encoded(self, dataset: SessionDataset) -> SessionDataset:
        graphs = {name: array.numpy() for name, array in dataset.fields.items()}
        encoded = self._encoder.encode(graphs, self._encoder.lookups(dataset.click_log))
        return dataset.with_fields(**{n: torch.from_numpy(a) for n, a in encoded.items()})

    def _scored_rows(self, part: str) -> np.ndarray:
        rows = self.split.rows(part)
        return thinned(rows, TRAIN_SAMPLE) if part == "train" else rows
