"""From a click log to flat graph arrays: a node per distinct item, an edge per pair of clicks."""

from typing import Any

import numpy as np

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.measurements import measure
from pyg_gnn.data.clicks.schema import FIELDS, batch_names
from pyg_gnn.ops.cpu.launch import serial


def build_graphs(log: ClickLog) -> dict[str, np.ndarray]:
    """`node_ptr`, `edge_ptr`, and the schema's fields by their names in a batch, in compact types.

    `x` holds positions in the log's items. Other ids count from one, so that zero is missing.
    """
    ptr = log.click_ptr
    node_ptr, edge_ptr = np.zeros_like(ptr), ptr - np.arange(len(ptr))
    node = np.empty(len(log.item), np.int32)  # each click's node within its session
    edge_index = np.empty((2, edge_ptr[-1]), np.int32)
    _link_clicks(
        ptr, log.item, np.full(len(log.item_ids), -1, np.int32), node_ptr, node, edge_index
    )

    arrays = {"node_ptr": node_ptr, "edge_ptr": edge_ptr, "edge_index": edge_index}
    for name, shown in batch_names().items():
        field = FIELDS[name]
        if name not in log.fields and not field.usual_names:
            continue
        values = log.column(name)
        if field.level == "node":
            missing = np.float32("nan") if values.dtype.kind == "f" else np.int32(-1)
            clicks, shape = values, (node_ptr[-1], *values.shape[1:])
            values = np.full(shape, missing).astype(clicks.dtype, copy=False)
            by_click, by_node = (a if a.ndim > 1 else a[:, None] for a in (clicks, values))
            _keep_latest(ptr, node_ptr, node, by_click, missing, by_node)
        arrays[shown] = values + 1 if field.kind == "id" and name != "item" else values
    arrays["x"] = arrays["x"][:, None]
    arrays["features"], arrays["context"] = measure(log, node_ptr, node, arrays["category"])
    if "event" in log.fields:
        counts = arrays["event_counts"] = np.zeros((node_ptr[-1], len(log.ids["event"])), np.uint8)
        last = arrays["last_events"] = np.full((len(ptr) - 1, 2), -1, np.int8)
        _count_events(ptr, node_ptr, node, log.fields["event"], counts, last)
    return arrays


@serial
def _count_events(
    ptr: np.ndarray,
    node_ptr: np.ndarray,
    node: np.ndarray,
    kind: np.ndarray,
    counts: np.ndarray,
    last: np.ndarray,
) -> None:
    for s in range(len(ptr) - 1):
        for c in range(ptr[s], ptr[s + 1]):
            row = counts[node_ptr[s] + node[c]]
            row[kind[c]] += row[kind[c]] < 255
            last[s, 1], last[s, 0] = last[s, 0], kind[c]


@serial
def _link_clicks(
    ptr: np.ndarray,
    item: np.ndarray,
    seen: np.ndarray,
    node_ptr: np.ndarray,
    node: np.ndarray,
    edge_index: np.ndarray,
) -> None:
    for s in range(len(ptr) - 1):
        count = 0
        for c in range(ptr[s], ptr[s + 1]):
            if seen[item[c]] < 0:
                seen[item[c]] = count
                count += 1
            node[c] = seen[item[c]]
            if c > ptr[s]:
                edge_index[0, c - s - 1], edge_index[1, c - s - 1] = node[c - 1], node[c]
        for c in range(ptr[s], ptr[s + 1]):
            seen[item[c]] = -1
        node_ptr[s + 1] = node_ptr[s] + count


@serial
def _keep_latest(
    ptr: np.ndarray,
    node_ptr: np.ndarray,
    node: np.ndarray,
    by_click: np.ndarray,
    missing: Any,
    by_node: np.ndarray,
) -> None:
    for s in range(len(ptr) - 1):
        for c in range(ptr[s], ptr[s + 1]):
            for k in range(by_click.shape[1]):
                value = by_click[c, k]
                if value != missing and value == value:  # NaN differs from itself.
                    by_node[node_ptr[s] + node[c], k] = value
