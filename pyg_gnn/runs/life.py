"""A run from start to end: settings, data, split, candidates, scores, files; and loading it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from pyg_gnn.data.drift import profile_of
from pyg_gnn.data.splits import PARTS, draw_split
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.report import RunSummary, metric_name, write_report
from pyg_gnn.runs import weekly
from pyg_gnn.runs.files import load_run, mixed_files
from pyg_gnn.runs.fitting import Fitted, choose, fit_again
from pyg_gnn.runs.folder import RunFolder
from pyg_gnn.runs.model import Scores, TrainedModel
from pyg_gnn.runs.search import import_optuna
from pyg_gnn.runs.seen import Seen
from pyg_gnn.runs.settings import locate_data, merge, resolved_settings
from pyg_gnn.runs.task import Findings, Prepared, Task
from pyg_gnn.storage.tensors import checksum
from pyg_gnn.training import ranks
from pyg_gnn.training.loop import Callback

REFIT = "The model is trained again with the held-out rows too. The metrics are of the first fit."


@sharing_cores()
def train(
    task: Task,
    *,
    config: str | Path | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    callbacks: Callback | Sequence[Callback] = (),
    settings: Mapping[str, Any] | None = None,
    **more: Any,
) -> Any:
    """Train a model of `task`.

    Args:
        config: A preset's name or a YAML file.
        out: The run folder. Without it, nothing is written.
        callbacks: As for `fit`. They get the epochs of every candidate and trial.
        settings: Fields of the task's config, which may also be given by name: `epochs=5`.
    """
    folder = RunFolder(None if out is None else Path(out), task, resume, overwrite)
    given = merge(
        settings or {}, {k: v for k, v in more.items() if v is not None or k not in task.inputs}
    )
    chosen, in_memory = locate_data(task, folder.settings(config), given)
    asked, earlier = _settings(task, merge(task.settings_of(in_memory), chosen))
    device = ranks.pick_device(asked.device)
    read = partial(task.read_after, earlier) if earlier and task.read_after else task.read
    examples = read(asked, **{name: getattr(asked, name) for name in task.inputs} | in_memory)
    split = draw_split(examples := replace(examples, earlier=earlier), asked, asked.seed)
    split = weekly.holding_out_unseen(split, examples) if earlier else split
    prepared = task.prepare(asked.replace(split=split.kind), examples, split)
    check = _source(task, asked) | examples.check | prepared.check | split.check
    check.notes |= {"refit": REFIT} if asked.refit else {}
    check.announce()
    candidates = prepared.candidates()
    resolved = prepared.config if len(candidates) > 1 else next(iter(candidates.values()))
    fingerprints = examples.fingerprints() if out else {}
    if earlier:
        fingerprints = {**fingerprints, "--from": checksum(earlier.network.state_dict())}
    with (
        ranks.joined(device),
        folder.writing(resolved_settings(asked, resolved), fingerprints) as due,
    ):
        if due:
            told = [callbacks] if callable(callbacks) else callbacks
            return _fit_and_save(
                task, prepared, choose(prepared, candidates, folder, told), check, folder
            )
    return load(task, str(out), device=asked.device)


@sharing_cores()
def load(task: Task, run: str | Path, *, device: str = "auto", **settings: Any) -> Any:
    """Open a run folder. Tables are read as in training, unless `read=` says otherwise."""
    if others := [key for key in settings if key.partition(".")[0] != "read"]:
        raise InputError(f"{others[0]} cannot be set for a trained model; only read.* can.")
    saved = load_run(run, task.name, task.format)
    for migrate in task.migrations[saved.format - 1 :]:
        saved = migrate(saved)
    with torch.random.fork_rng(devices=[]):
        model = task.model.unpack(task.config(**merge(saved.meta["config"], settings)), saved)
    try:
        model.network.load_state_dict(saved.weights)
    except RuntimeError as error:
        raise mixed_files(saved.path) from error
    model.network.to(ranks.pick_device(device)).eval()
    model.metrics, model.path = saved.metrics, saved.path.absolute()
    model.seen, model.profile = Seen.unpack(saved.vocabularies), saved.meta.get("profile", {})
    return model


def _settings(task: Task, given: dict[str, Any]) -> tuple[Any, TrainedModel | None]:
    """The config, and the model that it starts from."""
    asked: Any = task.config(**given)
    if asked.trials > 1:
        import_optuna()  # before the long work
    if asked.start_from is None:
        return asked, None
    earlier = load(task, Path(asked.start_from).expanduser(), device="cpu")
    inherited = weekly.inherited_settings(earlier, task.inherited)
    asked = task.config(**merge(inherited, given, {"start_from": earlier.path}))
    weekly.refuse_changes(earlier, asked, task.inherited)
    return asked, earlier


def _source(task: Task, config: Any) -> DataCheck:
    source = next(filter(None, (getattr(config, name) for name in task.inputs)), "in memory")
    named = task.named_data.get(source, source) if isinstance(source, str) else ", ".join(source)
    return DataCheck(
        {"data": named} | ({"starts from": config.start_from} if config.start_from else {})
    )


def _fit_and_save(
    task: Task,
    prepared: Prepared,
    choice: tuple[Fitted, dict[str, Any]],
    check: DataCheck,
    folder: RunFolder,
) -> TrainedModel:
    examples, split, sizes = prepared.examples, prepared.split, prepared.split.sizes
    chosen, tried = choice
    best, model = chosen.trials[0], chosen.model
    held_out = [part for part in ("validation", "test") if sizes[part]]
    with_training = sizes["train"] and (prepared.scores_training or not held_out)
    parts = ["train", *held_out] if with_training else held_out
    scores = {part: prepared.score(model, part) for part in parts}
    if held_out:
        check.doubt(metric_name(task.headline), scores[parts[-1]].metrics.get(task.headline))
    drawn = parts[-1] if parts else "train"
    findings = prepared.findings(model, scores, drawn) if folder.is_written else Findings("")

    if best.config.refit and held_out:
        split = split.training_on_all()
        on_all = task.prepare(prepared.config, examples, split)
        model = fit_again(on_all, chosen, folder, "refit").model
    model.seen, model.profile = Seen.of(examples, split.parts), profile_of(examples.measures())
    if examples.earlier and examples.earlier.seen:
        model.seen = model.seen.joined(examples.earlier.seen)
    model.held_out = _joined({part: scores[part] for part in held_out})
    model.path = folder.path
    model.metrics = {
        "data": check.notes,
        "attention": check.attention,
        "split": sizes,
        "refit": best.config.refit,
        **tried,
        "history": best.history,
        "batch_seconds": best.batch_seconds,
        **{part: scores[part].metrics if part in scores else {} for part in PARTS},
        **model.summary(),
    }
    if report := folder.save(model):
        _write_report(report, model, findings, drawn)
    return model


def _joined(scores: dict[str, Scores]) -> pa.Table | None:
    tables = [s.table.append_column("split", pa.repeat(p, len(s.table))) for p, s in scores.items()]
    return pa.concat_tables(tables) if tables else None


def _write_report(path: Path, model: TrainedModel, findings: Findings, drawn: str) -> None:
    metrics = model.metrics
    summary = RunSummary(
        title=f"{findings.title}: {Path(model.path or path.parent).resolve().name}",
        data=metrics["data"],
        attention=metrics["attention"],
        split=metrics["split"],
        settings=model.config.model_dump(mode="json"),
        history=metrics["history"],
        results={part: metrics[part] for part in PARTS if metrics[part]} | dict(findings.baselines),
        candidates=metrics["candidates"],
        search=metrics["search"],
        plotted=drawn,
    )
    write_report(
        path, summary, f"{findings.lead} {metrics['data'].get('refit', '')}", *findings.charts
    )
