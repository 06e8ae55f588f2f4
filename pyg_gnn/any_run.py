"""Runs of whichever task: opening one, and comparing several."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyg_gnn.errors import InputError
from pyg_gnn.runs import TrainedModel
from pyg_gnn.runs.files import task_of
from pyg_gnn.tasks import PACKAGES

_RESAMPLES, _MOST_EXAMPLES = 300, 200_000


def load(run: str | Path, **options: Any) -> Any:
    """Open a run folder, as its task's own `load` does."""
    if (task := task_of(Path(run))) not in PACKAGES:
        raise InputError(f"{run} is a run of {task!r}, which this release lacks. Upgrade pyg-gnn.")
    return import_module(f"pyg_gnn.{PACKAGES[task]}").load(run, **options)


def compare(*runs: str | Path) -> pd.DataFrame:
    """A row a run, with its `value` on the held-out rows that all share.

    `low` and `high` are the 95% interval of its `difference` from the first, from drawing the same
    sessions or nodes for all runs again. `attrs` has the `metric`, the `part`, the number of
    `rows`, and each run's own `test` metrics.
    """
    if len(runs) < 2:
        raise InputError("There is nothing to compare with. Name two runs or more.")
    models = [load(run, device="cpu") for run in runs]
    if len({type(model) for model in models}) > 1:
        raise InputError("These runs are of different tasks, so they cannot be compared.")
    tables, part = _shared_rows(models, runs)
    names, values = zip(*(m.compared(t) for m, t in zip(models, tables, strict=True)), strict=True)
    if len(set(names)) > 1:
        raise InputError(
            f"These runs answer different questions: {' and '.join(sorted({*names}))}."
        )
    example, rng = tables[0][models[0].row_keys[0]].factorize()[0], np.random.default_rng(0)
    size = example.max() + 1
    drawn, samples = min(size, _MOST_EXAMPLES), []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(size, size=drawn), minlength=size)
        rows = np.arange(len(example)).repeat(times[example])
        samples.append([m.compared(t.take(rows))[1] for m, t in zip(models, tables, strict=True)])
    difference = np.subtract(values, values[0])
    resampled = np.subtract(samples, np.array(samples)[:, :1])  # [resamples, runs]
    spread = np.nanquantile(resampled, [0.025, 0.975], axis=0) - difference
    # A smaller draw varies more, by the root of its share.
    low, high = difference + spread * np.sqrt(drawn / size)
    columns = {"value": values, "difference": difference, "low": low, "high": high}
    found = pd.DataFrame({"run": [*map(str, runs)], **columns})
    found.attrs = {
        "metric": names[0],
        "part": part,
        "rows": len(example),
        "test": [m.metrics["test"] for m in models],
    }
    return found


def _shared_rows(models: list[TrainedModel], runs: Any) -> tuple[list[pd.DataFrame], str]:
    """In one order. They are of the test part if any are, as validation has chosen the models."""
    tables = []
    for model, run in zip(models, runs, strict=True):
        if (table := model.predictions) is None:
            raise InputError(f"{run} keeps no held-out predictions. Use evaluate on each run.")
        keys = [key for key in (*model.row_keys, "actual") if key in table]
        tables.append(table.set_axis(pd.MultiIndex.from_frame(table[keys].astype(str))))
    for part, own in (("test", [t[t["split"] == "test"] for t in tables]), ("held-out", tables)):
        shared = own[0].index
        for table in own[1:]:
            shared = shared.intersection(table.index)
        if len(shared) >= 20:
            return [table.loc[shared].reset_index(drop=True) for table in own], part
    raise InputError(
        "These runs share next to no held-out rows. Train them on the same data and split, "
        "or use evaluate on each with new data."
    )
