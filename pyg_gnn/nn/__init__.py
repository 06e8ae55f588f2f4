"""`MessagePassing` layers that take a fused path by themselves."""

from pyg_gnn.nn.diffusion import Diffusion
from pyg_gnn.nn.dropout import Dropout
from pyg_gnn.nn.embedding import Embedding
from pyg_gnn.nn.gcn_conv import GCNConv
from pyg_gnn.nn.layer import Layer
from pyg_gnn.nn.linear import Linear
from pyg_gnn.nn.residual_conv import ResidualConv
from pyg_gnn.nn.sage_conv import SAGEConv
from pyg_gnn.nn.topk_pooling import TopKPooling

__all__ = [
    "Diffusion",
    "Dropout",
    "Embedding",
    "GCNConv",
    "Layer",
    "Linear",
    "ResidualConv",
    "SAGEConv",
    "TopKPooling",
]
