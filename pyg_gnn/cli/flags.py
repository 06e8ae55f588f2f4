"""The flags that all tasks take, and the settings that they stand for."""

import inspect
import os
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pyg_gnn.errors import InputError

Settings = dict[str, Any]
_TABLE_FLAGS = ("--clicks", "--buys", "--items", "--users", "--only", "--nodes", "--edges")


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
Seeds = Annotated[int | None, _flag("N", "Repeat with N seeds; give mean and deviation.")]
Trials = Annotated[int | None, _flag("N", "Search the settings on validation, in N trials.")]
StartFrom = Annotated[Path | None, _flag("RUN", "Start from this earlier run.", "--from")]
Split = Annotated[
    str | None, _flag("time|order|random|column|public", "What is held out. Default: by the data.")
]
TestFrom = Annotated[str | None, _flag("YYYY-MM-DD", "Test on all from this date on.")]
Refit = Annotated[bool, Option("--refit", help="After measuring, train again on all rows.")]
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
DateOrder = Annotated[
    str | None, _flag("day-first|month-first|year-first", "How to read 01/02/03.")
]


def reading(
    device: Device = None,
    pairs: Set = None,
    column: Column = None,
    encoding: Encoding = None,
    date_order: DateOrder = None,
) -> Settings:
    """The settings that every command takes: `--set` pairs, `--column` pairs, then the flags."""
    found: Settings = {}
    for flag, prefix, texts in (("--set", "", pairs), ("--column", "read.columns.", column)):
        for text in texts or ():
            key, equals, value = text.partition("=")
            if not equals:
                raise InputError(f"{flag} {text} has no '='. Write {flag} {text}=VALUE.")
            key = prefix + key.strip()
            joins = key in found and re.fullmatch(r"read\.(\w+_(events|columns)|unlabelled)", key)
            found[key] = f"{found[key]},{value}" if joins else value
    return found | given(
        device=device, **{"read.encoding": encoding, "read.date_order": date_order}
    )


def including(shared: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Give a command the flags of `shared`, whose result it gets as its last parameter."""

    def extend(command: Callable[..., Any]) -> Any:
        *own, last = inspect.signature(command).parameters.values()
        more = inspect.signature(shared).parameters

        @wraps(command)
        def extended(**flags: Any) -> Any:
            theirs = {name: flags.pop(name) for name in more}
            return command(**flags, **{last.name: shared(**theirs)})

        # Typer reads these two, and passes every flag by name.
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *more.values())]
        extended.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        extended.__annotations__ = {p.name: p.annotation for p in parameters}
        return extended

    return extend


def tables(help: str) -> Any:
    """The option of a table, which may lie in several files."""
    return Option(metavar="FILE", help=f"{help} Also several files, a folder or a pattern.")


def with_flag_for_each_file(words: list[str]) -> list[str]:
    """The shell makes `--clicks a.csv b.csv` of `--clicks *.csv`. A run folder is left alone."""
    result: list[str] = []
    for word in words:
        if len(result) > 1 and result[-2] in _TABLE_FLAGS and os.path.isfile(word):  # noqa: PTH113
            result.append(result[-2])
        result.append(word)
    return result


def only(name: str, values: list[str] | None) -> str | None:
    """The value of a flag of which a second would silently replace the first."""
    if values and len(values) > 1:
        raise InputError(f"--{name} is given {len(values)} times, expected once.")
    return values[0] if values else None


def given(**flags: Any) -> Settings:
    return {name: value for name, value in flags.items() if value is not None}


@including(reading)
def training(
    config: Config = None,
    out: RunOut = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    split: Split = None,
    test_from: TestFrom = None,
    val_fraction: ValFraction = None,
    test_fraction: TestFraction = None,
    refit: Refit = False,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    seed: Seed = None,
    seeds: Seeds = None,
    trials: Trials = None,
    start_from: StartFrom = None,
    *,
    settings: Settings,
) -> Settings:
    """The arguments of any task's `train`, and the number of `seeds`."""
    settings |= given(split=split, test_from=test_from, refit=refit or None)
    settings |= given(val_fraction=val_fraction, test_fraction=test_fraction)
    settings |= given(epochs=epochs, batch_size=batch_size, seed=seed)
    settings |= given(trials=trials, start_from=start_from)
    folder = {"out": out, "resume": resume, "overwrite": overwrite}
    return {"settings": settings, "config": config, "seeds": seeds, **folder}


def page_path(kind: str, name: str) -> Path:
    """A file name for the explanation of `name`, whatever characters the id has."""
    return Path(f"{kind}-{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:80]}.html")
