"""`pyg-gnn serve` and `pyg-gnn compare`, which take runs of any task."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pyg_gnn.cli import flags
from pyg_gnn.cli.messages import say, say_metrics
from pyg_gnn.cli.tasks import load_task
from pyg_gnn.errors import InputError


@flags.including(flags.reading)
def serve(
    run: flags.Run,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535)] = 8000,
    workers: Annotated[int, Option(metavar="N", min=1, help="Processes; each uses a core.")] = 1,
    token: Annotated[
        str | None,
        Option(metavar="TEXT", envvar="PYG_GNN_TOKEN", help="Demand this bearer token."),
    ] = None,
    *,
    settings: flags.Settings,
) -> None:
    """Answer POST /predict with a run's model, and take up each new one in its folder."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise InputError('serve needs FastAPI. In the clone, run: pip install ".[serve]"')
    if token is not None and not token.strip():
        raise InputError("The token is empty. Give one, or leave it out.")
    load_task("serving.server").serve(run, host, port, workers, token, settings)


def compare(
    runs: Annotated[list[Path], Argument(metavar="RUN RUN...", help="The first is the yardstick.")],
) -> None:
    """Put runs side by side, with a paired interval on the held-out rows that they share."""
    found = load_task("any_run").compare(*runs)
    about = found.attrs
    say_metrics(
        {
            f"{k}: {run.name}": test
            for k, (run, test) in enumerate(zip(runs, about["test"], strict=True), 1)
        },
        "Each on its own test rows",
    )
    say(f"\n{about['metric']} on the {about['rows']:,} {about['part']} rows that they share, with")
    say("the difference from the first run and its 95% interval\n")
    say(found.to_string(index=False, float_format="{:.4f}".format))
