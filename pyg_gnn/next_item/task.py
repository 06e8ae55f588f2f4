"""The next-item task as `runs` sees it, and the functions that users call."""

from pathlib import Path
from typing import Any

from pyg_gnn import runs
from pyg_gnn.datasets.named_logs import NAMED_LOGS
from pyg_gnn.next_item.config import NextItemConfig
from pyg_gnn.next_item.model import NextItemModel
from pyg_gnn.next_item.preparing import PreparedSequences
from pyg_gnn.next_item.reading import read_shop
from pyg_gnn.storage.files import Source

TASK = runs.Task(
    name="next",
    config=NextItemConfig,
    inputs=("data", "clicks", "items"),
    named_data=NAMED_LOGS,
    read=read_shop,
    read_after=lambda earlier, config, **inputs: read_shop(config, **inputs, earlier=earlier),
    inherited=("hidden",),
    prepare=PreparedSequences,
    model=NextItemModel,
    headline="mrr_20",
)


def train(clicks: Source | None = None, **options: Any) -> NextItemModel:
    """Train on a shop's log; with none named, on a generated shop.

    Args:
        clicks: DataFrames, files, folders, patterns, or lists of those or of dicts. Or `data=`:
            "demo", "demo-events", "yoochoose" or a folder.
        options: the table `items`; `config`, `out`, `resume`, `overwrite`; and the fields of
            `NextItemConfig`.
    """
    return runs.train(TASK, clicks=clicks, **options)


def repeat(seeds: int, clicks: Source | None = None, **options: Any) -> dict[str, Any]:
    """`train` with so many seeds in a row. Returns each metric's mean and deviation."""
    return runs.repeat(TASK, seeds, clicks=clicks, **options)


def load(run: str | Path, *, device: str = "auto", **settings: Any) -> NextItemModel:
    """Open a run folder. Tables are read as in training, unless `read=` says otherwise."""
    return runs.load(TASK, run, device=device, **settings)
