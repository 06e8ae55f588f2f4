"""What the report shows of a node run."""

from pathlib import Path

import numpy as np
import torch

from pyg_gnn.data.graph.classes import Split
from pyg_gnn.data.graph.node_graph import TRAIN
from pyg_gnn.loaders.inference import infer
from pyg_gnn.nodes.model import NodeClassifier
from pyg_gnn.nodes.stages import Stage
from pyg_gnn.report import RunSummary, write_node_report
from pyg_gnn.report.node_report import MAX_MAP_NODES
from pyg_gnn.runs.settings import to_settings
from pyg_gnn.training.metrics import f1_scores
from pyg_gnn.training.objective import Outputs


def write_report(
    path: Path, run: NodeClassifier, split: Split, plotted: str, stage: Stage, outputs: Outputs
) -> None:
    """`outputs` are those of the split `plotted`, and empty if no node has a label."""
    results = {name: run.metrics[name] for name in ("validation", "test") if run.metrics[name]}
    labels = predicted = np.zeros(0, np.int64)
    embeddings = torch.zeros(0, 1)
    if outputs:
        order = np.random.default_rng(0).permutation(len(stage.nodes))  # the map takes the first
        labels, predicted = outputs["y"].numpy()[order], outputs["predicted"].numpy()[order]
        commonest = np.bincount(split.labels[split.parts == TRAIN]).argmax()
        results[f"{plotted}, the commonest class"] = f1_scores(
            labels, np.full_like(labels, commonest)
        )
        mapped = stage.nodes[order[:MAX_MAP_NODES]]
        embeddings = torch.cat([*infer(run.model, stage.graph, mapped, embed=True)])
    tried = {
        f"validation micro-F1 of {name}": f"{metrics['micro_f1']:.4f}"
        for name, metrics in run.metrics["candidates"].items()
    }
    summary = RunSummary(
        title="Node embeddings" if run.config.unsupervised else "Node classes",
        data=run.metrics["data"],
        attention=run.metrics["attention"],
        split=run.metrics["split"],
        settings=to_settings(run.config) | tried,
        history=run.metrics["history"],
        results=results,
        plotted=plotted,
    )
    write_node_report(path, summary, labels, predicted, split.classes, embeddings.cpu().numpy())
