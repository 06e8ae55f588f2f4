"""A log scored a chunk at a time, and a scored chunk as the tables that users get."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import torch
from torch.nn import Module

from pyg_gnn.data.clicks.graphs import build_graphs
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.io.ids import as_given
from pyg_gnn.loaders.session_loader import collate_all
from pyg_gnn.models import PurchaseNet
from pyg_gnn.models.purchase_objective import SessionObjective
from pyg_gnn.sessions.challenge import Thresholds, solution_lines
from pyg_gnn.training.objective import Outputs

CHUNK_CLICKS = {"cpu": 1 << 14, "cuda": 1 << 19}  # a batch that suits the caches, or fills a GPU

Result = dict[str, pa.Array | np.ndarray]
Encode = Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]  # the encoder, for one log's ids


@dataclass(frozen=True)
class Scored:
    log: ClickLog
    graphs: dict[str, np.ndarray]  # `build_graphs`' arrays, with the log's own item codes
    outputs: Outputs

    def sessions(self) -> Result:
        ids = as_given(self.log.session_ids, self.log.session_type)
        return {"session_id": ids, "score": self.outputs["score"].numpy()}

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


Scorer = Callable[..., Iterator[Scored]]  # `score_log`, given its network and its encoder


def score_log(
    network: Module, encode: Encode, log: ClickLog, *, items: bool = True
) -> Iterator[Scored]:
    """Without `items`, the item head is skipped."""
    device = next(network.parameters()).device
    forward = partial(network, items=items) if isinstance(network, PurchaseNet) else network
    for chunk in log.chunks(CHUNK_CLICKS[device.type]):
        graphs = build_graphs(chunk)
        outputs = {"score": torch.zeros(0), "item_score": torch.zeros(0)}
        if len(chunk.item):
            batch = collate_all(graphs | encode(graphs), device)
            with torch.inference_mode():
                outputs = SessionObjective().predict(forward, batch)
        yield Scored(chunk, graphs, {name: tensor.cpu() for name, tensor in outputs.items()})
