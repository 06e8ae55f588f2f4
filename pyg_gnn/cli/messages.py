"""What commands print. Under `torchrun` only the first rank speaks."""

import logging
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from pyg_gnn import data_check
from pyg_gnn.errors import InputError


def say(text: str = "", *, err: bool = False) -> None:
    if os.environ.get("RANK", "0") == "0":
        typer.echo(text, err=err)


@contextmanager
def showing_checks() -> Iterator[None]:
    """Print each check of the data as it is announced, what needs attention apart from the rest."""
    printer, before = _CheckPrinter(), (data_check.log.level, data_check.log.propagate)
    data_check.log.addHandler(printer)
    data_check.log.setLevel(logging.INFO)
    data_check.log.propagate = False
    try:
        yield
    finally:
        data_check.log.removeHandler(printer)
        data_check.log.setLevel(before[0])
        data_check.log.propagate = before[1]


class _CheckPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            say(record.getMessage())
        else:
            say(f"\n{typer.style('Attention:', fg='yellow', bold=True)} {record.getMessage()}")


def say_metrics(columns: Mapping[str, Mapping[str, float | None]]) -> None:
    """A row a metric and a column a split."""
    columns = {split: metrics for split, metrics in columns.items() if metrics}
    names = list(dict.fromkeys(name for metrics in columns.values() for name in metrics))
    if not names:
        return
    width = max(map(len, names))
    say("\n" + " " * width + "".join(f"{split:>12}" for split in columns))
    for name in names:
        values = [metrics.get(name) for metrics in columns.values()]
        cells = ["-" if value is None or value != value else f"{value:.4f}" for value in values]
        say(f"{name:<{width}}" + "".join(f"{cell:>12}" for cell in cells))


def say_next(run: Path | None, *command: Any) -> None:
    say(f"\nThe run is in {run}; open {Path(run or '', 'report.html')} for the charts.")
    say(f"Next: {shlex.join(['pyg-gnn', *map(str, command)])}")


def as_flags(name: str, paths: Any) -> list[Any]:
    """The words of a command line that name `paths`: None, one, or several."""
    several = paths if isinstance(paths, list | tuple) else [paths] if paths else []
    return [word for path in several for word in (f"--{name}", path)]


@contextmanager
def resumable(task: str, run: Path | None) -> Iterator[None]:
    """After Ctrl-C, SIGTERM or a full disk, say how to go on."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        if run is None or not any(run.glob("**/checkpoint-*")):
            raise
        command = shlex.join(["pyg-gnn", task, "train", "--resume", "--out", str(run)])
        if isinstance(error, OSError):
            raise InputError(f"{error}. Mend that, then go on with: {command}") from error
        say(f"Stopped. Go on with: {command}", err=True)
        raise typer.Exit(130) from None
