"""Batches of sessions and other small graphs, and sampled neighbourhoods."""

from pyg_gnn.loaders.base import Loader
from pyg_gnn.loaders.graph_loader import GraphLoader
from pyg_gnn.loaders.neighbor_loader import NeighborLoader, WalkLoader
from pyg_gnn.loaders.node_loader import FullBatchLoader, GraphTensors
from pyg_gnn.loaders.session_loader import SessionLoader
from pyg_gnn.loaders.subgraph_loader import SubgraphLoader

__all__ = [
    "FullBatchLoader",
    "GraphLoader",
    "GraphTensors",
    "Loader",
    "NeighborLoader",
    "SessionLoader",
    "SubgraphLoader",
    "WalkLoader",
]
