"""The same run with several seeds."""

from pathlib import Path
from typing import Any

import numpy as np

from pyg_gnn.errors import InputError
from pyg_gnn.progress import progress
from pyg_gnn.runs.files import CONFIG, write_json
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
            write_json(Path(out, "summary.json"), summary)
    return summary


def _spread(values: list[float | None]) -> dict[str, Any]:
    numbers = np.array(values, float)  # A saved run has None where a metric is undefined.
    return {"mean": float(numbers.mean()), "std": float(numbers.std(ddof=1)), "values": values}
