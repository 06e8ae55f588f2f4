"""Classify and embed the nodes of a graph."""

from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.explanation import NodeExplanation
from pyg_gnn.nodes.model import NodeClassifier
from pyg_gnn.nodes.task import TASK, load, repeat, train

__all__ = ["TASK", "NodeClassifier", "NodeConfig", "NodeExplanation", "load", "repeat", "train"]
