"""Operators: each is a plain-torch reference with CPU and CUDA kernels behind one entry point."""

from pyg_gnn.ops.backend import trace_backends, use_backend
from pyg_gnn.ops.block import Block
from pyg_gnn.ops.csr import CSR
from pyg_gnn.ops.dropout import dropout
from pyg_gnn.ops.graph import Graph
from pyg_gnn.ops.linear import linear
from pyg_gnn.ops.relu_max import relu_max
from pyg_gnn.ops.sample_neighbors import random_walk, renumber, sample_neighbors
from pyg_gnn.ops.spmm import sddmm, spmm
from pyg_gnn.ops.top_k import top_k
from pyg_gnn.ops.topk_readout import topk_readout

__all__ = [
    "CSR",
    "Block",
    "Graph",
    "dropout",
    "linear",
    "random_walk",
    "relu_max",
    "renumber",
    "sample_neighbors",
    "sddmm",
    "spmm",
    "top_k",
    "topk_readout",
    "trace_backends",
    "use_backend",
]
