"""From a click log to flat graph arrays: a node per distinct item, an edge per pair of clicks."""

import numpy as np

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.measurements import measure
from pyg_gnn.ops.cpu.launch import serial


def build_graphs(log: ClickLog) -> dict[str, np.ndarray]:
    """The arrays of a `SessionDataset`, in compact types."""
    ptr, purchases = log.click_ptr, log.purchases
    node_ptr = np.zeros_like(ptr)
    node = np.empty(len(log.item), np.int32)  # each click's node within its session
    _number_nodes(ptr, log.item, np.full(len(log.item_ids), -1, np.int32), node_ptr, node)

    edge_ptr = ptr - np.arange(len(ptr))
    x, category = np.empty((node_ptr[-1], 1), np.int32), np.zeros(node_ptr[-1], np.int32)
    edge_index, bought = np.empty((2, edge_ptr[-1]), np.int32), np.zeros(node_ptr[-1], np.bool_)
    arrays: dict[str, np.ndarray] = {"node_ptr": node_ptr, "edge_ptr": edge_ptr}
    arrays |= {"x": x, "category": category, "edge_index": edge_index}
    click_bought = bought[:0]
    if purchases is not None:
        arrays["y"] = purchases.bought
        if purchases.item_bought is not None:
            arrays["bought"], click_bought = bought, purchases.item_bought
    _fill(
        ptr, node_ptr, node, log.item, log.category, click_bought, x, category, bought, edge_index
    )

    arrays["features"], arrays["context"] = measure(log, node_ptr, node, category)
    return arrays


@serial
def _number_nodes(
    ptr: np.ndarray, item: np.ndarray, seen: np.ndarray, node_ptr: np.ndarray, node: np.ndarray
) -> None:
    for s in range(len(ptr) - 1):
        count = 0
        for c in range(ptr[s], ptr[s + 1]):
            if seen[item[c]] < 0:
                seen[item[c]] = count
                count += 1
            node[c] = seen[item[c]]
        for c in range(ptr[s], ptr[s + 1]):
            seen[item[c]] = -1
        node_ptr[s + 1] = node_ptr[s] + count


@serial
def _fill(
    ptr: np.ndarray,
    node_ptr: np.ndarray,
    node: np.ndarray,
    click_item: np.ndarray,
    click_category: np.ndarray,
    click_bought: np.ndarray,
    x: np.ndarray,
    category: np.ndarray,
    bought: np.ndarray,
    edge_index: np.ndarray,
) -> None:
    for s in range(len(ptr) - 1):
        for c in range(ptr[s], ptr[s + 1]):
            n = node_ptr[s] + node[c]
            x[n, 0] = click_item[c]
            if click_category[c] >= 0:  # the item's latest; zero is none
                category[n] = click_category[c] + 1
            if len(click_bought):
                bought[n] = click_bought[c]
            if c > ptr[s]:
                edge_index[0, c - s - 1], edge_index[1, c - s - 1] = node[c - 1], node[c]
