"""The same run with several seeds."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pyg_gnn.errors import InputError
from pyg_gnn.progress import progress
from pyg_gnn.runs.files import CONFIG, read_json, task_of, write_json
from pyg_gnn.runs.folder import remove_run
from pyg_gnn.runs.life import train
from pyg_gnn.runs.settings import read_settings
from pyg_gnn.runs.task import Task
from pyg_gnn.storage.atomic import refuse_existing
from pyg_gnn.training import TrainConfig, ranks

SUMMARY = "summary.json"


def repeat(task: Task, seeds: int, *, out: str | Path | None = None, **options: Any) -> dict:
    """`train(task, **options)` with so many `seeds` in a row, each into `out`/seed-N.

    Returns the `seeds`, and for `validation` and `test` each metric's `mean`, `std` and `values`.
    `out`/summary.json holds the same.
    """
    if seeds < 2:
        raise InputError(f"--seeds is {seeds}, expected 2 or more.")
    if options.get("resume") and out and not options.get("config"):
        # The seeds that have not begun get the settings of the first.
        begun = Path(out).glob(f"seed-*/{CONFIG}")
        options["config"] = min(begun, key=lambda p: read_settings("", p)["seed"], default=None)
    given = read_settings(task.name, options.get("config")) | (options.get("settings") or {})
    first = TrainConfig(**{k: v for k, v in (given | options).items() if k in ("seed", "device")})
    numbers, runs = list(range(first.seed, first.seed + seeds)), []
    with ranks.joined(ranks.pick_device(first.device)):
        if not options.get("resume") and ranks.rank() == 0:
            refuse_existing(out, overwrite=options.get("overwrite", False))
        for seed in progress(numbers, description="Seeds"):
            place = out and Path(out, f"seed-{seed}")
            runs.append(train(task, out=place, **options | {"seed": seed}).metrics)
        summary: dict[str, Any] = {"seeds": numbers}
        for part in ("validation", "test"):
            summary[part] = {name: _spread([r[part][name] for r in runs]) for name in runs[0][part]}
        if out and ranks.rank() == 0:
            if options.get("overwrite"):  # Only now, so that no failure costs the earlier runs.
                _remove_other_seeds(task, Path(out), numbers)
            write_json(Path(out, SUMMARY), summary)
    return summary


def _remove_other_seeds(task: Task, out: Path, kept: list[int]) -> None:
    """Only runs that the earlier summary lists. Of any other seed's folder, the user is told."""
    listed, places = [], set(out.glob("seed-*")) - {out / f"seed-{seed}" for seed in kept}
    with suppress(InputError):  # There may be no summary.
        listed = read_json(out / SUMMARY).get("seeds", [])
    for place in places & {out / f"seed-{seed}" for seed in listed}:
        with suppress(InputError):  # It is no run any more, or another process trains in it.
            if not place.is_symlink() and task_of(place) == task.name:
                remove_run(place)
    if left := sorted(place.name for place in places if place.exists()):
        logging.getLogger(__name__).warning(
            f"{out} also holds {', '.join(left)}, which {SUMMARY} does not cover."
        )


def _spread(values: list[float | None]) -> dict[str, Any]:
    numbers = np.array(values, float)  # A saved run has None where a metric is undefined.
    return {"mean": float(numbers.mean()), "std": float(numbers.std(ddof=1)), "values": values}
