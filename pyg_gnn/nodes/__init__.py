"""Classify and embed the nodes of a graph."""

from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.explanation import NodeExplanation
from pyg_gnn.nodes.model import NodeClassifier, load
from pyg_gnn.nodes.task import train
from pyg_gnn.runs.seeds import repeat

__all__ = ["NodeClassifier", "NodeConfig", "NodeExplanation", "load", "repeat", "train"]
