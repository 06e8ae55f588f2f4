"""What commands print. Under `torchrun` only the first rank speaks."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import typer

from pyg_gnn import data_check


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


def say_metrics(columns: Mapping[str, Mapping[str, float | None]], title: str = "") -> None:
    """A row a metric and a column a split."""
    columns = {split: metrics for split, metrics in columns.items() if metrics}
    names = list(dict.fromkeys(name for metrics in columns.values() for name in metrics))
    if not names:
        return
    width = max(map(len, names))
    cell = max(12, 2 + max(map(len, columns)))
    say(title and f"\n{title}")
    say(" " * width + "".join(f"{split:>{cell}}" for split in columns))
    for name in names:
        values = [metrics.get(name) for metrics in columns.values()]
        cells = ["-" if value is None or value != value else f"{value:.4f}" for value in values]
        say(f"{name:<{width}}" + "".join(f"{text:>{cell}}" for text in cells))


def say_effects(explained: Any) -> None:
    """The rows of a DataFrame with the strongest `effect`."""
    strongest = explained.sort_values("effect", key=abs, ascending=False).head(15)
    say(strongest.to_string(index=False, float_format="{:.4f}".format, na_rep="-"))


def as_flags(name: str, paths: Any) -> list[Any]:
    """The words of a command line that name `paths`: None, one, or several."""
    several = paths if isinstance(paths, list | tuple) else [paths] if paths else []
    return [word for path in several for word in (f"--{name}", path)]
