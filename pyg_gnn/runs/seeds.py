"""The same run with several seeds."""

import statistics
from pathlib import Path
from typing import Any

from pyg_gnn.data.graph.sources import GraphSource
from pyg_gnn.errors import InputError
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.task import train
from pyg_gnn.progress import progress
from pyg_gnn.runs.files import CONFIG, write_json
from pyg_gnn.runs.settings import build, read_settings
from pyg_gnn.storage.atomic import refuse_existing
from pyg_gnn.training import ranks


def repeat(
    seeds: int, data: GraphSource | None = None, *, out: str | Path | None = None, **options: Any
) -> dict[str, Any]:
    """`train(data, **options)` with so many `seeds` in a row, each into `out`/seed-N.

    Returns the `seeds`, and for `validation` and `test` each metric's `mean`, `std` and `values`.
    `out`/summary.json holds the same.
    """
    if seeds < 2:
        raise InputError(f"--seeds is {seeds}, expected 2 or more.")
    if options.get("resume") and out and not options.get("config"):
        # The seeds that have not begun get the settings of those that have.
        options["config"] = min(Path(out).glob(f"seed-*/{CONFIG}"), key=_seed_of, default=None)
    given = (
        read_settings("nodes", options.get("config")) | (options.get("settings") or {}) | options
    )
    first = build(NodeConfig, {key: given[key] for key in ("seed", "device") if key in given})
    numbers, runs = list(range(first.seed, first.seed + seeds)), []
    with ranks.joined(ranks.pick_device(first.device)):
        if not options.get("resume") and ranks.rank() == 0:
            refuse_existing(out, overwrite=options.get("overwrite", False))
        for seed in progress(numbers, description="Seeds"):
            place = out and Path(out, f"seed-{seed}")
            runs.append(train(data, out=place, **options | {"seed": seed}).metrics)
        summary: dict[str, Any] = {"seeds": numbers}
        for split in ("validation", "test"):
            columns = {name: [run[split][name] for run in runs] for name in runs[0][split]}
            summary[split] = {
                name: {"mean": statistics.mean(v), "std": statistics.stdev(v), "values": v}
                for name, v in columns.items()
            }
        if out and ranks.rank() == 0:
            write_json(Path(out, "summary.json"), summary)
    return summary


def _seed_of(config: Path) -> int:
    return read_settings("nodes", config)["seed"]
