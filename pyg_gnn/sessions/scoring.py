"""A log scored a chunk at a time, and a scored chunk as the tables that users get."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import torch
from torch.nn import Module

from pyg_gnn.data.clicks.encoder import Lookups, SessionEncoder
from pyg_gnn.data.clicks.graphs import build_graphs
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.io.ids import as_given
from pyg_gnn.loaders.session_loader import collate_all
from pyg_gnn.models import PurchaseNet
from pyg_gnn.models.purchase_objective import SessionObjective
from pyg_gnn.sessions.challenge import Thresholds, solution_lines
from pyg_gnn.training.objective import Outputs

CHUNK_CLICKS = {"cpu": 1 << 14, "cuda": 1 << 19}  # a batch that suits the caches, or fills a GPU

_OF_NODES = ("item_score", "bought", "buying")

Result = dict[str, pa.Array | np.ndarray]


@dataclass(frozen=True)
class Scored:
    log: ClickLog
    graphs: dict[str, np.ndarray]  # `build_graphs`' arrays, with the log's own item codes
    outputs: Outputs

    def sessions(self) -> Result:
        ids = as_given(self.log.session_ids, self.log.session_type)
        return {"session_id": ids, "score": self.outputs["score"].numpy()}

    def of_items(self) -> "Scored":
        """Without the nodes that stand for events without an item. It has no edges then."""
        if not self.log.has_itemless_events:
            return self
        real = self.graphs["x"][:, 0] > 0
        ptr = np.append(0, real.cumsum())[self.graphs["node_ptr"]]
        outputs = {
            n: v[torch.from_numpy(real)] if n in _OF_NODES else v for n, v in self.outputs.items()
        }
        return Scored(self.log, {"x": self.graphs["x"][real], "node_ptr": ptr}, outputs)

    def items(self) -> Result:
        sizes = np.diff(self.graphs["node_ptr"])
        return {
            "session_id": self.sessions()["session_id"].take(
                np.repeat(np.arange(len(sizes)), sizes)
            ),
            "item_id": as_given(self._item_ids(), self.log.item_type),
            "score": self.outputs["item_score"].numpy(),
        }

    def solution(self, thresholds: Thresholds) -> str:
        score, item_score = (self.outputs[name].numpy() for name in ("score", "item_score"))
        ptr, items = self.graphs["node_ptr"], self._item_ids()
        return solution_lines(self.log.session_ids, score, ptr, items, item_score, thresholds)

    def _item_ids(self) -> pa.Array:
        return self.log.item_ids.take(self.graphs["x"].ravel())


@dataclass(frozen=True)
class Scorer:
    """For one log and its parts, which share its ids."""

    network: Module
    encoder: SessionEncoder
    lookups: Lookups

    def __call__(self, log: ClickLog, *, items: bool = True) -> Iterator[Scored]:
        """Without `items`, the item head is skipped."""
        for chunk in log.chunks(CHUNK_CLICKS[self._device.type]):
            graphs = build_graphs(chunk)
            outputs = {"score": torch.zeros(0), "item_score": torch.zeros(0)}
            if len(chunk.item):
                outputs = self.run(self.encoded(graphs), items=items)
            yield Scored(chunk, graphs, outputs)

    def encoded(self, graphs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return graphs | self.encoder.encode(graphs, self.lookups)

    def run(self, encoded: dict[str, np.ndarray], *, items: bool = False) -> Outputs:
        network = self.network
        forward = partial(network, items=items) if isinstance(network, PurchaseNet) else network
        with torch.inference_mode():
            outputs = SessionObjective().predict(forward, collate_all(encoded, self._device))
        return {name: tensor.cpu() for name, tensor in outputs.items()}

    @cached_property
    def _device(self) -> torch.device:
        return next(self.network.parameters()).device
