"""What a session's user did before it began. Nothing at or after that moment is looked at."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import torch

from pyg_gnn.data.clicks.ordering import sort_order
from pyg_gnn.io.times import HOUR_MS, MINUTE_MS
from pyg_gnn.ops.cpu.launch import serial
from pyg_gnn.ops.spans import join_ranges
from pyg_gnn.storage.tensors import Tensors

VIEW, ACTION, PURCHASE = range(3)  # An action is any other event, such as adding to the cart.
VISIT_GAP_MS = 30 * MINUTE_MS
FAMILIARITY = 3  # columns: the user's earlier views of an item, actions on it and purchases of it


class History(IntEnum):
    """The columns of `history`, each stored as log(1 + value). All are zero for a new user."""

    IS_KNOWN = 0
    EVENTS = 1
    VISITS = 2
    ACTIONS = 3
    PURCHASES = 4
    PURCHASES_A_VISIT = 5
    ACTIONS_SINCE_PURCHASE = 6
    EVENTS_OF_LAST_VISIT = 7
    ACTIONS_OF_LAST_VISIT = 8
    LAST_VISIT_BOUGHT = 9
    HOURS_SINCE_EVENT = 10
    HOURS_SINCE_PURCHASE = 11


@dataclass(frozen=True)
class Past:
    """Users' events, ordered by user and time. Users and items are held as hashes of their ids."""

    users: np.ndarray  # [U] int64, in order
    ptr: np.ndarray  # [U + 1] user u has the events ptr[u]:ptr[u + 1]
    time: np.ndarray  # [N]
    item: np.ndarray  # [N] int32
    kind: np.ndarray  # [N] int8

    @classmethod
    def of(cls, users: np.ndarray, user: np.ndarray, *columns: np.ndarray) -> Self:
        """`user` [N] holds positions in the hashes `users`, or -1. `columns` are the rest."""
        by_hash = users.argsort()
        rows = np.flatnonzero(user >= 0)
        rank = by_hash.argsort().astype(np.int32)[user[rows]]
        rows = rows[sort_order(rank, columns[0][rows], len(users))] if len(rows) else rows
        ptr = np.append(0, np.bincount(rank, minlength=len(users)).cumsum())
        return cls(users[by_hash], ptr, *(column[rows] for column in columns))

    def with_earlier(self, other: "Past") -> "Past":
        """With what `other` knows of the same users. An event that both have counts once."""
        place = other.users.searchsorted(self.users).clip(max=len(other.users) - 1)
        sizes = (other.ptr[place + 1] - other.ptr[place]) * (other.users[place] == self.users)
        if not sizes.any():
            return self
        rows, everyone = join_ranges(other.ptr[place], sizes)[0], np.arange(len(self.users))
        user = np.concatenate([everyone.repeat(np.diff(self.ptr)), everyone.repeat(sizes)])
        time, item, kind = (
            np.concatenate([getattr(self, name), getattr(other, name)[rows]])
            for name in ("time", "item", "kind")
        )
        order = sort_order(user, time, len(everyone))  # In a tie, this one's own come first.
        begins = np.append(True, (np.diff(user[order]) != 0) | (np.diff(time[order]) != 0))
        is_own = order < len(self.time)
        order = order[is_own | ~is_own[begins][begins.cumsum() - 1] | (kind[order] == PURCHASE)]
        ptr = np.append(0, np.bincount(user[order], minlength=len(everyone)).cumsum())
        return Past(self.users, ptr, time[order], item[order], kind[order])

    def joined(self, other: "Past") -> "Past":
        """With all the users of `other` too."""
        users = np.union1d(self.users, other.users)
        sizes = np.zeros(len(users) + 1, np.int64)
        sizes[users.searchsorted(self.users) + 1] = np.diff(self.ptr)
        return Past(users, sizes.cumsum(), self.time, self.item, self.kind).with_earlier(other)

    def look_back(
        self,
        user: np.ndarray,
        start: np.ndarray,
        ptr: np.ndarray,
        item: np.ndarray,
        items: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """`history` of some sessions and `familiarity` of their clicks.

        `user` [S] holds positions in `self.users` or -1, and `item` [C] in the hashes `items`.
        """
        distinct, code = np.unique(items, return_inverse=True)
        place = distinct.searchsorted(self.item).clip(max=len(distinct) - 1).astype(np.int32)
        place[distinct[place] != self.item] = len(distinct)
        history = np.zeros((len(user), len(History)), "f4")
        familiarity = np.zeros((len(item), FAMILIARITY), "u1")
        order = sort_order(user + 1, start, len(self.users) + 1)
        tally = np.zeros((len(distinct) + 1, FAMILIARITY), "u1")
        events = (self.ptr, self.time, place, self.kind)
        sessions = (order, user, start, ptr, code.astype(np.int32)[item])
        _sweep(*events, *sessions, tally, history, familiarity)
        return {
            "history": np.log1p(history, out=history).astype(np.float16),
            "familiarity": familiarity,
        }

    def pack(self) -> Tensors:
        return {f"past.{name}": torch.from_numpy(array) for name, array in vars(self).items()}

    @classmethod
    def unpack(cls, tensors: Tensors) -> Self | None:
        names = [f"past.{name}" for name in cls.__dataclass_fields__]
        return cls(*(tensors[name].numpy() for name in names)) if names[0] in tensors else None


@serial
def _sweep(
    event_ptr: np.ndarray,
    time: np.ndarray,
    item: np.ndarray,
    kind: np.ndarray,
    order: np.ndarray,
    user: np.ndarray,
    start: np.ndarray,
    click_ptr: np.ndarray,
    clicked: np.ndarray,
    tally: np.ndarray,
    history: np.ndarray,
    familiarity: np.ndarray,
) -> None:
    """Walk each user's events and sessions together, in the order of time."""
    so_far, current, first, e, bought_at = np.zeros(history.shape[1], np.float32), -1, 0, 0, 0
    for s in order:
        if user[s] < 0:
            continue
        if user[s] != current:
            for done in range(first, e):
                tally[item[done], :] = 0
            current, first, e = user[s], event_ptr[user[s]], event_ptr[user[s]]
            so_far[:] = 0
        while e < event_ptr[current + 1] and time[e] < start[s]:
            if e == first or time[e] - time[e - 1] > VISIT_GAP_MS:
                so_far[History.VISITS.value] += 1
                so_far[History.EVENTS_OF_LAST_VISIT.value : History.LAST_VISIT_BOUGHT.value + 1] = 0
            if kind[e] == PURCHASE:  # An order has a row for each item, and may be known twice.
                so_far[History.PURCHASES.value] += (
                    not so_far[History.PURCHASES.value] or time[e] != bought_at
                )
                (
                    so_far[History.ACTIONS_SINCE_PURCHASE.value],
                    so_far[History.LAST_VISIT_BOUGHT.value],
                ) = 0, 1
                bought_at, tally[item[e], PURCHASE] = time[e], 1
            else:
                so_far[History.EVENTS.value] += 1
                so_far[History.EVENTS_OF_LAST_VISIT.value] += 1
                for column in (
                    History.ACTIONS.value,
                    History.ACTIONS_SINCE_PURCHASE.value,
                    History.ACTIONS_OF_LAST_VISIT.value,
                ):
                    so_far[column] += kind[e] == ACTION
                tally[item[e], kind[e]] += tally[item[e], kind[e]] < 255
            e += 1
        if e == first:
            continue
        row = history[s]
        for column in range(len(row)):
            row[column] = so_far[column]
        row[History.IS_KNOWN.value] = 1
        row[History.PURCHASES_A_VISIT.value] = (
            row[History.PURCHASES.value] / row[History.VISITS.value]
        )
        row[History.HOURS_SINCE_EVENT.value] = (start[s] - time[e - 1]) / HOUR_MS
        if row[History.PURCHASES.value]:
            row[History.HOURS_SINCE_PURCHASE.value] = (start[s] - bought_at) / HOUR_MS
        for c in range(click_ptr[s], click_ptr[s + 1]):
            for column in range(FAMILIARITY):
                familiarity[c, column] = tally[clicked[c], column]
