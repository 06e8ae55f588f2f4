"""The node task as `runs` sees it, and the functions that users call."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyg_gnn import runs
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.graph.citation_sets import NAMES, is_named
from pyg_gnn.data.graph.classes import kind_of_labels
from pyg_gnn.data.graph.sources import GraphSource
from pyg_gnn.datasets import NodeDataset
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.migrations import from_format_1
from pyg_gnn.nodes.model import NodeClassifier, read_graph
from pyg_gnn.nodes.preparing import PreparedNodes


def _read(config: NodeConfig, **inputs: Any) -> Examples:
    """The examples' `data` is the graph and the kind of its labels."""
    graph = read_graph(config, **inputs)
    kind = config.target or kind_of_labels(graph)
    if config.unsupervised and kind != "class":
        graph.check.attention.append("The labels are not used: only classes can judge embeddings.")
        graph, kind = replace(graph, labels=np.full(graph.num_nodes, -1), classes=[]), "class"
    examples, strata = graph.examples(citation=is_named(config.data)), None
    if kind != "class":  # Nearly every node would be a stratum of its own.
        strata = np.zeros(graph.num_nodes, np.int8)
    by_time = config.read.columns.get("time", "none") != "none"
    return replace(examples, data=(graph, kind), strata=strata, by_time=by_time)


def _read_after(earlier: NodeClassifier, config: NodeConfig, **inputs: Any) -> Examples:
    config = config.replace(target=earlier.target.kind)
    return _read(config, **inputs, trained=earlier.encoder.columns)


def _settings_of(inputs: dict[str, Any]) -> dict[str, Any]:
    """A run on a `NodeDataset` reads later graphs as that one was read."""
    if not isinstance(data := inputs.get("data"), NodeDataset):
        return {}
    return {"directed": data.graph.directed, "read": data.read}


TASK = runs.Task(
    name="nodes",
    config=NodeConfig,
    inputs=("data", "nodes", "edges"),
    named_data={name: name for name in NAMES},
    settings_of=_settings_of,
    read=_read,
    read_after=_read_after,
    inherited=(
        "directed",
        "kinds",
        "scaling",
        "structure",
        "direction",
        "label_inputs",
        "unsupervised",
        "target",
    ),
    prepare=PreparedNodes,
    model=NodeClassifier,
    headline="macro_f1",
    migrations=[from_format_1],
)


def train(data: GraphSource | None = None, **options: Any) -> NodeClassifier:
    """Train on a graph; with none named, on Cora.

    Args:
        data: "cora", "citeseer" or "pubmed"; a folder or an archive; a PyG `Data`. Or `nodes=`
            and `edges=`: DataFrames, files, folders, patterns, or lists of those.
        options: `config`, `out`, `resume`, `overwrite`, and the fields of `NodeConfig`.
    """
    return runs.train(TASK, data=data, **options)


def repeat(seeds: int, data: GraphSource | None = None, **options: Any) -> dict[str, Any]:
    """`train` with so many seeds in a row. Returns each metric's mean and deviation."""
    return runs.repeat(TASK, seeds, data=data, **options)


def load(run: str | Path, *, device: str = "auto", **settings: Any) -> NodeClassifier:
    """Open a run folder. Tables are read as in training, unless `read=` says otherwise."""
    return runs.load(TASK, run, device=device, **settings)
