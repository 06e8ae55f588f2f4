"""From the settings that were given to the models that are worth trying, each fully specified.

Every kind of model first gets a short trial, and what is left of the time budget goes to those
that lead. Time is estimated from sizes and never read from a clock, so a run gives the same model
on any machine.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyg_gnn.loaders import GraphTensors
from pyg_gnn.nodes.config import ModelName, NodeConfig
from pyg_gnn.ops import CSR
from pyg_gnn.runs import Trial
from pyg_gnn.runs.fitting import BORROWED_ONE_IN

MAX_FULL_BATCH = 2_000_000  # directed edges, with 20 more for each node
MIN_VALIDATION = 10
SAMPLED_STEPS = 1500
UNSUPERVISED_STEPS = 200
TRIAL_STEPS, LONG_STEPS = 120, 600  # of a deep network on the whole graph
_FEWEST_STEPS = 40  # below which a trial shows nothing, whatever the budget
_STEPS_PER_EPOCH = 10
_SHALLOW_SHARE, _TRIAL_SHARE = 0.1, 0.2  # of the budget, for one trial
_MOST_GROWTH = 1.25  # of a search's trial over the default, in time
_BEHIND, _FAR_BEHIND, _NOTHING_TO_GAIN = 0.01, 0.08, 0.995  # in quality
_WIDE = 64  # features
_MANY_NODES = 200_000  # Inference holds three hidden vectors for each.


class Sizes(NamedTuple):
    nodes: int
    edges: int  # directed
    features: int
    stored: float | None  # features a node, if they are sparse
    has_edge_data: bool

    @classmethod
    def of(cls, graph: GraphTensors) -> "Sizes":
        (nodes, features), edges = graph.x.shape, len(graph.adjacency.col)
        stored = len(graph.x.col) / nodes if isinstance(graph.x, CSR) else None
        return cls(nodes, edges, features, stored, graph.edge_attr is not None)


@dataclass(frozen=True)
class CandidatePlan:
    """The kinds of model fail on different graphs.

    "linear" ignores the edges; "sage" keeps a node apart from its neighbours, who may be unlike
    it; "gcn" mixes them, and "diffusion" does so over many hops. "deep" needs many labels.
    """

    config: NodeConfig
    graph: Sizes
    num_train: int
    num_validation: int
    has_direction: bool

    def first(self) -> dict[str, NodeConfig]:
        """One, if the settings name a model. Otherwise validation is to choose among several."""
        config, names = self.config, self._names()
        if len(names) == 1:
            return self._both_ways(names[0], 1.0, LONG_STEPS)
        found: dict[str, NodeConfig] = {
            n: self._complete(config.replace(model=n), _SHALLOW_SHARE) for n in names[:-1]
        }
        # Many dense columns and few labels call for a far stronger penalty than any of those has.
        strong = 0.25 * self.graph.features / self.num_train
        if config.weight_decay is None and strong > 0.002 and self.graph.stored is None:
            found["linear-shrunk"] = found["linear"].replace(weight_decay=strong)
        return found | self._both_ways("deep", _TRIAL_SHARE, TRIAL_STEPS)

    def further(self, trials: dict[str, Trial]) -> dict[str, NodeConfig]:
        """The next one that is worth its time, if there is any."""
        if len(self._names()) == 1:
            return {}
        left = 1 - sum(map(self._seconds, trials.values())) / self.config.time_budget
        for name, config in self._ideas(trials, left):
            if name not in trials:
                return {name: config}
        return {}

    def affords(self, config: NodeConfig, default: Trial) -> bool:
        """A search's trial may cost about what the `default` did, or little of the budget."""
        seconds = self._steps(config, len(default.history)) * self._step_seconds(config)
        little = _SHALLOW_SHARE * self.config.time_budget
        return seconds <= max(_MOST_GROWTH * self._seconds(default), little)

    def _ideas(self, trials: dict[str, Trial], left: float) -> Iterator[tuple[str, NodeConfig]]:
        """In the order in which to try them. `left` is a share of the budget."""
        ranked, gcn = sorted(trials.values(), key=lambda trial: -trial.quality), trials["gcn"]
        # Diffusion mixes a node with its neighbours as GCN does, so it fails where that fails.
        if gcn.config.batching == "full" and gcn.quality > ranked[0].quality - _FAR_BEHIND:
            yield (
                "diffusion",
                self._complete(self.config.replace(model="diffusion"), _SHALLOW_SHARE),
            )
        direction = direction_helps(ranked)
        shallow = next(trial.config for trial in ranked if trial.config.model != "deep")
        if direction and not self.config.direction:  # to stand beside the deep one, or in for it
            yield f"{shallow.model}-directed", shallow.replace(direction=True)
        ranked = [trial for trial in ranked if trial.config.direction == direction]
        leader, asked = ranked[0], self.config.replace(direction=direction)
        if leader.quality > _NOTHING_TO_GAIN or left <= 0 or self.config.epochs:
            return
        deep = next(trial for trial in ranked if trial.config.model == "deep")
        if deep.quality > leader.quality - _BEHIND:
            yield from self._deep_ideas(deep, asked.replace(model="deep"), left)
        if leader.config.model not in ("deep", "linear") and self._has_wide_features:
            dropped = 0.7 if self.graph.stored is not None else 0.5
            wide = asked.with_defaults(model=leader.config.model, hidden=128, input_dropout=dropped)
            yield "wide", self._complete(wide.with_defaults(patience=100), min(left, _TRIAL_SHARE))

    def _deep_ideas(
        self, best: Trial, asked: NodeConfig, left: float
    ) -> Iterator[tuple[str, NodeConfig]]:
        """Wide features need the hidden channels more than the layers, and are dropped already."""
        if best.config.batching == "full" and not self._has_wide_features:
            share = min(left, _TRIAL_SHARE)
            yield (
                "deeper",
                self._complete(asked.with_defaults(layers=8, hidden=32), share, TRIAL_STEPS),
            )
            if best.config.layers != 8:  # Depth did not help, so the labels are probably noisy.
                strong = asked.with_defaults(
                    dropout=0.4, input_dropout=0.1, weight_decay=0.3, lr=0.02
                )
                yield "deep-shrunk", self._complete(strong, min(left, 2 * share), 2 * TRIAL_STEPS)
        long = self._complete(
            best.config.replace(epochs=None, max_steps=asked.max_steps), left, LONG_STEPS
        )
        kept = next(row["epoch"] for row in best.history if row["kept"])
        longer = self._steps(long, long.epochs) > 1.3 * self._steps(best.config, len(best.history))
        if longer and kept > 0.6 * len(best.history):
            yield "deep-long", long

    @property
    def _has_wide_features(self) -> bool:
        return self.graph.features > _WIDE

    @property
    def is_large(self) -> bool:
        return self.graph.edges + 20 * self.graph.nodes > MAX_FULL_BATCH

    def _names(self) -> list[ModelName]:
        if self.config.model or self.config.needs_sage:
            return [self.config.model or "sage"]
        if not self._can_choose:
            return ["gcn"]  # A choice would be luck, and so few labels need the edges.
        return ["linear", "sage", "gcn", "deep"]

    @property
    def _can_choose(self) -> bool:
        return (self.num_validation or self.num_train // BORROWED_ONE_IN) >= MIN_VALIDATION

    def _both_ways(self, name: ModelName, share: float, steps: int) -> dict[str, NodeConfig]:
        """With and without the edges' direction, if that is for validation to decide."""
        config = self.config.replace(model=name)
        if not self.has_direction or config.direction is not None or not self._can_choose:
            return {name: self._complete(config, share, steps)}
        directed = self._complete(config.replace(direction=True), min(share, 0.5), steps)
        return {name: directed.replace(direction=False), f"{name}-directed": directed}

    def _batching(self, config: NodeConfig) -> Any:
        asked = config.needs_sampling or config.aggregator == "lstm"  # a hub is a long sequence
        large = self.is_large
        if config.model == "deep" and not asked:
            usual = self._step_seconds(config.replace(batching="full", layers=2, hidden=64))
            large |= usual * 3 * TRIAL_STEPS > max(config.time_budget, 60)
        sampled = (asked or large) and config.model != "diffusion"
        return config.batching or ("sampled" if sampled else "full")

    def _complete(self, config: NodeConfig, share: float, steps: int = 0) -> NodeConfig:
        """It may take that `share` of the budget; a deep one, at most so many `steps`."""
        config = config.replace(
            batching=self._batching(config), structure=self.config.uses_structure
        )
        deep, sampled = config.model == "deep", config.batching == "sampled"
        config = config.with_defaults(direction=False, layers=len(config.fanout or ()) or None)
        config = config.with_defaults(**(self._deep(config) if deep else self._shallow(config)))
        if config.epochs:
            return config.with_defaults(steps_per_epoch=1)
        affordable = max(
            _FEWEST_STEPS, int(share * config.time_budget / self._step_seconds(config))
        )
        if config.unsupervised:
            length = {
                "epochs": _epochs_for(UNSUPERVISED_STEPS, self.graph.nodes, config.batch_size)
            }
        elif sampled:
            steps = steps * SAMPLED_STEPS // 300 if deep else SAMPLED_STEPS
            length = {
                "epochs": _epochs_for(min(steps, affordable), self.num_train, config.batch_size)
            }
            if self._steps(config, 1) > affordable:
                length["max_steps"] = min(steps, affordable)
        elif deep:
            config = config.with_defaults(steps_per_epoch=_STEPS_PER_EPOCH)
            length = {"epochs": math.ceil(min(steps, affordable) / self._steps(config, 1))}
        else:
            length = {"epochs": min(300, affordable)}
        patience = None if deep or config.unsupervised else 30
        return config.with_defaults(**length, steps_per_epoch=1, patience=patience)

    def _shallow(self, config: NodeConfig) -> dict[str, Any]:
        linear, layers = config.model == "linear", config.layers or 2
        # Dropping words makes a new text; dropping one of a few dense columns only loses it.
        wordy = self.graph.stored is not None
        usual: dict[str, Any] = {
            "layers": layers,
            "aggregator": "mean" if config.model == "sage" else None,
            "optimizer": "adam",
            # A fixed penalty against the summed loss: the more labels, the less it weighs.
            "weight_decay": min((0.05 if linear else 0.25) / self.num_train, 2e-3),
        }
        if config.batching == "full":
            usual |= {"hidden": 64, "dropout": 0.5, "input_dropout": 0.5 * wordy}
            return usual | {"lr": 0.1 if linear else 0.02, "schedule": "constant"}
        usual |= {"hidden": 128, "dropout": 0.2, "input_dropout": 0.0}
        usual |= {"batch_size": 512, "fanout": (25, 10, *[5] * layers)[:layers]}
        usual |= {"lr": 0.05 if linear else 0.01, "schedule": "cosine"}
        if config.unsupervised:
            usual |= {
                "dropout": 0.5,
                "input_dropout": 0.7 * wordy,
                "lr": 0.005,
                "weight_decay": 0.0,
            }
        return usual

    def _deep(self, config: NodeConfig) -> dict[str, Any]:
        wide, wordy = self._has_wide_features, self.graph.stored is not None
        usual: dict[str, Any] = {
            "optimizer": "adamw",
            "lr": 0.01,
            "schedule": "cosine",
            "hidden": 64,
        }
        if config.batching == "sampled":
            layers = config.layers or 2
            usual["hidden"] = 64 if wide or self.graph.nodes <= _MANY_NODES else 32
            usual |= {
                "layers": layers,
                "fanout": (15, 6, *[3] * layers)[:layers],
                "batch_size": 256,
            }
            return usual | {"dropout": 0.1, "input_dropout": 0.3 * wide, "weight_decay": 0.01}
        if wide:
            usual |= {
                "layers": 2,
                "dropout": 0.5 if wordy else 0.2,
                "input_dropout": 0.7 if wordy else 0.3,
            }
            return usual | {"weight_decay": 0.2}
        return usual | {"layers": 3, "dropout": 0.2, "input_dropout": 0.0, "weight_decay": 0.01}

    def _steps(self, config: Any, epochs: Any) -> int:
        batches = config.batch_size and math.ceil(self.num_train / config.batch_size)
        return min(epochs * (batches or config.steps_per_epoch), config.max_steps or 2**62)

    def _seconds(self, trial: Trial) -> float:
        return self._steps(trial.config, len(trial.history)) * self._step_seconds(trial.config)

    def _step_seconds(self, config: Any) -> float:
        """Fitted to timings on two cores, with a share of the validation."""
        nodes, edges, stored = float(self.graph.nodes), float(self.graph.edges), self.graph.stored
        per_row = 2.5e-9 * self.graph.features if stored is None else 40e-9 * stored
        layers = 0 if config.model == "linear" else config.layers
        rows = nodes
        if config.batching == "sampled":
            rows = edges = batch_reach(config.batch_size, config.fanout[:layers], edges / nodes)
            rows = min(rows, nodes)
            nodes, layers = rows / 3, min(layers, 1)  # The first layer does nearly all the work.
        seconds = 1e-3 + rows * per_row + 0.15e-9 * edges * config.hidden * layers
        if config.model != "deep":
            return seconds + 1.5e-9 * nodes * config.hidden * layers
        gated = min(layers, 2) * bool(config.direction or self.graph.has_edge_data)
        seconds += gated * (
            edges * (40e-9 + 0.5e-9 * config.hidden) + 12e-9 * nodes * config.hidden
        )
        seconds += layers * (0.6e-3 + 11e-9 * nodes * config.hidden)
        return seconds * (2 if config.batching == "sampled" else 1)


def direction_helps(trials: list[Trial]) -> bool:
    """It must be clearly better, as it ties the model to graphs whose edges have one."""
    if all(trial.config.direction for trial in trials):  # It was asked for.
        return True
    without, with_it = (
        max((t.quality for t in trials if bool(t.config.direction) == way), default=-math.inf)
        for way in (False, True)
    )
    return with_it > without + _BEHIND / 2


def batch_reach(batch_size: int, fanout: Sequence[int], degree: float) -> float:
    """The nodes of a sampled batch, if each has that `degree`. A fanout of -1 takes them all."""
    return batch_size * math.prod(1 + (degree if n < 0 else min(n, degree)) for n in fanout)


def _epochs_for(steps: int, examples: int, batch_size: Any) -> int:
    return min(100, math.ceil(steps / math.ceil(examples / batch_size)))
