"""Which labels a network is shown."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from pyg_gnn.data.graph.node_graph import NodeGraph
from pyg_gnn.data.hashing import draws
from pyg_gnn.data_check import DataCheck
from pyg_gnn.loaders import GraphTensors
from pyg_gnn.loaders.node_loader import hide

FOLDS = 4  # A labelled node is scored with the labels of the other folds.
_MOST_SHOWN = 1.7  # times the share of the nodes that had a label in training


def showing(graph: GraphTensors, ids: pa.Array, shown: np.ndarray) -> GraphTensors:
    """`graph` with the `y` of the nodes in the mask `shown` as its `labels`."""
    if not shown.any():
        return graph
    folds = torch.from_numpy((draws(ids) % FOLDS).astype(np.int8))
    return replace(graph, labels=hide(graph.y, torch.from_numpy(~shown)), folds=folds)


def usable_labels(
    graph: NodeGraph, known: np.ndarray, trained_share: float, check: DataCheck
) -> np.ndarray:
    """Of the nodes with a `known` label, those that leave the graph as the network has seen it."""
    if len(graph.classes) == 1:
        check.attention.append(
            f"Every label is {graph.classes[0]!r}, which training was not like, so none is used."
        )
        return np.zeros_like(known)
    kept = _MOST_SHOWN * trained_share / max(known.mean(), 1e-12)
    shown = known if kept >= 1 else known & (draws(graph.ids) < kept * 2**32)
    check.count("labels used to predict other nodes", shown.sum())
    return shown
