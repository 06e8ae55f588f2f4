"""The session task as `runs` sees it, and the functions that users call."""

from pathlib import Path
from typing import Any

from pyg_gnn import runs
from pyg_gnn.datasets.named_logs import NAMED_LOGS
from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.migrations import from_format_1
from pyg_gnn.sessions.model import SessionModel
from pyg_gnn.sessions.preparing import PreparedSessions
from pyg_gnn.sessions.reading import read_sessions
from pyg_gnn.storage.files import Source

TASK = runs.Task(
    name="sessions",
    config=SessionConfig,
    inputs=("data", "clicks", "buys", "items", "users"),
    named_data=NAMED_LOGS,
    read=read_sessions,
    read_after=lambda earlier, config, **inputs: read_sessions(config, **inputs, earlier=earlier),
    inherited=("model", "hidden", "layers", "inputs", "live"),
    prepare=PreparedSessions,
    model=SessionModel,
    headline="auc",
    migrations=[from_format_1],
)


def train(clicks: Source | None = None, buys: Source | None = None, **options: Any) -> SessionModel:
    """Train on a shop's log; with none named, on a generated shop.

    Args:
        clicks, buys: DataFrames, files, folders, patterns, or lists of those or of dicts. Or
            `data=`: "demo", "demo-events", "yoochoose" or a folder.
        options: the tables `items` and `users`; `config`, `out`, `resume`, `overwrite`; and
            the fields of `SessionConfig`.
    """
    return runs.train(TASK, clicks=clicks, buys=buys, **options)


def repeat(
    seeds: int, clicks: Source | None = None, buys: Source | None = None, **options: Any
) -> dict[str, Any]:
    """`train` with so many seeds in a row. Returns each metric's mean and deviation."""
    return runs.repeat(TASK, seeds, clicks=clicks, buys=buys, **options)


def load(run: str | Path, *, device: str = "auto", **settings: Any) -> SessionModel:
    """Open a run folder. Tables are read as in training, unless `read=` says otherwise."""
    return runs.load(TASK, run, device=device, **settings)
