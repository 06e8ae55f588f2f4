"""Fitting a task's candidates to prepared data, and keeping the one that validation prefers."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from pyg_gnn.data.splits import shuffled
from pyg_gnn.runs.folder import RunFolder
from pyg_gnn.runs.model import TrainedModel
from pyg_gnn.runs.search import Watcher, search
from pyg_gnn.runs.task import Prepared, Trial
from pyg_gnn.storage.tensors import load_tensors
from pyg_gnn.training import fit
from pyg_gnn.training.loop import Callback
from pyg_gnn.training.objective import Metrics
from pyg_gnn.training.seeding import seeded

_KEPT = 3  # of a search's trials, for an ensemble
BORROWED_ONE_IN = 5  # training examples, to choose on if none were held out for that


class Fitted(NamedTuple):
    model: TrainedModel
    trials: list[Trial]  # those that it is made of, the best first


def fit_candidate(
    prepared: Prepared,
    config: Any,
    checkpoint: Path | None = None,
    callbacks: Sequence[Callback] = (),
    watcher: Watcher | None = None,
) -> Trial:
    """Beside what `fit` gives, an epoch's row has its `quality` if there is validation.

    The `watcher` is a callback that also gets the checkpoint's epochs, so a kill does not sway it.
    """
    with seeded(config.seed, torch.device("cpu")):
        network, train, validation, objective = prepared.setup(config)
    if prepared.examples.earlier is not None:
        prepared.carry_over(network, config)

    def judged(row: dict[str, float]) -> dict[str, float]:
        metrics = _watched(row)
        return row | {"quality": objective.quality(metrics)} if metrics else row

    if watcher:
        callbacks = [*callbacks, watcher]
        for row in _saved_epochs(checkpoint):
            watcher(row)
    told = [lambda row, callback=callback: callback(judged(row)) for callback in callbacks]
    options: dict[str, Any] = {"objective": objective, "config": config, "checkpoint": checkpoint}
    history = [*map(judged, fit(network, train, validation, callbacks=told, **options))]
    kept = next(row for row in history if row["kept"])
    steps = min(len(history) * len(train), config.max_steps or math.inf)
    seconds = sum(row["seconds"] for row in history) / steps
    quality = max(-math.inf, kept.get("quality", -math.inf))  # never NaN
    return Trial(config, network, history, seconds, _watched(kept), quality)


def _saved_epochs(checkpoint: Path | None) -> Iterator[dict[str, float]]:
    """With the quality that was saved, as an objective may need a batch before it can judge."""
    if checkpoint and checkpoint.exists():
        state = load_tensors(checkpoint, mapped=False)[1]["state"]
        for row, quality in zip(state["history"], state["qualities"], strict=True):
            yield row | {"quality": quality}


def _watched(row: dict[str, float]) -> Metrics:
    names = [name for name in row if name.startswith("validation_")]
    return {name.removeprefix("validation_"): row[name] for name in names}


def choose(
    prepared: Prepared, candidates: dict[str, Any], folder: RunFolder, callbacks: Sequence[Callback]
) -> tuple[Fitted, dict[str, Any]]:
    """The model; and for its metrics, the `candidates` and the `search` that led to it."""
    stage, split, examples = prepared, prepared.split, prepared.examples
    searching = prepared.config.trials > 1
    if (len(candidates) > 1 or searching) and not split.sizes["validation"]:
        # Some training examples stand in for validation.
        rows = shuffled(examples, split.rows("train"), prepared.config.seed)
        borrowed = split.validating_on(rows[: len(rows) // BORROWED_ONE_IN])
        stage = type(prepared)(prepared.config, examples, borrowed)

    def fit_one(name: str, config: Any, watcher: Watcher | None = None) -> Trial:
        return fit_candidate(stage, config, folder.checkpoint(name), callbacks, watcher)

    trials: dict[str, Trial] = {}
    while candidates:
        for name, config in candidates.items():
            trials[name] = fit_one(name, config)
        candidates = {n: c for n, c in stage.further_candidates(trials).items() if n not in trials}
    tried = {name: trial.validation for name, trial in trials.items() if len(trials) > 1}
    ranked, log = sorted(trials.values(), key=lambda trial: -trial.quality), []
    for row, trial in search(stage, stage.select(ranked)[0], fit_one) if searching else ():
        log.append(row)
        if row["trial"]:  # The weak ones' networks are let go.
            ranked = sorted([*ranked, trial], key=lambda own: -own.quality)[: len(trials) + _KEPT]
    chosen = stage.select(ranked)
    fitted = Fitted(stage.model(*chosen), chosen)
    if stage is not prepared:
        fitted = fit_again(prepared, fitted, folder, "chosen")
    return fitted, {"candidates": tried, "search": log}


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
