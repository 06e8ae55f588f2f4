"""`pyg-gnn nodes ...`"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from pyg_gnn.cli import flags
from pyg_gnn.cli.messages import as_flags, resumable, say, say_metrics, say_next
from pyg_gnn.cli.tasks import load_task
from pyg_gnn.storage.atomic import refuse_existing

app = typer.Typer(help="What class is a node?", no_args_is_help=True)

Data = Annotated[
    list[str] | None,
    Option(metavar="cora|citeseer|pubmed|PATH", help="A named set, a folder or an archive."),
]
Nodes = Annotated[list[Path] | None, flags.tables("A table of ids, features and labels.")]
Edges = Annotated[list[Path] | None, flags.tables("A table of sources and targets.")]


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
    split: Annotated[str | None, Option(metavar="public|random", help="Default: random.")] = None,
    inductive: Annotated[
        bool, Option("--inductive", help="Remove the held-out nodes from the graph while training.")
    ] = False,
    seeds: Annotated[
        int | None, Option(metavar="N", help="Repeat with N seeds; give mean and deviation.")
    ] = None,
    config: flags.Config = None,
    out: flags.RunOut = None,
    resume: flags.Resume = False,
    overwrite: flags.Overwrite = False,
    *,
    settings: flags.Settings,
) -> None:
    """Train a model and write a run folder. With no data named, it trains on Cora."""
    settings |= flags.given(
        data=flags.only("data", data),
        nodes=nodes,
        edges=edges,
        split=split,
        inductive=inductive or None,
    )
    out = flags.run_path("nodes", out, resume)
    options = dict(config=config, out=out, resume=resume, overwrite=overwrite, settings=settings)  # noqa: C408
    if seeds is not None:
        _say_summary(load_task("nodes").repeat(seeds, **options), out)
        return
    with resumable("nodes", out):
        model = load_task("nodes").train(**options)
    _say_run(model, out)


@app.command(
    epilog="\b\nExample:\n"
    "  pyg-gnn nodes predict runs/pages --nodes new.csv --edges links.csv --out labels.csv"
)
@flags.including(flags.reading)
def predict(
    run: flags.Run,
    out: Annotated[Path, Option(metavar="FILE", help="For id,label,confidence.")],
    data: Data = None,
    nodes: Nodes = None,
    edges: Edges = None,
    overwrite: flags.Overwrite = False,
    *,
    settings: flags.Settings,
) -> None:
    """Classify every node of a graph, which may be a new one."""
    refuse_existing(out, overwrite=overwrite)
    model = load_task("nodes").load(run, **settings)
    model.write_predictions(
        flags.only("data", data), nodes=nodes, edges=edges, out=out, overwrite=overwrite
    )
    say(f"Wrote {out}")


@app.command(
    epilog="\b\nExample:\n  pyg-gnn nodes embed runs/cora --data cora --out embeddings.parquet"
)
@flags.including(flags.reading)
def embed(
    run: flags.Run,
    out: Annotated[Path, Option(metavar="FILE", help="For id,e0,e1,...: Parquet or CSV.")],
    data: Data = None,
    nodes: Nodes = None,
    edges: Edges = None,
    overwrite: flags.Overwrite = False,
    *,
    settings: flags.Settings,
) -> None:
    """Write a vector for every node of a graph, which may be a new one."""
    refuse_existing(out, overwrite=overwrite)
    model = load_task("nodes").load(run, **settings)
    model.write_embeddings(
        flags.only("data", data), nodes=nodes, edges=edges, out=out, overwrite=overwrite
    )
    say(f"Wrote {out}")


@app.command(epilog="\b\nExample:\n  pyg-gnn nodes explain runs/cora --data cora --node 31336")
@flags.including(flags.reading)
def explain(
    run: flags.Run,
    node: Annotated[str, Option(metavar="ID", help="The node to explain.")],
    data: Data = None,
    nodes: Nodes = None,
    edges: Edges = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The drawing. Default: node-ID.html.")
    ] = None,
    overwrite: flags.Overwrite = False,
    *,
    settings: flags.Settings,
) -> None:
    """Show the neighbours and features that decided a node's class."""
    out = out or flags.page_path("node", node)
    refuse_existing(out, overwrite=overwrite)
    model = load_task("nodes").load(run, **settings)
    found = model.explain(
        flags.only("data", data), nodes=nodes, edges=edges, node=node, out=out, overwrite=overwrite
    )
    say(f"\nNode {node} is {found.label}, with a confidence of {found.confidence:.4f}")
    for table in (found.neighbors, found.features):
        if len(table):
            say("\n" + table.head(10).to_string(index=False, float_format="{:+.4f}".format))
    say(f"\nWrote {out}")


def _say_run(model: Any, out: Path | None) -> None:
    config, metrics = model.config, model.metrics
    say()
    if tried := metrics["candidates"]:
        scores = ", ".join(f"{name} {found['micro_f1']:.4f}" for name, found in tried.items())
        say(f"validation micro-F1: {scores}")
    say(
        f"model: {config.model}; batches: {config.batching}, "
        f"{metrics['batch_seconds'] * 1e3:.1f} ms each"
    )
    say_metrics({name: metrics[name] for name in ("validation", "test")})
    graph = [
        w for name in ("data", "nodes", "edges") for w in as_flags(name, getattr(config, name))
    ]
    if config.unsupervised:
        say_next(out, "nodes", "embed", out, *graph, "--out", "embeddings.parquet")
    else:
        say_next(out, "nodes", "predict", out, *graph, "--out", "labels.csv")


def _say_summary(summary: dict[str, Any], out: Path | None) -> None:
    say(f"Mean and standard deviation over seeds {summary['seeds'][0]} to {summary['seeds'][-1]}")
    for split in ("validation", "test"):
        for name, found in summary[split].items():
            say(f"{split:<11}{name:<9}{found['mean']:>8.4f} +- {found['std']:.4f}")
    say(f"\nThe runs and summary.json are in {out}.")
