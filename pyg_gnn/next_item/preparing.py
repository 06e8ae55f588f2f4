"""A split log as the batches that the networks learn from, and the model that comes of them.

The reranker must learn how far to trust counts and embeddings on sessions that neither has seen.
So the latest training sessions are set aside for it, and only afterwards counted and learned.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from pyg_gnn.data.clicks.item_graph import ItemGraph
from pyg_gnn.data.clicks.sequences import Sequences
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.splits import Split, own_generator
from pyg_gnn.errors import InputError
from pyg_gnn.io.table import thinned
from pyg_gnn.loaders.base import RowLoader
from pyg_gnn.loaders.sequence_loader import SequenceLoader
from pyg_gnn.models.next_item_objective import SampledSoftmax
from pyg_gnn.models.reranker import RerankObjective
from pyg_gnn.next_item.config import NextItemConfig, defaults_for
from pyg_gnn.next_item.encoder import ItemAttributes, SequenceEncoder
from pyg_gnn.next_item.model import NextItemModel
from pyg_gnn.next_item.network import Recommender, session_network
from pyg_gnn.next_item.report import findings
from pyg_gnn.next_item.scoring import Ranker
from pyg_gnn.progress import working
from pyg_gnn.runs import Findings, Prepared, Scores, Setup, Trial
from pyg_gnn.runs.weekly import fewer_epochs, load_what_fits
from pyg_gnn.training import TrainConfig, fit, ranks
from pyg_gnn.training.seeding import seeded

_LATE_SHARE, _LATE_CLICKS, _MOST_LATE_SHARE = 0.07, 5000, 0.3  # A small log sets aside more.
_FEWEST_SHORTLISTS, _MOST_SHORTLISTS = 100, 60_000  # that the reranker learns from
_WATCHED_CLICKS = 5000  # of validation, after each epoch


class PreparedSequences(Prepared):
    scores_training = False  # The counts hold those sessions' own targets.

    def __init__(self, config: NextItemConfig, examples: Examples, split: Split) -> None:
        super().__init__(config, examples, split)
        (log, views, table), rows = examples.data, split.rows("train")
        if not len(rows):
            raise InputError("No session is left to train on. Bring more, or hold out less.")
        moments = examples.order if examples.times is None else examples.times
        train = log.take(rows[np.argsort(np.asarray(moments)[rows], kind="stable")])
        self.encoder = SequenceEncoder.fit(train, views)
        if (earlier := examples.earlier) is not None:
            catalogue = self.encoder.catalogue.grown_from(earlier.encoder.catalogue)
            self.encoder = replace(earlier.encoder, catalogue=catalogue)
            self._moved = self.encoder.numbers(earlier.encoder.catalogue.ids)  # each earlier item
        self.attributes = ItemAttributes.of(self.encoder.catalogue.ids, train, table, self.check)
        self.train = _known_clicks(self.encoder.encode(train))
        if not self.train.is_target.any():
            raise InputError("No training session has two clicks on items. Bring more sessions.")
        self.check.notes["items in the training sessions"] = self.encoder.num_items
        clicks = len(self.train.item)
        late = min(max(_LATE_SHARE * clicks, _LATE_CLICKS), _MOST_LATE_SHARE * clicks)
        self.early = len(self.train)  # the sessions before those that are set aside
        if late >= 2 * _FEWEST_SHORTLISTS:
            self.early = int(self.train.ptr.searchsorted(clicks - late))

    def candidates(self) -> dict[str, NextItemConfig]:
        sizes = len(self.train), len(self.train.item) - len(self.train) // 2
        defaults = defaults_for(*sizes)
        if self.examples.earlier:
            defaults["epochs"] = fewer_epochs(defaults["epochs"])
        return {"model": self.config.with_defaults(**defaults)}

    def search_space(self, config: Any) -> dict[str, Any]:
        space = super().search_space(config) | {"dropout": (0, 0.5), "negatives": [480, 992, 2016]}
        return space if self.examples.earlier else space | {"hidden": [32, 64, 128]}

    @torch.no_grad()
    def carry_over(self, network: Any, config: Any) -> None:
        """What its attributes added to an item is now its own, as those are encoded anew."""
        earlier = self.examples.earlier.network.sessions
        load_what_fits(
            network, {k: v for k, v in earlier.state_dict().items() if "items." not in k}
        )
        network.items.own.weight[self._moved] = earlier.items.unscaled(
            torch.arange(len(self._moved))
        )

    def setup(self, config: Any) -> Setup:
        network = session_network(config, self.attributes, len(self.encoder.kinds))
        loader = SequenceLoader(self.train, np.arange(self.early), config.batch_size, shuffle=True)
        return Setup(network, loader, self._watched, self._objective(config, self.early))

    def model(self, *trials: Trial) -> NextItemModel:
        config, device = trials[0].config, ranks.pick_device(trials[0].config.device)
        with seeded(config.seed, torch.device("cpu")):
            network = Recommender(trials[0].network).to(device).eval()
        if self.examples.earlier:
            network.reranker.load_state_dict(self.examples.earlier.network.reranker.state_dict())
        if self.early < len(self.train):
            self._fit_reranker(network, config)
            self._learn_late_sessions(network, config)
        return NextItemModel(
            config=config,
            network=network,
            encoder=self.encoder,
            graph=self._graph(len(self.train)),
            inferred=self.examples.data.log.inferred,
        )

    def score(self, model: NextItemModel, part: str) -> Scores:
        rows = self.split.rows(part)
        rows = thinned(rows, 10_000) if part == "train" else rows
        return model.score_log(self.examples.data.log.take(rows))

    def findings(self, model: NextItemModel, scores: dict[str, Scores], part: str) -> Findings:
        return findings(model, part, *scores[part].details)

    def _fit_reranker(self, network: Recommender, config: NextItemConfig) -> None:
        late = self.train.take(np.arange(self.early, len(self.train)))
        # Each shortlist costs a score for every item, so a large catalogue gets fewer.
        most = min(max(4 * 10**9 // self.encoder.num_items, 10_000), _MOST_SHORTLISTS)
        targets = np.flatnonzero(late.is_target)
        targets = np.sort(own_generator(config.seed, "lessons").permutation(targets)[:most])
        shortlists = Ranker(network, self._graph(self.early)).shortlists(late, targets)
        if (count := len(shortlists.place)) < _FEWEST_SHORTLISTS:
            return
        sample = thinned(torch.arange(count), 2000)
        network.reranker.standardise(
            shortlists.features[sample][shortlists.log_chance[sample, :-1].isfinite()]
        )
        shared = config.model_dump(include={"seed", "device", "deterministic", "max_steps"})
        how = TrainConfig(**shared, epochs=3, lr=0.01, schedule="cosine")
        loader = RowLoader(shortlists, min(max(count // 100, 16), 128))
        fit(network.reranker, loader, objective=RerankObjective(), config=how)

    def _learn_late_sessions(self, network: Recommender, config: Any) -> None:
        """Beside as many early ones, so that those are not forgotten."""
        late = np.arange(self.early, len(self.train))
        early = own_generator(config.seed, "replay").integers(self.early, size=len(late))
        loader = SequenceLoader(self.train, np.append(late, early), config.batch_size, shuffle=True)
        objective = self._objective(config, len(self.train))
        how = config.replace(epochs=2, lr=config.lr / 2)
        fit(network.sessions, loader, objective=objective, config=how)

    def _graph(self, sessions: int) -> ItemGraph:
        with working("Counting items"):
            graph = ItemGraph.of(self.train.take(np.arange(sessions)), self.encoder.num_items)
            earlier = self.examples.earlier
            return graph.after(earlier.graph, self._moved) if earlier else graph

    def _objective(self, config: NextItemConfig, sessions: int) -> SampledSoftmax:
        items = self.train.item[: self.train.ptr[sessions]]
        clicks = torch.from_numpy(np.bincount(items, minlength=self.encoder.num_items))
        if self.examples.earlier:  # Its items are still ranked, so they are still drawn.
            clicks[self._moved] += 1
        return SampledSoftmax(clicks, config.negatives, ranks.pick_device(config.device))

    @cached_property
    def _watched(self) -> SequenceLoader | None:
        log, rows = self.examples.data.log, self.split.rows("validation")
        most = max(_WATCHED_CLICKS * len(self.train) // len(self.train.item), 1)
        clicks = _known_clicks(self.encoder.encode(log.take(thinned(rows, most))))
        has_targets = clicks.is_target.any()
        return SequenceLoader(clicks, np.arange(len(clicks)), most) if has_targets else None


def _known_clicks(clicks: Sequences) -> Sequences:
    return clicks.only(clicks.item >= 0, clicks.whole())[0]
