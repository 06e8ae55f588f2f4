"""From a click log to flat graph arrays: a node per distinct item, an edge per pair of clicks.

S sessions, N nodes, E edges. Every feature of a session is computed from that session alone.
"""

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.io.click_log import ClickLog
from pyg_gnn.ops.cpu.launch import as_arrays, serial

# A click's dwell is the time until the next click, in seconds; the last click has none.
NODE_FEATURES = (
    "clicks", "visits", "total dwell", "longest dwell", "first dwell", "last dwell",
    "first position", "clicks after the last", "first to last click", "time before the first",
    "time after the last", "gap before the first", "share of clicks", "share of time",
    "is first", "is last", "category's share of clicks", "changes category",
)  # fmt: skip
CONTEXT_FEATURES = (
    "clicks", "items", "duration", "longest dwell", "mean log dwell", "last dwell", "categories",
    "hour (sine)", "hour (cosine)", "weekday (sine)", "weekday (cosine)",
)  # fmt: skip
_CHUNK = 1 << 16  # sessions whose features are held in float32 at a time
_DAY_MS = 86_400_000


def build_graphs(log: ClickLog) -> dict[str, Tensor]:
    """The arrays of a `SessionDataset`. Features are stored in float16, and counts as logs."""
    num_sessions, ptr = len(log.click_ptr) - 1, log.click_ptr
    node_ptr = np.zeros(num_sessions + 1, np.int64)
    node = np.empty(len(log.item), np.int32)  # each click's node within its session
    _number_nodes(ptr, log.item, np.full(len(log.item_ids), -1, np.int32), node_ptr, node)
    num_nodes = int(node_ptr[-1])
    x, category = np.empty((num_nodes, 1), np.int32), np.empty(num_nodes, np.int32)
    edge_index = np.empty((2, len(node) - num_sessions), np.int32)
    features = torch.empty(num_nodes, len(NODE_FEATURES), dtype=torch.float16)
    context = torch.empty(num_sessions, len(CONTEXT_FEATURES), dtype=torch.float16)
    bought, purchases = np.zeros(num_nodes, np.bool_), log.purchases
    has_items = purchases is not None and purchases.item_bought is not None
    click_bought = purchases.item_bought if purchases and has_items else np.empty(0, np.bool_)
    time = np.empty(0, np.int64) if log.time is None else log.time
    tally = np.zeros(len(log.category_ids) + 1, np.int32)
    for first in range(0, num_sessions, _CHUNK):
        last = min(first + _CHUNK, num_sessions)
        _fill_structure(
            first, last, ptr, node_ptr, node, log.item, log.category, click_bought,
            x, category, bought, edge_index,
        )  # fmt: skip
        nodes = slice(node_ptr[first], node_ptr[last])
        wide = torch.zeros(features[nodes].shape), torch.zeros(last - first, context.shape[1])
        _fill_features(
            first, last, ptr, node_ptr, node, log.category, category, time, tally, *as_arrays(*wide)
        )
        wide[0][:, :12].log1p_()
        wide[1][:, :4].log1p_()
        features[nodes], context[first:last] = wide
    arrays: dict[str, np.ndarray] = {
        "node_ptr": node_ptr,
        "edge_ptr": ptr - np.arange(num_sessions + 1),
    }
    arrays |= {"x": x, "category": category, "edge_index": edge_index}
    arrays |= {"y": purchases.bought} if purchases else {}
    arrays |= {"bought": bought} if has_items else {}
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return tensors | {"features": features, "context": context}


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
def _fill_structure(
    first: int,
    last: int,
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
    for s in range(first, last):
        for n in range(node_ptr[s], node_ptr[s + 1]):
            category[n] = 0
        for c in range(ptr[s], ptr[s + 1]):
            n = node_ptr[s] + node[c]
            x[n, 0] = click_item[c]
            if click_category[c] >= 0:  # the item's latest; zero is none
                category[n] = click_category[c] + 1
            if len(click_bought):
                bought[n] = click_bought[c]
            if c > ptr[s]:
                edge_index[0, c - s - 1], edge_index[1, c - s - 1] = node[c - 1], node[c]


@serial
def _fill_features(
    first: int,
    last: int,
    ptr: np.ndarray,
    node_ptr: np.ndarray,
    node: np.ndarray,
    click_category: np.ndarray,
    category: np.ndarray,
    time: np.ndarray,
    tally: np.ndarray,
    features: np.ndarray,
    context: np.ndarray,
) -> None:
    timed = len(time) > 0
    for s in range(first, last):
        start, end = ptr[s], ptr[s + 1]
        clicks, base, row = end - start, node_ptr[s] - node_ptr[first], s - first
        duration = (time[end - 1] - time[start]) / 1e3 if timed else 0.0
        elapsed, gap, categories = 0.0, 0.0, 0
        for c in range(start, end):
            n, own_category = base + node[c], category[node_ptr[s] + node[c]]
            dwell = (time[c + 1] - time[c]) / 1e3 if timed and c + 1 < end else 0.0
            if features[n, 0] == 0:
                features[n, 4], features[n, 6] = dwell, c - start
                features[n, 9], features[n, 11] = elapsed, gap
            features[n, 0] += 1
            features[n, 1] += c == start or node[c - 1] != node[c]
            features[n, 2] += dwell
            features[n, 3] = max(features[n, 3], dwell)
            features[n, 5], features[n, 7] = dwell, end - 1 - c
            features[n, 8] = max(np.float32(elapsed) - features[n, 9], 0)
            features[n, 10] = max(duration - elapsed, 0)
            if click_category[c] + 1 != own_category:
                features[n, 17] = 1
            categories += tally[own_category] == 0
            tally[own_category] += 1
            context[row, 3] = max(context[row, 3], dwell)
            context[row, 4] += np.log1p(dwell) / max(clicks - 1, 1)
            context[row, 5] = np.log1p(gap)
            elapsed, gap = elapsed + dwell, dwell
        for n in range(base, base + node_ptr[s + 1] - node_ptr[s]):
            features[n, 12] = features[n, 0] / clicks
            features[n, 13] = features[n, 2] / duration if duration > 0 else 0
            features[n, 14], features[n, 15] = features[n, 6] == 0, features[n, 7] == 0
            features[n, 16] = tally[category[node_ptr[first] + n]] / clicks
        for n in range(node_ptr[s], node_ptr[s + 1]):
            tally[category[n]] = 0
        context[row, 0], context[row, 1] = clicks, node_ptr[s + 1] - node_ptr[s]
        context[row, 2], context[row, 6] = duration, np.log(categories)
        if timed:
            day = 2 * np.pi * (time[start] % _DAY_MS) / _DAY_MS
            week = 2 * np.pi * (time[start] % (7 * _DAY_MS)) / (7 * _DAY_MS)
            context[row, 7], context[row, 8] = np.sin(day), np.cos(day)
            context[row, 9], context[row, 10] = np.sin(week), np.cos(week)
