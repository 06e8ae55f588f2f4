"""`pyg-gnn sessions ...`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from pyg_gnn.cli import flags, tasks
from pyg_gnn.cli.messages import as_flags, say, say_effects, say_metrics
from pyg_gnn.cli.tasks import load_task
from pyg_gnn.storage.atomic import refuse_existing

app = typer.Typer(help="Will a session buy, and which items?", no_args_is_help=True)

CLICKS = flags.tables("A table of clicks, or of all events.")
Clicks = Annotated[list[Path], CLICKS]
Buys = Annotated[list[Path] | None, flags.tables("A table of purchases.")]
Items = Annotated[list[Path] | None, flags.tables("A table of the items' attributes.")]
Users = Annotated[list[Path] | None, flags.tables("A table of the users' attributes.")]
Data = Annotated[
    list[str] | None,
    Option(metavar="demo|demo-events|yoochoose|DIR", help="Default: demo, a generated shop."),
]
Session = Annotated[str, Option(metavar="ID", help="The session to explain.")]
Page = Annotated[Path | None, Option(metavar="FILE", help="The drawing. Default: session-ID.html.")]


@app.command(
    epilog="\b\nExamples:\n"
    "  pyg-gnn sessions train --clicks clicks.csv --buys buys.csv --out runs/shop\n"
    "  pyg-gnn sessions train --config recsys-tutorial --data yoochoose"
)
@flags.including(flags.training)
def train(
    data: Data = None,
    clicks: Annotated[list[Path] | None, CLICKS] = None,
    buys: Buys = None,
    items: Items = None,
    users: Users = None,
    live: Annotated[
        bool | None,
        Option(
            "--live/--finished",
            help="Score visitors who may still be there (default), or whole sessions as logged.",
            show_default=False,
        ),
    ] = None,
    *,
    options: flags.Settings,
) -> None:
    """Train a model and write a run folder."""
    data_name = flags.only("data", data)
    options["settings"] |= flags.given(data=data_name, clicks=clicks, buys=buys, live=live)
    options["settings"] |= flags.given(items=items, users=users)
    tasks.train("sessions", options, _next_command)


def _next_command(config: Any, run: Path) -> list[Any]:
    return ["predict", run, *clicks_of(config), "--out", "scores.csv"]


def clicks_of(config: Any) -> list[Any]:
    """The flags that name a run's own clicks."""
    from pyg_gnn.datasets.named_logs import files_named

    return as_flags("clicks", config.clicks or files_named(config.data)[0])


@app.command(
    epilog="\b\nExample:\n"
    "  pyg-gnn sessions predict runs/shop --clicks new.csv --out scores.csv --items-out items.csv"
)
@flags.including(flags.reading)
def predict(
    run: flags.Run,
    clicks: Clicks,
    out: Annotated[Path, Option(metavar="FILE", help="For session_id,score.")],
    items_out: Annotated[
        Path | None, Option(metavar="FILE", help="For session_id,item_id,score.")
    ] = None,
    solution_out: Annotated[
        Path | None, Option(metavar="FILE", help="For a RecSys 2015 solution.")
    ] = None,
    overwrite: flags.Overwrite = False,
    items: Items = None,
    users: Users = None,
    *,
    settings: flags.Settings,
) -> None:
    """Score the sessions of a click log, and their items."""
    refuse_existing(out, items_out, solution_out, overwrite=overwrite)
    model = load_task("sessions").load(run, **settings)
    model.write_predictions(
        clicks, out, items_out, solution_out, overwrite=overwrite, items=items, users=users
    )
    say(f"Wrote {', '.join(str(path) for path in (out, items_out, solution_out) if path)}")


@app.command(
    epilog="\b\nExample:\n  pyg-gnn sessions evaluate runs/shop --clicks may.csv --buys buys.csv"
)
@flags.including(flags.reading)
def evaluate(
    run: flags.Run,
    clicks: Clicks,
    buys: Buys = None,
    items: Items = None,
    users: Users = None,
    *,
    settings: flags.Settings,
) -> None:
    """Measure a trained model on a labelled log."""
    model = load_task("sessions").load(run, **settings)
    say_metrics({"value": model.evaluate(clicks, buys, items=items, users=users)})


@app.command(
    epilog="\b\nExample:\n  pyg-gnn sessions explain runs/shop --clicks new.csv --session 11"
)
@flags.including(flags.reading)
def explain(
    run: flags.Run,
    clicks: Clicks,
    session: Session,
    out: Page = None,
    overwrite: flags.Overwrite = False,
    items: Items = None,
    users: Users = None,
    *,
    settings: flags.Settings,
) -> None:
    """Draw a session with each item's score, and its effect on the session's score."""
    out = out or flags.page_path("session", session)
    refuse_existing(out, overwrite=overwrite)
    model = load_task("sessions").load(run, **settings)
    found = model.explain(clicks, session, out=out, overwrite=overwrite, items=items, users=users)
    say(f"\nSession {session} scores {found.attrs['score']:.4f}\n")
    say_effects(found)
    say(f"\nWrote {out}")
