"""`pyg-gnn next ...`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from pyg_gnn.cli import flags, tasks
from pyg_gnn.cli.messages import say, say_effects, say_metrics
from pyg_gnn.cli.sessions import CLICKS, Clicks, Data, Items, Page, Session, clicks_of
from pyg_gnn.cli.tasks import load_task
from pyg_gnn.storage.atomic import refuse_existing

app = typer.Typer(help="What will the visitor look at next?", no_args_is_help=True)


@app.command(
    epilog="\b\nExample:\n  pyg-gnn next train --clicks clicks.csv --refit --out runs/next"
)
@flags.including(flags.training)
def train(
    data: Data = None,
    clicks: Annotated[list[Path] | None, CLICKS] = None,
    items: Items = None,
    *,
    options: flags.Settings,
) -> None:
    """Train a model and write a run folder."""
    options["settings"] |= flags.given(data=flags.only("data", data), clicks=clicks, items=items)
    tasks.train("next", options, _next_command)


def _next_command(config: Any, run: Path) -> list[Any]:
    return ["predict", run, *clicks_of(config), "--out", "next.csv"]


@app.command(
    epilog="\b\nExample:\n  pyg-gnn next predict runs/next --clicks new.csv --out next.csv"
)
@flags.including(flags.reading)
def predict(
    run: flags.Run,
    clicks: Clicks,
    out: Annotated[Path, Option(metavar="FILE", help="For session_id,rank,item_id,score.")],
    top: Annotated[int, Option(metavar="N", help="Items a session.")] = 20,
    exclude_seen: Annotated[
        bool, Option("--exclude-seen", help="Leave out the items that a session has had.")
    ] = False,
    only: Annotated[
        list[Path] | None, flags.tables("A table of the items that may be listed.")
    ] = None,
    overwrite: flags.Overwrite = False,
    *,
    settings: flags.Settings,
) -> None:
    """List the likeliest next items of each session."""
    refuse_existing(out, overwrite=overwrite)
    load_task("next").load(run, **settings).write_predictions(
        clicks, out, top=top, exclude_seen=exclude_seen, only=only, overwrite=overwrite
    )
    say(f"Wrote {out}")


@app.command(epilog="\b\nExample:\n  pyg-gnn next evaluate runs/next --clicks may.csv")
@flags.including(flags.reading)
def evaluate(run: flags.Run, clicks: Clicks, *, settings: flags.Settings) -> None:
    """Measure a trained model on every prefix of a log's sessions."""
    say_metrics({"value": load_task("next").load(run, **settings).evaluate(clicks)})


@app.command(epilog="\b\nExample:\n  pyg-gnn next explain runs/next --clicks new.csv --session 11")
@flags.including(flags.reading)
def explain(
    run: flags.Run,
    clicks: Clicks,
    session: Session,
    item: Annotated[
        str | None, Option(metavar="ID", help="The item to explain. Default: the first listed.")
    ] = None,
    out: Page = None,
    overwrite: flags.Overwrite = False,
    *,
    settings: flags.Settings,
) -> None:
    """Show which clicks of a session brought an item up."""
    out = out or flags.page_path("session", session)
    refuse_existing(out, overwrite=overwrite)
    model = load_task("next").load(run, **settings)
    found = model.explain(clicks, session, item, out=out, overwrite=overwrite)
    say(f"\nItem {found.attrs['item_id']} scores {found.attrs['score']:.4f} in session {session}\n")
    say_effects(found)
    say(f"\nWrote {out}")
