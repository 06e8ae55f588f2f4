"""The same run with several seeds."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pyg_gnn.errors import InputError
from pyg_gnn.progress import progress
from pyg_gnn.runs.files import (
    CONFIG,
    NEXT_SEEDS,
    SUMMARY,
    is_run,
    seed_folder,
    summed_up_seeds,
    write_json,
)
from pyg_gnn.runs.folder import locked, publish_seeds
from pyg_gnn.runs.life import train
from pyg_gnn.runs.settings import read_settings
from pyg_gnn.runs.task import Task
from pyg_gnn.storage.atomic import refuse_existing
from pyg_gnn.training import TrainConfig, ranks


def repeat(task: Task, seeds: int, *, out: str | Path | None = None, **options: Any) -> dict:
    """`train(task, **options)` with so many `seeds` in a row, each into `out`/seed-N.

    Returns the `seeds`, and for `validation` and `test` each metric's `mean`, `std` and `values`.
    `out`/summary.json holds the same.
    """
    if seeds < 2:
        raise InputError(f"--seeds is {seeds}, expected 2 or more.")
    path = Path(out) if out else None
    resume, overwrite = bool(options.get("resume")), bool(options.get("overwrite"))
    if resume and (path is None or overwrite):
        raise InputError("--resume needs --out with the run's folder, and no --overwrite.")
    device = _first_run(task, options, path and _resumed(path))[1].device
    with ranks.joined(ranks.pick_device(device)), _working_in(path, resume, overwrite) as work:
        config, first = _first_run(task, options, work)
        numbers, runs = list(range(first.seed, first.seed + seeds)), []
        for seed in progress(numbers, description="Seeds"):
            own = options | {"config": config, "seed": seed}
            runs.append(train(task, out=work and seed_folder(work, seed), **own).metrics)
        summary: dict[str, Any] = {"seeds": numbers}
        for part in ("validation", "test"):
            summary[part] = {name: _spread([r[part][name] for r in runs]) for name in runs[0][part]}
        ranks.gather(None)  # No rank still reads a run when the first one moves it.
        if work and ranks.rank() == 0:
            write_json(work / SUMMARY, summary)
    return summary


def _first_run(task: Task, options: dict[str, Any], work: Path | None) -> tuple[Any, TrainConfig]:
    """The `config` for every seed, and the first one's seed and device."""
    config = options.get("config")
    if work and options.get("resume") and not config:
        config = _first_config(work)  # The seeds that have not begun get the settings of the first.
    given = read_settings(task.name, config) | (options.get("settings") or {}) | options
    return config, TrainConfig(**{k: v for k, v in given.items() if k in ("seed", "device")})


def _first_config(work: Path) -> Path | None:
    """A summary tells its own seeds from other runs in the folder."""
    listed = [seed_folder(work, seed) / CONFIG for seed in summed_up_seeds(work)]
    begun = filter(Path.is_file, listed or work.glob(f"seed-*/{CONFIG}"))
    return min(begun, key=lambda file: read_settings("", file)["seed"], default=None)


def _resumed(path: Path) -> Path:
    """Where the seeds are that `--resume` goes on with."""
    return path / NEXT_SEEDS if _first_config(path / NEXT_SEEDS) else path


@contextmanager
def _working_in(path: Path | None, resume: bool, overwrite: bool) -> Iterator[Path | None]:
    """Where the seeds train. What `path` holds stays until all of them have finished."""
    if path is None or ranks.rank() > 0:
        yield ranks.gather(None)[0]
        return
    if path.is_file():
        raise InputError(f"{path} is a file, expected a folder for the runs.")
    refuse_existing(path, overwrite=resume or overwrite)
    work = path
    with ExitStack() as held:
        if (path / NEXT_SEEDS).exists() or (overwrite and any(path.glob("*"))):
            held.enter_context(locked(path))
            publish_seeds(path)  # They may have been killed as they moved up.
            if overwrite:
                shutil.rmtree(path / NEXT_SEEDS, ignore_errors=True)
            work = path / NEXT_SEEDS if overwrite else _resumed(path)
        if work == path and is_run(path) and not _first_config(path):
            raise InputError(f"{path} holds a single run. Resume it without --seeds.")
        try:
            yield ranks.gather(work)[0]
        except InputError:
            if work != path and not any(work.glob("seed-*/*.safetensors")):  # It would fail again.
                shutil.rmtree(work, ignore_errors=True)
            raise
        if work != path:
            publish_seeds(path)


def _spread(values: list[float | None]) -> dict[str, Any]:
    numbers = np.array(values, float)  # A saved run has None where a metric is undefined.
    return {"mean": float(numbers.mean()), "std": float(numbers.std(ddof=1)), "values": values}
