"""Networks."""

from pyg_gnn.models.topk_net import TopKNet

__all__ = ["TopKNet"]
