"""Classify and embed the nodes of a graph."""

from pyg_gnn.nodes.classifier import NodeClassifier, load
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.explanation import NodeExplanation
from pyg_gnn.nodes.seeds import repeat
from pyg_gnn.nodes.training import train

__all__ = ["NodeClassifier", "NodeConfig", "NodeExplanation", "load", "repeat", "train"]
