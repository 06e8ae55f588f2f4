"""Networks."""

from pyg_gnn.models.deep_network import DeepNetwork
from pyg_gnn.models.diffusion_network import DiffusionNetwork
from pyg_gnn.models.gcn import GCN
from pyg_gnn.models.graph_sage import GraphSAGE
from pyg_gnn.models.purchase_net import PurchaseNet
from pyg_gnn.models.topk_net import TopKNet

__all__ = [
    "GCN",
    "DeepNetwork",
    "DiffusionNetwork",
    "GraphSAGE",
    "PurchaseNet",
    "TopKNet",
]
