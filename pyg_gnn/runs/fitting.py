"""Fitting a task's candidates to prepared data, and keeping the one that validation prefers."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import torch

from pyg_gnn.data.splits import shuffled
from pyg_gnn.runs.folder import RunFolder
from pyg_gnn.runs.model import TrainedModel
from pyg_gnn.runs.task import Prepared, Trial
from pyg_gnn.training import fit
from pyg_gnn.training.objective import Metrics
from pyg_gnn.training.seeding import seeded

BORROWED_ONE_IN = 5  # training examples, to choose on if none were held out for that


class Fitted(NamedTuple):
    model: TrainedModel
    trials: list[Trial]  # those that it is made of, the best first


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
    quality = max(-math.inf, objective.quality(metrics) if metrics else -math.inf)  # never NaN
    return Trial(config, network, history, seconds, metrics, quality)


def choose(
    prepared: Prepared, candidates: dict[str, Any], folder: RunFolder
) -> tuple[Fitted, dict[str, Metrics]]:
    """The model; and, if there were several candidates, each one's validation."""
    stage, split, examples = prepared, prepared.split, prepared.examples
    if len(candidates) > 1 and not split.sizes["validation"]:  # Training examples stand in.
        rows = shuffled(examples, split.rows("train"), prepared.config.seed)
        borrowed = split.validating_on(rows[: len(rows) // BORROWED_ONE_IN])
        stage = type(prepared)(prepared.config, examples, borrowed)
    trials: dict[str, Trial] = {}
    while candidates:
        for name, config in candidates.items():
            trials[name] = fit_candidate(stage, config, folder.checkpoint(name))
        candidates = {n: c for n, c in stage.further_candidates(trials).items() if n not in trials}
    chosen = stage.select(sorted(trials.values(), key=lambda trial: -trial.quality))
    fitted = Fitted(stage.model(*chosen), chosen)
    if stage is not prepared:
        fitted = fit_again(prepared, fitted, folder, "chosen")
    return fitted, {name: trial.validation for name, trial in trials.items() if len(trials) > 1}


def fit_again(prepared: Prepared, earlier: Fitted, folder: RunFolder, name: str) -> Fitted:
    """On other rows and without validation, each for as many epochs as proved best."""
    again = []
    for number, trial in enumerate(earlier.trials):
        epochs = next(row["epoch"] for row in trial.history if row["kept"])
        config = trial.config.replace(epochs=epochs, patience=None)
        again.append(fit_candidate(prepared, config, folder.checkpoint(f"{name}-{number}")))
    model = prepared.model(*again)
    model.keep_decisions(earlier.model)
    return Fitted(model, again)
