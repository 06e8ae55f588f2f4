"""From a log to a trained model and its run folder."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyg_gnn.datasets import SessionDataset, demo_shop
from pyg_gnn.datasets.item_rates import assign_folds
from pyg_gnn.datasets.yoochoose import log_files
from pyg_gnn.errors import InputError
from pyg_gnn.io.sources import Source
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.progress import working
from pyg_gnn.sessions.config import SessionConfig, defaults_for
from pyg_gnn.sessions.encoder import Encoder
from pyg_gnn.sessions.model import SessionModel, load
from pyg_gnn.sessions.network import inputs_of, untrained_network
from pyg_gnn.sessions.reporting import write_report
from pyg_gnn.sessions.scores import Scores
from pyg_gnn.sessions.splits import Prefixes, checked_prefixes, checked_split
from pyg_gnn.training import fit, predict, ranks
from pyg_gnn.training.run_folder import RunFolder
from pyg_gnn.training.seeding import seeded
from pyg_gnn.training.session_objective import SessionObjective
from pyg_gnn.training.settings import build, merge, to_settings
from pyg_gnn.training.sources import choose_sources

TRAIN_SAMPLE = 200_000  # the training sessions that are scored for the "train" metrics


@sharing_cores()
def train(
    clicks: Source | None = None,
    buys: Source | None = None,
    *,
    config: str | Path | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> SessionModel:
    """Train on a shop's log; with none named, on a generated shop.

    Args:
        clicks, buys: DataFrames or files. Or `data=`: "demo", "yoochoose" or a folder.
        config: A preset's name or a YAML file.
        out: The run folder. Without it, nothing is written.
        settings: Fields of `SessionConfig`, which may also be given by name: `epochs=5`.
    """
    folder = RunFolder(None if out is None else Path(out), "sessions", resume, overwrite)
    given, sources = (
        merge(settings or {}, more_settings),
        {"data": None, "clicks": clicks, "buys": buys},
    )
    names = "demo", "yoochoose"
    chosen, frames = choose_sources(folder.settings(config), given, sources, names, default="demo")
    resolved = build(SessionConfig, chosen)
    device = ranks.pick_device(resolved.device)
    dataset = _open(resolved, frames)
    defaults = defaults_for(len(dataset), timed=dataset.click_log.time is not None)
    resolved = build(SessionConfig, merge(defaults, chosen))
    split = checked_split(dataset, resolved)
    prefixes = checked_prefixes(dataset, split, resolved.seed) if resolved.live else {}
    with ranks.joined(device), folder.writing(to_settings(resolved), dataset.fingerprints) as due:
        if due:
            return _train(resolved, dataset, split, prefixes, folder)
    return load(str(out), device=resolved.device)


def files_of(config: SessionConfig) -> tuple[str | Path | None, str | Path | None]:
    """The files of the clicks and of the buys."""
    if config.data is None:
        return config.clicks, config.buys
    if config.data == "demo":
        return demo_shop()
    return log_files(None if config.data == "yoochoose" else config.data)


def _open(config: SessionConfig, frames: dict[str, Any]) -> SessionDataset:
    options: dict[str, Any] = {"options": config.read, "min_clicks": config.min_clicks}
    options |= {"sample": config.sample, "seed": config.seed}
    clicks, buys = files_of(config)
    if (clicks := frames.get("clicks", clicks)) is None:
        raise InputError("--buys needs --clicks: the table of what the sessions looked at.")
    dataset = SessionDataset(clicks, frames.get("buys", buys), **options)
    if "y" not in dataset.fields:
        raise InputError(
            "The clicks do not say who bought. Give the purchases with --buys, or name a column "
            "with --column event=NAME or --column label=NAME."
        )
    if not len(dataset):
        raise InputError(f"No session has {config.min_clicks} clicks or more. Lower min_clicks.")
    return dataset


def _train(
    config: SessionConfig,
    dataset: SessionDataset,
    split: dict[str, np.ndarray],
    prefixes: dict[str, Prefixes],
    folder: RunFolder,
) -> SessionModel:
    with working("Counting items"), seeded(config.seed, torch.device("cpu")):
        encoder = Encoder.fit(dataset.at(split["train"]))
        fold = assign_folds(dataset.len(), split["train"])
        graphs = encoder.encode(dataset).with_fields(fold=fold)
        parts = {name: graphs.at(positions) for name, positions in split.items()}
        for name, (log, parent) in prefixes.items():
            parts[name] = encoder.encode(SessionDataset(log)).with_fields(fold=fold[parent])
        counted = graphs.at(split["train"])
        network, shape = untrained_network(config, encoder, counted, parts["train"])
    parts = {name: inputs_of(network, part) for name, part in parts.items() if len(part)}

    objective = SessionObjective(config.monitor)
    history = fit(
        network,
        parts["train"],
        parts.get("validation"),
        objective=objective,
        config=config,
        checkpoint=folder.checkpoint(),
    )
    parts["train"] = parts["train"][:: -(-len(parts["train"]) // TRAIN_SAMPLE)]
    scores = {
        name: Scores.of(part, predict(network, part, objective)) for name, part in parts.items()
    }
    challenge = scores.get("validation", scores["train"]).challenge
    thresholds = challenge.best_thresholds() if challenge else None
    metrics: dict[str, Any] = {
        "data": _notes(config, dataset),
        "split": {name: len(positions) for name, positions in split.items()},
        "history": history,
        **{n: scores[n].metrics(thresholds, config.live) if n in scores else {} for n in split},
        "thresholds": thresholds and thresholds._asdict(),
    }
    meta = {"shape": dataclasses.asdict(shape), "thresholds": thresholds}
    if report := folder.save(network.state_dict(), encoder.pack(), meta, metrics):
        write_report(report, config, metrics, scores, shape.purchase_rate)
    return SessionModel(
        config=config,
        network=network,
        encoder=encoder,
        shape=shape,
        thresholds=thresholds,
        metrics=metrics,
    )


def _notes(config: SessionConfig, dataset: SessionDataset) -> dict[str, int | str]:
    source = config.data or config.clicks or "DataFrames"
    notes: dict[str, int | str] = {"data": "a generated demo shop" if source == "demo" else source}
    notes |= dataset.click_log.notes
    if left_out := dataset.len() - len(dataset):
        notes["sessions left out by min_clicks or sample"] = left_out
    return notes | {"sessions": len(dataset), "sessions that buy": int(dataset.y.count_nonzero())}
