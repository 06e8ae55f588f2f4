"""From a graph to a trained model and its run folder."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pyg_gnn.data.graph.citation_sets import NAMES, is_named
from pyg_gnn.data.graph.classes import Split, check_classes, split_nodes
from pyg_gnn.data.graph.leaks import without_leaks
from pyg_gnn.data.graph.node_graph import TRAIN, NodeGraph
from pyg_gnn.data.graph.sources import GraphSource, load_graph
from pyg_gnn.data_check import DataCheck
from pyg_gnn.datasets import NodeDataset
from pyg_gnn.loaders.inference import ExactLoader
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.fitting import choose
from pyg_gnn.nodes.model import NodeClassifier, load
from pyg_gnn.nodes.network import candidates
from pyg_gnn.nodes.objectives import NodeClassification
from pyg_gnn.nodes.report import write_report
from pyg_gnn.nodes.stages import Stages
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.runs.folder import RunFolder
from pyg_gnn.runs.settings import build, merge, to_settings
from pyg_gnn.runs.sources import choose_sources
from pyg_gnn.storage.files import Source
from pyg_gnn.training import predict, ranks


@sharing_cores()
def train(
    data: GraphSource | None = None,
    *,
    nodes: Source | None = None,
    edges: Source | None = None,
    config: str | Path | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> NodeClassifier:
    """Train on a graph; with none named, on Cora.

    Args:
        data: "cora", "citeseer" or "pubmed"; a folder or an archive; a PyG `Data`.
        nodes, edges: DataFrames, files, folders, patterns or lists of those, in place of `data`.
        config: A preset's name or a YAML file.
        out: The run folder. Without it, nothing is written.
        settings: Fields of `NodeConfig`, which may also be given by name: `epochs=5`.
    """
    folder = RunFolder(None if out is None else Path(out), "nodes", resume, overwrite)
    given, sources = (
        merge(settings or {}, more_settings),
        {"data": data, "nodes": nodes, "edges": edges},
    )
    chosen, objects = choose_sources(folder.settings(config), given, sources, NAMES, default="cora")
    if isinstance(data, NodeDataset):  # The run reads later graphs as this one was read.
        chosen = merge({"directed": data.graph.directed, "read": data.read}, chosen)
    asked = build(NodeConfig, chosen)
    device = ranks.pick_device(asked.device)
    found: dict[str, Any] = {name: getattr(asked, name) for name in sources} | objects
    public = asked.split == "public"
    graph = load_graph(**found, public=public, directed=asked.directed, read=asked.read)
    fractions = asked.val_fraction, asked.test_fraction
    split = split_nodes(graph, asked.split, *fractions, asked.seed, citation=is_named(asked.data))
    asked = dataclasses.replace(asked, split=split.kind)
    classes = DataCheck()
    if split.classes or not asked.unsupervised:
        classes = check_classes(split, trusted="label" in asked.read.trusted_columns)
    fingerprints = graph.fingerprints() if out else {}
    graph = without_leaks(graph, np.flatnonzero(split.parts == TRAIN), asked.read.trusted_columns)
    stages = Stages.of(graph, split, asked.scaling, asked.inductive)
    check = _source(asked) | graph.check | classes | stages.encoder.check(graph)
    if split.classes:
        sizes = ", ".join(f"{size:,} {name}" for name, size in stages.sizes.items())
        check.notes[f"{split.kind} split, seed {asked.seed}"] = sizes
    check.announce()
    configs = candidates(
        asked, stages.train.graph, len(stages.train.nodes), len(stages.validation.nodes)
    )
    saved = to_settings(asked if len(configs) > 1 else next(iter(configs.values())))
    with ranks.joined(device), folder.writing(saved, fingerprints) as due:
        if due:
            return _train(configs, graph, split, stages, check, folder)
    return load(str(out), device=asked.device)


def _source(config: NodeConfig) -> DataCheck:
    source = config.data or config.nodes or config.edges or "in memory"
    return DataCheck({"data": source if isinstance(source, str) else ", ".join(source)})


def _train(
    configs: dict[str, NodeConfig],
    graph: NodeGraph,
    split: Split,
    stages: Stages,
    check: DataCheck,
    folder: RunFolder,
) -> NodeClassifier:
    best, tried = choose(configs, stages.train, stages.validation, split.num_trained, folder)
    config, objective = best.config, NodeClassification()
    parts = stages.by_name
    last = next((name for name in reversed(parts) if len(parts[name].nodes)), "train")
    outputs = predict(best.model, ExactLoader(*parts[last]), objective) if split.classes else {}
    test = objective.metrics(outputs) if last == "test" else {}
    check.doubt("macro-F1", (test or best.validation).get("macro_f1"))
    metrics: dict[str, Any] = {
        "data": check.notes,
        "attention": check.attention,
        "split": stages.sizes,
        "model": config.model,
        "candidates": tried,
        "history": best.history,
        "batch_seconds": best.batch_seconds,
        "validation": best.validation,
        "test": test,
    }
    classes = split.classes[: split.num_trained]
    classifier = NodeClassifier(
        config=config,
        model=best.model,
        encoder=stages.encoder,
        classes=classes,
        label_type=graph.label_type,
        metrics=metrics,
        path=folder.path,
    )
    if report := folder.save(*classifier.pack(), metrics):
        write_report(report, classifier, split, last, parts[last], outputs)
    return classifier
