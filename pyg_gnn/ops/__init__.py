"""Operators: each is a plain-torch reference with CPU and CUDA kernels behind one entry point."""

from pyg_gnn.ops.backend import trace_backends, use_backend
from pyg_gnn.ops.csr import CSR
from pyg_gnn.ops.graph import Graph
from pyg_gnn.ops.linear import linear
from pyg_gnn.ops.relu_max import relu_max
from pyg_gnn.ops.spmm import spmm
from pyg_gnn.ops.topk_readout import topk_readout

__all__ = [
    "CSR",
    "Graph",
    "linear",
    "relu_max",
    "spmm",
    "topk_readout",
    "trace_backends",
    "use_backend",
]
