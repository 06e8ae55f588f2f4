"""`pyg-gnn nodes ...`"""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer import Option

from pyg_gnn.cli import flags, tasks
from pyg_gnn.cli.messages import as_flags, say, say_metrics
from pyg_gnn.storage.atomic import refuse_existing

app = typer.Typer(help="What class is a node?", no_args_is_help=True)

Data = Annotated[
    list[str] | None,
    Option(metavar="cora|citeseer|pubmed|PATH", help="A named set, a folder or an archive."),
]
Nodes = Annotated[list[Path] | None, flags.tables("A table of ids, features and labels.")]
Edges = Annotated[list[Path] | None, flags.tables("A table of sources and targets.")]


class Use(NamedTuple):
    """A trained model's run, and the graph to use it on."""

    run: Path
    settings: flags.Settings
    graph: dict[str, Any]

    def model(self) -> Any:
        return tasks.load_task("nodes").load(self.run, **self.settings)


@flags.including(flags.reading)
def _use(
    run: flags.Run,
    data: Data = None,
    nodes: Nodes = None,
    edges: Edges = None,
    *,
    settings: flags.Settings,
) -> Use:
    return Use(run, settings, {"data": flags.only("data", data), "nodes": nodes, "edges": edges})


@app.command(
    epilog="\b\nExamples:\n"
    "  pyg-gnn nodes train --nodes pages.csv --edges links.csv --out runs/pages\n"
    "  pyg-gnn nodes train --config cora-gcn --seeds 10"
)
@flags.including(flags.training)
def train(
    data: Data = None,
    nodes: Nodes = None,
    edges: Edges = None,
    inductive: Annotated[
        bool, Option("--inductive", help="Remove the held-out nodes from the graph while training.")
    ] = False,
    *,
    options: flags.Settings,
) -> None:
    """Train a model and write a run folder. With no data named, it trains on Cora."""
    graph = flags.given(data=flags.only("data", data), nodes=nodes, edges=edges)
    options["settings"] |= graph | flags.given(inductive=inductive or None)
    tasks.train("nodes", options, _next_command)


def _next_command(config: Any, run: Path) -> list[Any]:
    graph = [
        w for name in ("data", "nodes", "edges") for w in as_flags(name, getattr(config, name))
    ]
    if config.unsupervised:
        return ["embed", run, *graph, "--out", "embeddings.parquet"]
    return ["predict", run, *graph, "--out", "labels.csv"]


@app.command(
    epilog="\b\nExample:\n"
    "  pyg-gnn nodes predict runs/pages --nodes new.csv --edges links.csv --out labels.csv"
)
@flags.including(_use)
def predict(
    out: Annotated[Path, Option(metavar="FILE", help="For id,label,confidence.")],
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column p_CLASS for each class.")
    ] = False,
    overwrite: flags.Overwrite = False,
    *,
    use: Use,
) -> None:
    """Classify every node of a graph, which may be a new one."""
    refuse_existing(out, overwrite=overwrite)
    options = {"out": out, "overwrite": overwrite, "probabilities": probabilities}
    use.model().write_predictions(**use.graph, **options)
    say(f"Wrote {out}")


@app.command(epilog="\b\nExample:\n  pyg-gnn nodes evaluate runs/pages --data exports/may")
@flags.including(_use)
def evaluate(*, use: Use) -> None:
    """Measure a trained model on the labelled nodes of a graph."""
    say_metrics({"value": use.model().evaluate(**use.graph)})


@app.command(
    epilog="\b\nExample:\n  pyg-gnn nodes embed runs/cora --data cora --out embeddings.parquet"
)
@flags.including(_use)
def embed(
    out: Annotated[Path, Option(metavar="FILE", help="For id,e0,e1,...: Parquet or CSV.")],
    overwrite: flags.Overwrite = False,
    *,
    use: Use,
) -> None:
    """Write a vector for every node of a graph, which may be a new one."""
    refuse_existing(out, overwrite=overwrite)
    use.model().write_embeddings(**use.graph, out=out, overwrite=overwrite)
    say(f"Wrote {out}")


@app.command(epilog="\b\nExample:\n  pyg-gnn nodes explain runs/cora --data cora --node 31336")
@flags.including(_use)
def explain(
    node: Annotated[str, Option(metavar="ID", help="The node to explain.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The drawing. Default: node-ID.html.")
    ] = None,
    overwrite: flags.Overwrite = False,
    *,
    use: Use,
) -> None:
    """Show the neighbours and features that decided a node's class."""
    out = out or flags.page_path("node", node)
    refuse_existing(out, overwrite=overwrite)
    found = use.model().explain(**use.graph, node=node, out=out, overwrite=overwrite)
    sure = "" if found.confidence is None else f", with a confidence of {found.confidence:.4f}"
    say(f"\nNode {node} is {found.label}{sure}")
    for table in (found.neighbors, found.features):
        if len(table):
            say("\n" + table.head(10).to_string(index=False, float_format="{:+.4f}".format))
    say(f"\nWrote {out}")
