"""What is measured of each item in a session, and of the session, from that session alone.

A click's dwell is the seconds until the next click; the last click has none.
"""

from enum import IntEnum

import numpy as np
import torch

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.io.times import DAY_MS
from pyg_gnn.ops.cpu.launch import serial


class Node(IntEnum):
    """The columns of `features`. Those before CLICK_SHARE are stored as log(1 + value)."""

    CLICKS = 0
    VISITS = 1  # runs of consecutive clicks
    RELOADS = 2  # clicks that repeat the one before
    RELOAD_DWELL = 3
    TOTAL_DWELL = 4
    LONGEST_DWELL = 5
    SHORTEST_DWELL = 6
    FIRST_DWELL = 7
    LAST_DWELL = 8
    CLICKS_BEFORE = 9  # before its first click
    CLICKS_AFTER = 10  # after its last
    TIME_BEFORE = 11
    TIME_BETWEEN = 12
    TIME_AFTER = 13
    GAP_BEFORE_FIRST = 14  # the dwell of the click before
    GAP_BEFORE_LAST = 15
    CLICK_SHARE = 16
    TIME_SHARE = 17
    IS_FIRST = 18
    IS_LAST = 19
    CATEGORY_SHARE = 20  # of the session's clicks
    CHANGES_CATEGORY = 21


class Context(IntEnum):
    """The columns of `context`. Those before MEAN_LOG_DWELL are stored as log(1 + value)."""

    CLICKS = 0
    ITEMS = 1
    CATEGORIES = 2
    DURATION = 3
    LONGEST_DWELL = 4
    LAST_DWELL = 5
    MEAN_LOG_DWELL = 6
    HOUR_SINE = 7
    HOUR_COSINE = 8
    WEEKDAY_SINE = 9
    WEEKDAY_COSINE = 10


_CHUNK = 1 << 16  # sessions whose features are held in float32 at a time


def measure(
    log: ClickLog, node_ptr: np.ndarray, node: np.ndarray, category: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`features` and `context` in float16. `node` is each click's node within its session."""
    sessions = len(node_ptr) - 1
    features = np.empty((node_ptr[-1], len(Node)), np.float16)
    context = np.empty((sessions, len(Context)), np.float16)
    time = np.empty(0, np.int64) if log.time is None else log.time
    tally = np.zeros(len(log.ids.get("category", ())) + 1, np.int32)
    click_category = log.column("category")
    for first in range(0, sessions, _CHUNK):
        ptr, nodes = log.click_ptr[first : first + _CHUNK + 1], node_ptr[first : first + _CHUNK + 1]
        rows = np.zeros((nodes[-1] - nodes[0], len(Node)), np.float32)
        whole = np.zeros((len(ptr) - 1, len(Context)), np.float32)
        _fill(ptr, nodes, node, click_category, category, time, tally, rows, whole)
        for logs in (rows[:, : Node.CLICK_SHARE], whole[:, : Context.MEAN_LOG_DWELL]):
            np.log1p(logs, out=logs)
        # torch converts to float16 several times faster than NumPy.
        torch.from_numpy(features[nodes[0] : nodes[-1]]).copy_(torch.from_numpy(rows))
        context[first : first + _CHUNK] = whole
    return features, context


@serial
def _fill(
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
    for s in range(len(ptr) - 1):
        start, end, whole = ptr[s], ptr[s + 1], context[s]
        clicks, base = end - start, node_ptr[s] - node_ptr[0]
        duration = (time[end - 1] - time[start]) / 1e3 if timed else 0.0
        elapsed, gap = 0.0, 0.0
        for c in range(start, end):
            row, own_category = features[base + node[c]], category[node_ptr[s] + node[c]]
            dwell = (time[c + 1] - time[c]) / 1e3 if timed and c + 1 < end else 0.0
            if row[Node.CLICKS.value] == 0:
                row[Node.FIRST_DWELL.value] = row[Node.SHORTEST_DWELL.value] = dwell
                row[Node.CLICKS_BEFORE.value] = c - start
                row[Node.TIME_BEFORE.value] = elapsed
                row[Node.GAP_BEFORE_FIRST.value] = gap
            elif c + 1 < end:
                row[Node.SHORTEST_DWELL.value] = min(row[Node.SHORTEST_DWELL.value], dwell)
            if c > start and node[c - 1] == node[c]:
                row[Node.RELOADS.value] += 1
                row[Node.RELOAD_DWELL.value] += gap
            else:
                row[Node.VISITS.value] += 1
            row[Node.CLICKS.value] += 1
            row[Node.TOTAL_DWELL.value] += dwell
            row[Node.LONGEST_DWELL.value] = max(row[Node.LONGEST_DWELL.value], dwell)
            row[Node.LAST_DWELL.value] = dwell
            row[Node.GAP_BEFORE_LAST.value] = gap
            row[Node.CLICKS_AFTER.value] = end - 1 - c
            row[Node.TIME_BETWEEN.value] = np.float32(elapsed) - row[Node.TIME_BEFORE.value]
            row[Node.TIME_AFTER.value] = max(duration - elapsed, 0)
            if click_category[c] + 1 != own_category:
                row[Node.CHANGES_CATEGORY.value] = 1
            whole[Context.CATEGORIES.value] += tally[own_category] == 0
            tally[own_category] += 1
            whole[Context.LONGEST_DWELL.value] = max(whole[Context.LONGEST_DWELL.value], dwell)
            whole[Context.MEAN_LOG_DWELL.value] += np.log1p(dwell) / max(clicks - 1, 1)
            whole[Context.LAST_DWELL.value] = gap
            elapsed, gap = elapsed + dwell, dwell
        for n in range(node_ptr[s], node_ptr[s + 1]):
            row = features[n - node_ptr[0]]
            row[Node.CLICK_SHARE.value] = row[Node.CLICKS.value] / clicks
            row[Node.TIME_SHARE.value] = row[Node.TOTAL_DWELL.value] / max(duration, 1e-3)
            row[Node.IS_FIRST.value] = row[Node.CLICKS_BEFORE.value] == 0
            row[Node.IS_LAST.value] = row[Node.CLICKS_AFTER.value] == 0
            row[Node.CATEGORY_SHARE.value] = tally[category[n]] / clicks
        for n in range(node_ptr[s], node_ptr[s + 1]):
            tally[category[n]] = 0
        whole[Context.CLICKS.value] = clicks
        whole[Context.ITEMS.value] = node_ptr[s + 1] - node_ptr[s]
        whole[Context.DURATION.value] = duration
        if timed:
            day = 2 * np.pi * (time[start] % DAY_MS) / DAY_MS
            week = 2 * np.pi * (time[start] % (7 * DAY_MS)) / (7 * DAY_MS)
            whole[Context.HOUR_SINE.value] = np.sin(day)
            whole[Context.HOUR_COSINE.value] = np.cos(day)
            whole[Context.WEEKDAY_SINE.value] = np.sin(week)
            whole[Context.WEEKDAY_COSINE.value] = np.cos(week)
