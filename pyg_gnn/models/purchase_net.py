"""The default session model: will the session buy, and which of its items?"""

import math

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from pyg_gnn.data.clicks.item_rates import FOLDS, RATES
from pyg_gnn.data.clicks.measurements import Context, Node
from pyg_gnn.models.purchase_objective import SessionObjective
from pyg_gnn.nn import Dropout, Embedding, Linear, SAGEConv
from pyg_gnn.ops import CSR, Graph, linear, relu_max, spmm

ID_CHANNELS = 8
TOKEN_CHANNELS = 16
_KNOTS = (-1.2, 0.0, 1.2)
_CLIP = 6.0  # deviations; a robot's session should not be extrapolated to


class PurchaseNet(nn.Module):
    """Residual max-SAGEConv layers on time, rate and id features, with a session and an item head.

    Items and categories are numbered by falling frequency, from one. The first `embedded_items`
    and `embedded_categories` have an embedding; rarer and unknown ones share row zero.
    A log's other inputs are `more_features` of a node, `more_context` of a session, and `tokens`.
    """

    capturable = True
    objective = SessionObjective()
    rates: Tensor  # [items, rates] over all training sessions
    fold_rates: Tensor  # [FOLDS * items, rates] each without one fold; only while training
    center: Tensor
    scale: Tensor

    def __init__(
        self,
        num_items: int,
        *,
        embedded_items: int = 0,
        embedded_categories: int = 0,
        more_features: int = 0,
        more_context: int = 0,
        tokens: int = 0,
        hidden: int = 64,
        layers: int = 1,
        dropout: float = 0.05,
        purchase_rate: float = 0.05,
        scores_items: bool = True,
    ) -> None:
        super().__init__()
        # The measurements that differ among a session's items, and then those of the session.
        self.own = own = len(Node) + more_features + len(RATES)
        context = len(Context) + more_context
        measured = own + context
        self.register_buffer("rates", torch.zeros(num_items, len(RATES)))
        self.register_buffer("fold_rates", self.rates[:0], persistent=False)
        self.register_buffer("center", torch.zeros(measured))
        self.register_buffer("scale", torch.ones(measured))
        self.items = Embedding(embedded_items + 1, ID_CHANNELS)
        self.categories = Embedding(embedded_categories + 1, ID_CHANNELS)
        self.input = Linear(measured + 2 * ID_CHANNELS + TOKEN_CHANNELS * bool(tokens), hidden)
        self.convs = nn.ModuleList(SAGEConv(hidden, hidden) for _ in range(layers))
        self.dropout = Dropout(dropout)
        self.summary = Linear(3 * hidden + (len(_KNOTS) + 1) * context, hidden)
        self.session_head = Linear(hidden, 1)
        self.item_layer = (
            Linear(2 * hidden + measured + (len(_KNOTS) + 2) * own, hidden)
            if scores_items
            else None
        )
        self.item_head = Linear(hidden, 1) if scores_items else None
        self.tokens = Embedding(tokens + 1, TOKEN_CHANNELS) if tokens else None
        for table in filter(None, (self.items, self.categories, self.tokens)):
            nn.init.zeros_(table.weight)
        nn.init.constant_(self.session_head.bias, math.log(purchase_rate / (1 - purchase_rate)))

    def set_rates(self, tables: Tensor) -> None:
        """Take `item_rates`' [FOLDS + 1, items, rates]."""
        self.rates, self.fold_rates = tables[FOLDS].clone(), tables.flatten(0, 1)

    def standardize(self, batch: Batch) -> None:
        """Fit the scaler to a batch of training sessions. A constant feature is switched off."""
        deviation, self.center = torch.std_mean(
            self._measured(batch, batch.x.view(-1)), 0, correction=0
        )
        self.scale = torch.where(deviation > 1e-4, 1 / deviation, 0)

    def forward(self, batch: Batch, items: bool = True) -> Tensor | tuple[Tensor, Tensor]:
        """[sessions] logits of a purchase and, for `items`, [nodes] logits given a purchase."""
        item, category = batch.x.view(-1), batch.category
        if self.training:  # hide a few ids, so that it learns what to make of new ones
            shown = torch.rand(2, item.shape[0], device=item.device) >= self.dropout.p
            item, category = item * shown[0], category * shown[1]
        measured = (
            self._measured(batch, item).sub_(self.center).mul_(self.scale).clamp_(-_CLIP, _CLIP)
        )
        ids = [_lookup(self.items, item), _lookup(self.categories, category)]
        if self.tokens is not None:
            ids.append(self.tokens(batch.tokens).sum(1))
        h = self._layer(self.input, torch.cat([measured, *ids], dim=1))
        graph = Graph.of(batch.edge_index, h.shape[0])
        for conv in self.convs:
            h = h + self.dropout(conv(h, graph))

        members = CSR.from_segments(batch.ptr, batch.batch)
        total, size = spmm(members, h), batch.ptr.diff()[:, None]
        context = (
            (batch.context - self.center[self.own :])
            .mul_(self.scale[self.own :])
            .clamp_(-_CLIP, _CLIP)
        )
        readouts = relu_max(members, h), total / size, total.log1p()
        session = self._layer(self.summary, *readouts, torch.cat([context, *_hinges(context)], 1))
        session_logits = self.session_head(session).view(-1)
        if not items or self.item_layer is None or self.item_head is None:
            return session_logits
        # Buying sessions are few, so this head is handed what it would be slow to learn: hinge
        # features of each measurement, and how it compares with the session's mean and maximum.
        own = measured[:, : self.own].contiguous()
        levels = spmm(members, own) / size, relu_max(members, own + _CLIP) - _CLIP
        compared = (own - level.index_select(0, batch.batch) for level in levels)
        direct = torch.cat([measured, *compared, *_hinges(own)], dim=1)
        h = self._layer(self.item_layer, h, spmm(members.T, session), direct)
        return session_logits, self.item_head(h).view(-1)

    def _layer(self, layer: Linear, *inputs: Tensor) -> Tensor:
        return self.dropout(linear(inputs, layer.weight, layer.bias, relu=True))

    def _measured(self, batch: Batch, item: Tensor) -> Tensor:
        table = self.rates
        if hasattr(batch, "fold"):  # a training session must not see its own purchase in the rates
            item, table = item + batch.fold[batch.batch] * len(self.rates), self.fold_rates
        context = batch.context.index_select(0, batch.batch)
        return torch.cat([batch.features, table.index_select(0, item), context], dim=1)


def _hinges(x: Tensor) -> list[Tensor]:
    """With these beside `x`, one linear map can follow a curve in each measurement."""
    return [(x - knot).relu_() for knot in _KNOTS]


def _lookup(table: Embedding, index: Tensor) -> Tensor:
    return table(index * (index < table.num_embeddings))
