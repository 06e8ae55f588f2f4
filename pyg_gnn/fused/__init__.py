"""PyG's layers, with their arguments, parameters and results, on fused kernels."""

from pyg_gnn.fused.accelerating import accelerate, plan
from pyg_gnn.fused.attention_layers import GATConv, GATv2Conv
from pyg_gnn.fused.layers import GCNConv, GINConv, GraphConv, SAGEConv
from pyg_gnn.fused.pooling import global_max_pool
from pyg_gnn.nn import TopKPooling

__all__ = [
    "GATConv",
    "GATv2Conv",
    "GCNConv",
    "GINConv",
    "GraphConv",
    "SAGEConv",
    "TopKPooling",
    "accelerate",
    "global_max_pool",
    "plan",
]
