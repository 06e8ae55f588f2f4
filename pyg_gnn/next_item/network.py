"""The two networks of a next-item model."""

from torch.nn import Module

from pyg_gnn.data.clicks import evidence
from pyg_gnn.models.next_item_net import ItemVectors, NextItemNet
from pyg_gnn.models.reranker import Reranker
from pyg_gnn.next_item.config import NextItemConfig
from pyg_gnn.next_item.encoder import ItemAttributes

FEATURES = evidence.WIDTH + 3  # `Ranker` adds what the session network makes of each item.


class Recommender(Module):
    """`sessions` scores every item, and `reranker` corrects the scores of a shortlist."""

    def __init__(self, sessions: NextItemNet) -> None:
        super().__init__()
        self.sessions, self.reranker = sessions, Reranker(FEATURES)


def session_network(config: NextItemConfig, attributes: ItemAttributes, kinds: int) -> NextItemNet:
    return NextItemNet(ItemVectors(*attributes, config.hidden), kinds, config.dropout)
