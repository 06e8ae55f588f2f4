"""The files of a run folder, and how a finished run is opened."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyg_gnn.errors import InputError
from pyg_gnn.storage.atomic import atomic_write
from pyg_gnn.storage.tensors import Meta, Tensors, load_tensors

MANIFEST = "run.json"  # written first; it says "finished" only once everything else is in place
CONFIG, METRICS, REPORT = "config.yaml", "metrics.json", "report.html"
MODEL, VOCABULARIES = "model.safetensors", "vocabularies.safetensors"
PREDICTIONS = "predictions.parquet"
FILES = (MODEL, VOCABULARIES, PREDICTIONS, METRICS, CONFIG, REPORT, MANIFEST)
# A run that replaces another trains in this subfolder. Once its manifest says "finished" it is the
# run, and its files move up one by one, the manifest last.
NEXT = ".next"
SUMMARY = "summary.json"  # of several seeds, each of which has a run in a subfolder
# Seeds that replace something train in this subfolder. Once it has a summary they move up.
NEXT_SEEDS = ".next-seeds"


@dataclass(frozen=True, kw_only=True)
class Saved:
    """A finished run."""

    path: Path
    format: int
    settings: dict[str, Any]
    weights: Tensors
    vocabularies: Tensors
    meta: Meta  # whatever else the task needs to rebuild its model
    metrics: dict[str, Any]


def load_run(path: str | Path, task: str, latest: int) -> Saved:
    """Open a finished run of a format up to the `latest`. Nothing in it is unpickled."""
    path = Path(path)
    moving = is_finished(path / NEXT)
    file = {
        n: path / NEXT / n if moving and (path / NEXT / n).exists() else path / n for n in FILES
    }
    manifest = read_manifest(file[MANIFEST].parent, task, latest)
    if not manifest["finished"]:
        raise InputError(f"{path} is unfinished. Run: pyg-gnn {task} train --resume --out {path}")
    weights, meta = load_tensors(file[MODEL], mapped=False)
    vocabularies, their_meta = load_tensors(file[VOCABULARIES], mapped=False)
    metrics = read_json(file[METRICS])
    if len({part.get("run_id") for part in (manifest, meta, their_meta)}) > 1:
        raise mixed_files(path)
    return Saved(
        path=path,
        format=manifest["format"],
        settings=manifest["settings"],
        weights=weights,
        vocabularies=vocabularies,
        meta=meta,
        metrics=metrics,
    )


def mixed_files(path: Path) -> InputError:
    return InputError(f"The files in {path} are not all of one run. Copy the whole folder again.")


def own_files(path: Path | None) -> list[Path]:
    """Those of the run at `path`, which no output may replace."""
    return [path / name for name in FILES if (path / name).is_file()] if path else []


def is_finished(path: Path) -> bool:
    return (path / MANIFEST).is_file() and bool(read_json(path / MANIFEST).get("finished"))


def is_run(path: Path) -> bool:
    """Finished or not, and of any task. Another program's run.json does not count."""
    return {"format", "task", "finished"} <= _json_or_nothing(path / MANIFEST).keys()


def seed_folder(path: Path, seed: int) -> Path:
    return path / f"seed-{seed}"


def summed_up_seeds(path: Path) -> list[int]:
    """Those in the folder's summary. Another program's summary.json lists none."""
    summary = _json_or_nothing(path / SUMMARY)
    seeds = summary.get("seeds") if {"validation", "test"} <= summary.keys() else None
    return seeds if isinstance(seeds, list) and all(type(s) is int for s in seeds) else []


def _json_or_nothing(path: Path) -> dict[str, Any]:
    try:
        return read_json(path)
    except InputError:
        return {}


def task_of(path: Path) -> str:
    return str(_manifest(path / NEXT if is_finished(path / NEXT) else path).get("task"))


def _manifest(path: Path) -> dict[str, Any]:
    if not (path / MANIFEST).is_file():
        if seeds := summed_up_seeds(path):
            one = seed_folder(path, seeds[0])
            raise InputError(f"{path} holds a run for each seed. Name one, such as {one}.")
        raise InputError(f"{path} is no run folder: it has no {MANIFEST}. Name the --out of train.")
    return read_json(path / MANIFEST)


def read_manifest(path: Path, task: str, latest: int) -> dict[str, Any]:
    manifest = _manifest(path)
    if manifest.get("task", task) != task:
        raise InputError(f"{path} is a run of {manifest['task']}. Use pyg-gnn {manifest['task']}.")
    version = manifest.get("format", latest)
    if type(version) is not int or version < 1:
        raise InputError(f"{path / MANIFEST} is damaged: no release wrote format {version!r}.")
    if version > latest:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {latest}. Upgrade pyg-gnn."
        )
    if missing := {"format", "task", "finished", "data", "settings"} - manifest.keys():
        raise InputError(f"{path / MANIFEST} is damaged: it lacks {', '.join(sorted(missing))}.")
    return manifest


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(_without_nan(value), indent=2) + "\n", encoding="utf-8")


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
