"""The flags that both tasks take, and the settings that they stand for."""

import atexit
import gc
import os
import re
import time
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pyg_gnn.errors import InputError
from pyg_gnn.progress import working


def _flag(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


Run = Annotated[Path, Argument(metavar="RUN", help="The folder that train wrote.")]
Config = Annotated[str | None, _flag("PRESET|FILE", "A preset, or a YAML file.", "--config")]
RunOut = Annotated[
    Path | None, _flag("RUN", "The run folder. Default: a new one in runs/.", "--out")
]
Epochs = Annotated[int | None, _flag("N", "Passes over the training data, at most.")]
BatchSize = Annotated[int | None, _flag("N", "Examples a step.")]
Seed = Annotated[int | None, _flag("N", "Seeds the split, the weights and the batches.")]
Device = Annotated[str | None, _flag("auto|cpu|cuda", "Default: a GPU if there is one.")]
ValFraction = Annotated[
    float | None, _flag("SHARE", "Held out to choose the best epoch; may be 0.")
]
TestFraction = Annotated[float | None, _flag("SHARE", "Held out to measure the result; may be 0.")]
Resume = Annotated[bool, Option("--resume", help="Go on with the unfinished run in --out.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what exists.")]
Set = Annotated[list[str] | None, _flag("KEY=VALUE", "Any other setting. Repeatable.", "--set")]
Column = Annotated[
    list[str] | None, _flag("ROLE=NAME", "Name a column, as in session=visit. Repeatable.")
]
Encoding = Annotated[str | None, _flag("NAME", "The encoding of text files. Default: utf-8.")]
DateOrder = Annotated[str | None, _flag("day-first|month-first", "How to read 01/02/2024.")]


def settings(pairs: list[str] | None, column: list[str] | None, **flags: Any) -> dict[str, Any]:
    """The settings that were given: `--set` pairs, `--column` pairs, then the other flags."""
    given: dict[str, Any] = {}
    for flag, prefix, texts in (("--set", "", pairs), ("--column", "read.columns.", column)):
        for text in texts or ():
            key, equals, value = text.partition("=")
            if not equals:
                raise InputError(f"{flag} {text} has no '='. Write {flag} {text}=VALUE.")
            given[prefix + key.strip()] = value
    for key, value in flags.items():
        if value is not None:
            given[f"read.{key}" if key in ("encoding", "date_order") else key] = value
    return given


def run_path(task: str, out: Path | None, resume: bool) -> Path | None:
    """`out`, or a new name. Ranks could not agree on one, so `torchrun` gets a fixed name."""
    if out is not None or resume:
        return out
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        return Path("runs", task)
    path = Path("runs", f"{task}-{time.strftime('%Y%m%d-%H%M%S')}")
    return path.with_name(f"{path.name}-{os.getpid()}") if path.exists() else path


def load_task(task: str) -> Any:
    """Import `pyg_gnn.sessions` or `pyg_gnn.nodes`."""
    gc.disable()  # torch and PyG make a million objects that live for good; do not scan them
    try:
        with working("Loading PyTorch"):
            return import_module(f"pyg_gnn.{task}")
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton reports its objects as leaked


def load_model(
    task: str, run: Path, pairs: list[str] | None, column: list[str] | None, **flags: Any
) -> Any:
    """The trained model in `run`. A mistake in the flags is reported before torch is imported."""
    given = settings(pairs, column, **flags)
    return load_task(task).load(run, **given)


def page_path(kind: str, name: str) -> Path:
    """A file name for the explanation of `name`, whatever characters the id has."""
    return Path(f"{kind}-{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:80]}.html")
