"""A split log as the batches that a network learns from, and the model that comes of it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from pyg_gnn.data.clicks.encoder import Lookups, SessionEncoder
from pyg_gnn.data.clicks.input_encoder import InputEncoder
from pyg_gnn.data.clicks.item_rates import assign_folds
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.prefixes import LEARNED_PREFIXES, MEASURED_PREFIXES, prefixes_of
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.splits import Split
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.io.table import thinned
from pyg_gnn.loaders.session_loader import PrefixLoader, SessionLoader
from pyg_gnn.models.purchase_objective import SessionObjective
from pyg_gnn.progress import working
from pyg_gnn.runs import Findings, Prepared, Scores, Setup, Trial
from pyg_gnn.runs.weekly import fewer_epochs
from pyg_gnn.sessions.checks import check_training
from pyg_gnn.sessions.choosing_inputs import choose_inputs, inherit_inputs
from pyg_gnn.sessions.config import SessionConfig, defaults_for
from pyg_gnn.sessions.importance import importance, logistic_baseline
from pyg_gnn.sessions.model import SessionModel
from pyg_gnn.sessions.network import Shape, carry_over, inputs_of, untrained_network
from pyg_gnn.sessions.report import decision, describe, what_matters
from pyg_gnn.sessions.scoring import Scorer
from pyg_gnn.training.seeding import seeded

SAMPLE = 200_000  # the sessions that are scored for the "train" metrics, and for the thresholds


class PreparedSessions(Prepared):
    """The long work waits until it is needed, so that the check of the data is printed first."""

    def __init__(self, config: SessionConfig, examples: Examples, split: Split) -> None:
        super().__init__(config, examples, split)
        self.dataset: SessionDataset = examples.data.sessions
        self.check, log = check_training(config, self.dataset, split), self.dataset.click_log
        tables, train, self.earlier = examples.data.tables, split.rows("train"), examples.earlier
        if self.earlier:
            inputs = self.earlier.encoder.inputs
            self._inputs = inherit_inputs(config, inputs, log, train, tables, self.check)
        else:
            self._inputs = choose_inputs(config, log, train, tables, self.check)

    def candidates(self) -> dict[str, SessionConfig]:
        defaults = defaults_for(len(self.dataset))
        if self.earlier:
            defaults["epochs"] = fewer_epochs(defaults["epochs"])
        return {"model": self.config.with_defaults(**defaults)}

    def search_space(self, config: Any) -> dict[str, Any]:
        space = super().search_space(config) | {"dropout": (0, 0.4)}
        space |= {"weight_decay": (config.weight_decay / 10, config.weight_decay * 10)}
        return space if self.earlier else space | {"hidden": [32, 64, 128], "layers": [1, 2]}

    def carry_over(self, network: Any, config: Any) -> None:
        carry_over(network, self._encoder, self.earlier.network, self.earlier.encoder)

    def setup(self, config: Any) -> Setup:
        with working("Counting items"):
            train, validation = self._learned["train"], self._learned.get("validation")
            network = untrained_network(config, self._shape(config), self.sessions, train)
        train = inputs_of(network, train)
        loader = (
            PrefixLoader(train, self.sessions, config.batch_size)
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
            inferred=self._log.inferred,
        )
        if model.shape.scores_items:
            part = "validation" if self.split.sizes["validation"] else "train"
            model.fit_thresholds(
                self._log.take(thinned(self.split.rows(part), SAMPLE)), self._scorer(model)
            )
        return model

    def examples_of(self, part: str) -> SessionDataset:
        """Encoded: the part's sessions, or for a live model their prefixes."""
        config, rows = self.config, self.split.rows(part)
        if not config.live:
            return self.sessions.at(rows)
        learned = min(max(len(rows), 2_000_000), LEARNED_PREFIXES)
        limit = learned if part == "train" else MEASURED_PREFIXES
        prefixes = prefixes_of(self._log, rows, config.min_clicks, config.seed, limit).log
        return self._encoded(SessionDataset(prefixes))

    def score(self, model: SessionModel, part: str) -> Scores:
        return model.score(
            replace(self.examples, data=(self._log, self._scorer(model))), self._scored_rows(part)
        )

    def findings(self, model: SessionModel, scores: dict[str, Scores], part: str) -> Findings:
        outcomes, rate = scores[part].details, scores["train"].details.main.labels.mean()
        of_sessions = outcomes.labels if self.config.live else None
        main, config, scorer = outcomes.main, model.config, self._scorer(model)
        lead, charts = describe(part, main.labels, main.score, of_sessions)
        chosen_on = "validation" if "validation" in scores else "train"
        pairs = [(o.labels, o.score) for o in (scores[chosen_on].details.main, main)]
        charts.append(decision(chosen_on, *pairs, cost=config.cost, margin=config.margin))
        baselines = {f"{part}, with no model": outcomes.metrics_of(np.full(len(main.labels), rate))}
        if config.model == "purchase":
            charts.append(what_matters(importance(scorer, main.log)))
            simple = logistic_baseline(scorer, scores["train"].details.main.log, main.log)
            baselines[f"{part}, logistic regression"] = outcomes.metrics_of(simple)
        generated = (config.data or "").startswith("demo")
        return Findings(
            "Purchases" + " in a generated demo shop" * generated, lead, charts, baselines
        )

    @property
    def _embedded(self) -> dict[str, int]:
        """How many ids had an embedding in the earlier model. They keep it, however rare now."""
        shape = self.earlier and self.earlier.shape
        return (
            {"item": shape.embedded_items, "category": shape.embedded_categories} if shape else {}
        )

    @cached_property
    def _encoder(self) -> SessionEncoder:
        train = self.dataset.at(self.split.rows("train"))
        encoder = SessionEncoder.fit(train.click_log, train.values, self._inputs)
        return encoder.grown_from(self.earlier.encoder, self._embedded) if self.earlier else encoder

    @cached_property
    def _log(self) -> ClickLog:
        """With folds, so that no training session sees its own purchase in the items' rates."""
        with seeded(self.config.seed, torch.device("cpu")):
            fold = assign_folds(self.dataset.len(), self.split.rows("train"))
        return self.dataset.click_log.with_fields(fold=fold.numpy())

    @cached_property
    def sessions(self) -> SessionDataset:
        """The whole training sessions, encoded. A live model only counts their ids."""
        whole = self.dataset.with_fields(fold=torch.from_numpy(self._log.fields["fold"]))
        return self._encoded(whole, ids_only=self.config.live).at(self.split.rows("train"))

    @cached_property
    def _learned(self) -> dict[str, SessionDataset]:
        return {p: self.examples_of(p) for p in ("train", "validation") if self.split.sizes[p]}

    @cached_property
    def _fullest_shape(self) -> Shape:
        return Shape.of(self._encoder, self.sessions, self._embedded)

    def _shape(self, config: SessionConfig) -> Shape:
        unused = {} if config.model == "purchase" else {"scores_items": False, "needs_time": False}
        return replace(self._fullest_shape, **unused)

    def _encoded(self, dataset: SessionDataset, ids_only: bool = False) -> SessionDataset:
        graphs = {name: array.numpy() for name, array in dataset.fields.items()}
        graphs |= {"node_ptr": dataset.node_ptr.numpy(), "edge_ptr": dataset.edge_ptr.numpy()}
        encoder = replace(self._encoder, inputs=InputEncoder()) if ids_only else self._encoder
        encoded = encoder.encode(graphs, self._lookups)
        return dataset.with_fields(
            **{n: a if a is None else torch.from_numpy(a) for n, a in encoded.items()}
        )

    @cached_property
    def _lookups(self) -> Lookups:
        return self._encoder.lookups(self.dataset.click_log)

    def _scorer(self, model: SessionModel) -> Scorer:
        return Scorer(model.network, self._encoder, self._lookups)

    def _scored_rows(self, part: str) -> np.ndarray:
        rows = self.split.rows(part)
        return thinned(rows, SAMPLE) if part == "train" else rows
