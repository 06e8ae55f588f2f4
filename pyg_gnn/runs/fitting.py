"""Fitting a task's candidates to prepared data, and keeping the one that validation prefers."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pyg_gnn.data.splits import stratified_order
from pyg_gnn.runs.folder import RunFolder
from pyg_gnn.runs.task import Prepared
from pyg_gnn.training import fit
from pyg_gnn.training.checkpoint import History
from pyg_gnn.training.objective import Metrics
from pyg_gnn.training.seeding import seeded

BORROWED_ONE_IN = 5  # training examples, to choose on if none were held out for that


@dataclass(frozen=True)
class Trial:
    config: Any
    network: torch.nn.Module
    history: History
    batch_seconds: float
    validation: Metrics  # of the epoch that was kept; empty if nothing was watched
    quality: float

    def settled_config(self) -> Any:
        """For training again without validation: as many epochs as proved best."""
        epochs = next(row["epoch"] for row in self.history if row["kept"])
        return self.config.replace(epochs=epochs, patience=None)


def fit_candidate(prepared: Prepared, config: Any, checkpoint: Path | None = None) -> Trial:
    with seeded(config.seed, torch.device("cpu")):
        network, train, validation, objective = prepared.setup(config)
    options: dict[str, Any] = {"objective": objective, "config": config, "checkpoint": checkpoint}
    history = fit(network, train, validation, **options)
    kept = next(row for row in history if row["kept"])
    watched = [name for name in kept if name.startswith("validation_")]
    metrics = {name.removeprefix("validation_"): kept[name] for name in watched}
    steps = min(len(history) * len(train), config.max_steps or math.inf)
    seconds = sum(row["seconds"] for row in history) / steps
    quality = objective.quality(metrics) if metrics else -math.inf
    return Trial(config, network, history, seconds, metrics, quality)


def choose(
    prepared: Prepared, candidates: dict[str, Any], folder: RunFolder
) -> tuple[Trial, dict[str, Metrics]]:
    """The best trial and, if there were several, each one's validation metrics."""
    stage, split, examples = prepared, prepared.split, prepared.examples
    if len(candidates) > 1 and not split.sizes["validation"]:  # Training examples stand in.
        rows = split.rows("train")
        rows = rows[stratified_order(examples.labels[rows], prepared.config.seed)]
        borrowed = split.validating_on(rows[: len(rows) // BORROWED_ONE_IN])
        stage = type(prepared)(prepared.config, examples, borrowed)
    trials = {n: fit_candidate(stage, c, folder.checkpoint(n)) for n, c in candidates.items()}
    best = max(trials.values(), key=lambda t: -math.inf if math.isnan(t.quality) else t.quality)
    if stage is not prepared:
        best = fit_candidate(prepared, best.settled_config(), folder.checkpoint("chosen"))
    return best, {name: trial.validation for name, trial in trials.items() if len(trials) > 1}
