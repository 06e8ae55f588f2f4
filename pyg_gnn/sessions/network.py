"""The network that a config names, sized and prepared from the training sessions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch.nn import Module

from pyg_gnn.data.clicks.encoder import SessionEncoder
from pyg_gnn.data.clicks.item_rates import item_rates
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.io.times import time_step
from pyg_gnn.loaders import SessionLoader
from pyg_gnn.models import PurchaseNet, TopKNet
from pyg_gnn.nn import Embedding
from pyg_gnn.runs.weekly import load_what_fits
from pyg_gnn.sessions.config import SessionConfig

# An id earns an embedding once it is this common; until then its smoothed rates say all there is.
MIN_ITEM_SESSIONS, MIN_CATEGORY_NODES = 1000, 100
MAX_EMBEDDED = 16_384  # keeps a step's cost independent of the catalogue
SCALER_SESSIONS = 50_000


@dataclass(frozen=True, kw_only=True)
class Shape:
    """What the training data settles about a network. Stored with its weights."""

    num_items: int
    embedded_items: int
    embedded_categories: int
    more_features: int = 0
    more_context: int = 0
    tokens: int = 0
    purchase_rate: float  # of the training sessions
    scores_items: bool
    needs_time: bool
    time_step: int  # the milliseconds to which the times were rounded

    @classmethod
    def of(
        cls, encoder: SessionEncoder, sessions: SessionDataset, embedded: dict[str, int]
    ) -> Self:
        """`sessions` are the training sessions, encoded. So many ids are `embedded` in any case."""
        time = sessions.click_log.time
        return cls(
            num_items=len(encoder.vocabularies["item"]),
            embedded_items=_common(
                sessions.values("x").ravel(), MIN_ITEM_SESSIONS, embedded.get("item", 0)
            ),
            embedded_categories=_common(
                sessions.values("category"), MIN_CATEGORY_NODES, embedded.get("category", 0)
            ),
            more_features=len(encoder.inputs.names["features"]),
            more_context=len(encoder.inputs.names["context"]),
            tokens=encoder.inputs.num_tokens,
            purchase_rate=float(sessions.values("y").mean()),
            scores_items="bought" in sessions.fields,
            needs_time=time is not None,
            time_step=1 if time is None else time_step(time),
        )


def build_network(config: SessionConfig, shape: Shape) -> Module:
    if config.model == "topk":
        return TopKNet(
            shape.num_items, hidden=config.hidden, layers=config.layers, dropout=config.dropout
        )
    return PurchaseNet(
        shape.num_items,
        embedded_items=shape.embedded_items,
        embedded_categories=shape.embedded_categories,
        more_features=shape.more_features,
        more_context=shape.more_context,
        tokens=shape.tokens,
        hidden=config.hidden,
        layers=config.layers,
        dropout=config.dropout,
        purchase_rate=shape.purchase_rate,
        scores_items=shape.scores_items,
    )


def untrained_network(
    config: SessionConfig, shape: Shape, sessions: SessionDataset, examples: SessionDataset
) -> Module:
    """`sessions` are the training sessions, encoded; `examples` are those, or their prefixes."""
    network = build_network(config, shape)
    if isinstance(network, PurchaseNet):
        network.set_rates(item_rates(sessions.fields, sessions.node_ptr, shape.num_items))
        network.standardize(next(iter(SessionLoader(examples, SCALER_SESSIONS, shuffle=True))))
    return network


@torch.no_grad()
def carry_over(network: Any, encoder: SessionEncoder, earlier: Any, theirs: SessionEncoder) -> None:
    """Give `network` the `earlier` one's weights. Ids and tokens keep their embeddings.

    A new one starts with row zero, as which the earlier network read it.
    """
    rows = {
        name: torch.tensor([0, *theirs.vocabularies[name].rows(known.ids)])
        for name, known in encoder.vocabularies.items()
    }
    tokens = torch.from_numpy(encoder.inputs.tokens_in(theirs.inputs))
    of_tables, weights = {"categories": rows["category"], "tokens": tokens}, earlier.state_dict()
    for name, table in network.named_children():
        if isinstance(table, Embedding):
            old = weights[f"{name}.weight"]
            source = of_tables.get(name, rows["item"])[: table.num_embeddings]
            weights[f"{name}.weight"] = old[source * (source < len(old))]
    if isinstance(network, PurchaseNet):  # An item that is absent now keeps its rates.
        tables, absent = network.fold_rates.view(-1, *network.rates.shape), network.rates[:, 0] == 0
        tables[:, absent] = weights.pop("rates")[rows["item"][absent]]
        network.set_rates(tables)
    load_what_fits(network, weights)


def inputs_of(network: Module, dataset: SessionDataset) -> SessionDataset:
    """`dataset` without the fields that `network` would not read."""
    if isinstance(network, PurchaseNet):
        return dataset
    return dataset.with_fields(**dict.fromkeys(dataset.fields.keys() - {"x", "edge_index", "y"}))


def _common(rows: np.ndarray, least: int, leading: int) -> int:
    return min(leading + int((np.bincount(rows)[1 + leading :] >= least).sum()), MAX_EMBEDDED)
