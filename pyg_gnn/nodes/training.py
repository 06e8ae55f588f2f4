"""From a graph to a trained model and its run folder."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyg_gnn.datasets.citation_sets import NAMES, is_named
from pyg_gnn.datasets.node_graph import NodeGraph
from pyg_gnn.datasets.node_sources import GraphSource, load_graph
from pyg_gnn.datasets.node_split import Split, require_classes, split_nodes
from pyg_gnn.io.sources import Source
from pyg_gnn.nodes.candidates import candidates
from pyg_gnn.nodes.classifier import NodeClassifier, load
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.fitting import choose
from pyg_gnn.nodes.inference import ExactLoader
from pyg_gnn.nodes.objectives import NodeClassification
from pyg_gnn.nodes.reporting import write_report
from pyg_gnn.nodes.stages import Stages
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.training import predict, ranks
from pyg_gnn.training.run_folder import RunFolder
from pyg_gnn.training.settings import build, merge, to_settings
from pyg_gnn.training.sources import choose_sources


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
        nodes, edges: DataFrames or files, in place of `data`.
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
    asked = build(NodeConfig, chosen)
    device = ranks.pick_device(asked.device)
    found: dict[str, Any] = {name: getattr(asked, name) for name in sources} | objects
    public = asked.split == "public"
    graph = load_graph(**found, public=public, directed=asked.directed, read=asked.read)
    fractions = asked.val_fraction, asked.test_fraction
    split = split_nodes(graph, asked.split, *fractions, asked.seed, citation=is_named(asked.data))
    asked = dataclasses.replace(asked, split=split.kind)
    if split.classes or not asked.unsupervised:
        require_classes(split)
    stages = Stages.of(graph, split, asked.scaling, asked.inductive)
    configs = candidates(
        asked, stages.train.graph, len(stages.train.nodes), len(stages.validation.nodes)
    )
    saved = to_settings(asked if len(configs) > 1 else next(iter(configs.values())))
    fingerprints = graph.fingerprints() if out else {}
    with ranks.joined(device), folder.writing(saved, fingerprints) as due:
        if due:
            return _train(configs, graph, split, stages, folder)
    return load(str(out), device=asked.device)


def _train(
    configs: dict[str, NodeConfig],
    graph: NodeGraph,
    split: Split,
    stages: Stages,
    folder: RunFolder,
) -> NodeClassifier:
    best, tried = choose(configs, stages.train, stages.validation, split.num_trained, folder)
    config, objective = best.config, NodeClassification()
    parts = {"train": stages.train, "validation": stages.validation, "test": stages.test}
    last = next((name for name in reversed(parts) if len(parts[name].nodes)), "train")
    outputs = predict(best.model, ExactLoader(*parts[last]), objective) if split.classes else {}
    source = config.data or config.nodes or config.edges or "in memory"
    labelled = {"labelled nodes": int((split.labels >= 0).sum()), "classes": len(split.classes)}
    metrics: dict[str, Any] = {
        "data": {"data": source} | graph.notes | labelled | stages.encoder.notes(graph),
        "split": {name: len(stage.nodes) for name, stage in parts.items()},
        "model": config.model,
        "candidates": tried,
        "history": best.history,
        "batch_seconds": best.batch_seconds,
        "validation": best.validation,
        "test": objective.metrics(outputs) if last == "test" else {},
    }
    classes = split.classes[: split.num_trained]
    classifier = NodeClassifier(
        config=config,
        model=best.model,
        encoder=stages.encoder,
        classes=classes,
        label_type=graph.label_type,
        metrics=metrics,
    )
    if report := folder.save(*classifier.pack(), metrics):
        write_report(report, classifier, split, last, parts[last], outputs)
    return classifier
