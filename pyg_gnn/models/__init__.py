"""Networks."""

from pyg_gnn.models.node_models import GCN, DiffusionNetwork, GraphSAGE
from pyg_gnn.models.purchase_net import PurchaseNet
from pyg_gnn.models.topk_net import TopKNet

__all__ = ["GCN", "DiffusionNetwork", "GraphSAGE", "PurchaseNet", "TopKNet"]
