"""What the commands of every task do alike."""

import atexit
import gc
import math
import os
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import typer

from pyg_gnn.cli.messages import say, say_metrics
from pyg_gnn.errors import InputError
from pyg_gnn.progress import working
from pyg_gnn.tasks import PACKAGES


def load_task(task: str) -> Any:
    """Import a task or another module that imports torch, once the flags are found sound."""
    gc.disable()  # torch and PyG make a million objects that live for good; do not scan them
    try:
        with working("Loading PyTorch"):
            return import_module(f"pyg_gnn.{PACKAGES.get(task, task)}")
    finally:
        # glibc hands freed memory back to the system, to be faulted in again at the next step,
        # until it has once freed a large block (see M_MMAP_THRESHOLD in mallopt(3)).
        bytes(31 << 20)
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton reports its objects as leaked


def train(task: str, options: dict[str, Any], next_command: Callable[[Any, Path], list]) -> None:
    """`options` are those of `flags.training`. `next_command` suggests what to do next."""
    seeds, out = options.pop("seeds"), options.pop("out")
    out = out if out or options["resume"] else _new_run_path(task)
    again = [task, "train", *(["--seeds", seeds] if seeds else [])]
    with _resumable(again, out), load_task("ops.cpu.compiling_ahead").compiling_ahead():
        if seeds is not None:
            _say_summary(load_task(task).repeat(seeds, out=out, **options), out)
            return
        model = load_task(task).train(out=out, **options)
    # An old run may lack these.
    metrics = {"candidates": {}, "train": {}} | model.metrics
    say_metrics(metrics["candidates"], "Candidates, on validation")
    if rows := metrics.get("search"):
        best = max(rows, key=lambda row: -math.inf if row["quality"] is None else row["quality"])
        chosen = ", ".join(f"{name} {value:g}" for name, value in best.items() if name != "pruned")
        say(f"\nOf {len(rows)} trials, validation prefers: {chosen}")
    if hasattr(model.config, "model"):
        say(f"\nmodel: {' + '.join(metrics.get('members') or [model.config.model])}")
    say_metrics({part: metrics[part] for part in ("train", "validation", "test")})
    say(f"\nThe run is in {out}; open {out / 'report.html'} for the charts.")
    say(f"Next: {_command_line(task, *next_command(model.config, out))}")


def _new_run_path(task: str) -> Path:
    """Ranks could not agree on a new name, so `torchrun` gets a fixed one."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        return Path("runs", task)
    path = Path("runs", f"{task}-{time.strftime('%Y%m%d-%H%M%S')}")
    return path.with_name(f"{path.name}-{os.getpid()}") if path.exists() else path


def _say_summary(summary: dict[str, Any], out: Path) -> None:
    say(f"\nMean and standard deviation over seeds {summary['seeds'][0]} to {summary['seeds'][-1]}")
    for part in ("validation", "test"):
        width = max(map(len, summary[part]), default=0)
        for name, found in summary[part].items():
            say(f"{part:<11}{name:<{width}}{found['mean']:>9.4f} +- {found['std']:.4f}")
    say(f"\nThe runs and summary.json are in {out}.")


def _command_line(*words: Any) -> str:
    return shlex.join(["pyg-gnn", *map(str, words)])


@contextmanager
def _resumable(words: list[Any], run: Path | None) -> Iterator[None]:
    """After Ctrl-C, SIGTERM or a full disk, say how to go on."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        if run is None or not any(run.glob("**/checkpoint-*")):
            raise
        command = _command_line(*words, "--resume", "--out", run)
        if isinstance(error, OSError):
            raise InputError(f"{error}. Mend that, then go on with: {command}") from error
        say(f"Stopped. Go on with: {command}", err=True)
        raise typer.Exit(130) from None
