"""The `pyg-gnn` command: flags in, messages out. torch is imported only once there is work."""

import atexit
import io
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from pyg_gnn.cli import any_run, next_item, nodes, sessions
from pyg_gnn.cli.flags import with_flag_for_each_file
from pyg_gnn.cli.messages import showing_checks
from pyg_gnn.errors import InputError

app = typer.Typer(
    help="Graph networks: will this session buy, what comes next, and what class is this node?",
    epilog="\b\nExamples:\n  pyg-gnn sessions train\n  pyg-gnn nodes train --data cora",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(sessions.app, name="sessions")
app.add_typer(next_item.app, name="next")
app.add_typer(nodes.app, name="nodes")
app.command()(any_run.serve)
app.command()(any_run.compare)


def _say_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("pyg-gnn"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_say_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main(args: list[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' names may not fit a pipe's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with showing_checks():
            app(with_flag_for_each_file(args), prog_name="pyg-gnn")
    except (InputError, OSError, MemoryError) as error:
        cause = "The data does not fit in memory." if isinstance(error, MemoryError) else error
        print(f"Error: {cause}", file=sys.stderr)
        sys.exit(1)


def program(*words: str) -> None:
    """`main` as a whole process, with `words` before its arguments.

    Python would end by taking apart torch's objects, for a fifth of a short command's time. So the
    process leaves once the exit handlers have run, of which the first to be registered is the last.
    """
    status = 1  # that of an error which nothing catches

    @atexit.register
    def leave() -> None:
        with suppress(OSError):  # If the output cannot be written, Python goes on to say so.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    try:
        main([*words, *sys.argv[1:]])
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise
