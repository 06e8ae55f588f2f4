"""From a log to a trained model and its run folder."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyg_gnn.data.clicks.encoder import Encoder
from pyg_gnn.data.clicks.item_rates import assign_folds
from pyg_gnn.data.clicks.prefixes import PrefixLoader, prefixes_of
from pyg_gnn.data_check import DataCheck
from pyg_gnn.datasets import SessionDataset, demo_shop
from pyg_gnn.datasets.yoochoose import log_files
from pyg_gnn.errors import InputError
from pyg_gnn.loaders import SessionLoader
from pyg_gnn.models.purchase_objective import SessionObjective
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.progress import working
from pyg_gnn.runs.folder import RunFolder
from pyg_gnn.runs.settings import build, merge, to_settings
from pyg_gnn.runs.sources import choose_sources
from pyg_gnn.sessions.checks import check_training
from pyg_gnn.sessions.config import SessionConfig, defaults_for
from pyg_gnn.sessions.model import SessionModel, load
from pyg_gnn.sessions.network import inputs_of, untrained_network
from pyg_gnn.sessions.report import write_report
from pyg_gnn.sessions.scores import Scores
from pyg_gnn.sessions.seen import SeenSessions
from pyg_gnn.sessions.splits import checked_split
from pyg_gnn.storage.files import Source
from pyg_gnn.training import fit, predict, ranks
from pyg_gnn.training.seeding import seeded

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
        clicks, buys: DataFrames, files, folders, patterns, or lists of those. Or
            `data=`: "demo", "yoochoose" or a folder.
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
    check = check_training(resolved, dataset, split)
    check.announce()
    with ranks.joined(device), folder.writing(to_settings(resolved), dataset.fingerprints) as due:
        if due:
            return _train(resolved, dataset, split, check, folder)
    return load(str(out), device=resolved.device)


def files_of(config: SessionConfig) -> tuple[Source | None, Source | None]:
    """The files of the clicks and of the buys."""
    if config.data is None:
        return config.clicks, config.buys
    if config.data == "demo":
        return demo_shop()
    return log_files(None if config.data == "yoochoose" else config.data)


def _open(config: SessionConfig, frames: dict[str, Any]) -> SessionDataset:
    options: dict[str, Any] = {"options": config.read, "min_clicks": config.min_clicks}
    options |= {"sample": config.sample, "seed": config.seed, "live": config.live}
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
        raise InputError(
            f"No session has {config.min_clicks} click(s) or more"
            + (
                " before its purchase. Lower min_clicks, or pass --finished."
                if config.live
                else ". Lower min_clicks."
            )
        )
    return dataset


def _train(
    config: SessionConfig,
    dataset: SessionDataset,
    split: dict[str, np.ndarray],
    check: DataCheck,
    folder: RunFolder,
) -> SessionModel:
    with working("Counting items"), seeded(config.seed, torch.device("cpu")):
        encoder = Encoder.fit(dataset.at(split["train"]))
        fold = assign_folds(dataset.len(), split["train"])
        graphs = encoder.encode(dataset).with_fields(fold=fold)
        parts = {name: graphs.at(positions) for name, positions in split.items() if len(positions)}
        examples, parents = dict(parts), {}  # what is learned and measured: sessions, or prefixes
        for name in parts if config.live else ():
            log, parents[name] = prefixes_of(
                dataset.click_log, split[name], config.min_clicks, config.seed
            )
            prefixes = encoder.encode(SessionDataset(log))
            examples[name] = prefixes.with_fields(fold=fold[parents[name]])
        network, shape = untrained_network(config, encoder, parts["train"], examples["train"])

    objective, inputs = SessionObjective(config.monitor), inputs_of(network, examples["train"])
    # The loader keeps its arrays on the device until the end, where all the splits share them.
    loader = (
        PrefixLoader(inputs, parts["train"], config.batch_size)
        if config.live
        else SessionLoader(inputs, config.batch_size, shuffle=True)
    )
    validation = inputs_of(network, examples["validation"]) if "validation" in parts else None
    history = fit(
        network,
        loader,
        validation,
        objective=objective,
        config=config,
        checkpoint=folder.checkpoint(),
    )

    def score(part: SessionDataset, name: str) -> Scores:
        if name == "train":
            part = part[:: math.ceil(len(part) / TRAIN_SAMPLE)]
        return Scores.of(part, predict(network, inputs_of(network, part), objective))

    scores = {name: score(part, name) for name, part in parts.items()}
    for name, parent in parents.items():
        scores[name] = scores[name].with_prefixes(score(examples[name], name), parent)
    challenge = scores.get("validation", scores["train"]).challenge
    thresholds = challenge.best_thresholds() if challenge else None
    results = {name: scores[name].metrics(thresholds) if name in scores else {} for name in split}
    check.doubt("AUC", (results["test"] or results["validation"]).get("auc"))
    metrics: dict[str, Any] = {
        "data": check.notes,
        "attention": check.attention,
        "split": {name: len(positions) for name, positions in split.items()},
        "history": history,
        **results,
        "thresholds": thresholds and thresholds._asdict(),
    }
    seen = SeenSessions.of(dataset.click_log, np.append(split["train"], split["validation"]))
    meta: dict[str, Any] = {"shape": dataclasses.asdict(shape), "thresholds": thresholds}
    meta["stops_at_purchase"] = config.live
    if report := folder.save(network.state_dict(), encoder.pack() | seen.pack(), meta, metrics):
        write_report(report, config, metrics, scores)
    return SessionModel(
        config=config,
        network=network,
        encoder=encoder,
        shape=shape,
        thresholds=thresholds,
        seen=seen,
        stops_at_purchase=config.live,
        metrics=metrics,
        path=folder.path,
    )
