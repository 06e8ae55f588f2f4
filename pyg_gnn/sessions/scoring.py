"""A log scored a chunk at a time, and a scored chunk as the tables that users get."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import Module

from pyg_gnn.data.clicks.encoder import Rows
from pyg_gnn.data.clicks.graphs import build_graphs
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.logs import chunks
from pyg_gnn.io.ids import as_given
from pyg_gnn.models import PurchaseNet
from pyg_gnn.models.purchase_objective import SessionObjective
from pyg_gnn.sessions.challenge import Thresholds, solution_lines
from pyg_gnn.training.objective import Outputs

CHUNK_CLICKS = {"cpu": 1 << 14, "cuda": 1 << 19}  # a batch that suits the caches, or fills a GPU

Columns = dict[str, pa.Array | np.ndarray]


@dataclass(frozen=True)
class Scored:
    log: ClickLog
    graphs: dict[str, np.ndarray]  # `build_graphs`' arrays, with the log's own item codes
    outputs: Outputs

    def sessions(self) -> Columns:
        ids = as_given(self.log.session_ids, self.log.session_type)
        return {"session_id": ids, "score": self.outputs["score"].numpy()}

    def items(self) -> Columns:
        return {
            "session_id": self.sessions()["session_id"].take(_owners(self.graphs["node_ptr"])),
            "item_id": as_given(self._item_ids(), self.log.item_type),
            "score": self.outputs["item_score"].numpy(),
        }

    def solution(self, thresholds: Thresholds) -> str:
        score, item_score = (self.outputs[name].numpy() for name in ("score", "item_score"))
        ptr, items = self.graphs["node_ptr"], self._item_ids()
        return solution_lines(self.log.session_ids, score, ptr, items, item_score, thresholds)

    def _item_ids(self) -> pa.Array:
        return self.log.item_ids.take(self.graphs["x"].ravel())


def score_log(
    network: Module, log: ClickLog, rows: Rows, *, items: bool = True
) -> Iterator[Scored]:
    """`rows` is the encoder's answer for `log`. Without `items`, the item head is skipped."""
    device = next(network.parameters()).device
    forward = partial(network, items=items) if isinstance(network, PurchaseNet) else network
    for chunk in chunks(log, CHUNK_CLICKS[device.type]):
        graphs = build_graphs(chunk)
        outputs = {"score": torch.zeros(0), "item_score": torch.zeros(0)}
        if len(chunk.item):
            with torch.inference_mode():
                outputs = SessionObjective().predict(forward, _batch(graphs, rows, device))
        yield Scored(chunk, graphs, {name: tensor.cpu() for name, tensor in outputs.items()})


def _batch(graphs: dict[str, np.ndarray], rows: Rows, device: torch.device) -> SimpleNamespace:
    """A chunk's arrays are a batch already. A data set and loader would cost one session 1 ms."""

    def send(array: np.ndarray, dtype: torch.dtype = torch.int64) -> Tensor:
        return torch.from_numpy(array).to(device, dtype)

    ptr, floats = graphs["node_ptr"], graphs.keys() & {"features", "context", "y", "bought"}
    return SimpleNamespace(
        x=send(rows.items[graphs["x"]]),
        category=send(rows.categories[graphs["category"]]),
        edge_index=send(graphs["edge_index"] + ptr[_owners(graphs["edge_ptr"])]),
        batch=send(_owners(ptr)),
        ptr=send(ptr),
        **{name: send(graphs[name], torch.float32) for name in floats},
    )


def _owners(ptr: np.ndarray) -> np.ndarray:
    return np.arange(len(ptr) - 1).repeat(ptr[1:] - ptr[:-1])
