"""From a log's own ids to the numbers of a model's items and kinds of event."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from pyg_gnn.data.clicks.encoder import IdVocabulary
from pyg_gnn.data.clicks.input_encoder import Attributes, kinds_of, none_listed
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.sequences import Sequences, dwell_levels
from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data.features.compact import CompactEncoder
from pyg_gnn.data_check import DataCheck
from pyg_gnn.io.ids import positions
from pyg_gnn.io.times import MINUTE_MS, time_step
from pyg_gnn.next_item.reading import are_views

_LEAST_ITEMS = 3  # An attribute's value says something if so many share it.


@dataclass(frozen=True, kw_only=True)
class SequenceEncoder:
    """The catalogue is the items of the training sessions, numbered from the most clicked.

    Attributes:
        kinds: Those of event, the commonest first; `views` are the ones that are predicted.
        time_step: To which the times were exact, in milliseconds. None if there were no times.
    """

    catalogue: IdVocabulary
    kinds: list[str]
    views: list[str]
    time_step: int | None

    @classmethod
    def fit(cls, train: ClickLog, views: list[str]) -> Self:
        counts, kinds = np.bincount(train.item, minlength=1), []
        counts[: int(train.has_itemless_events)] = 0
        if "event" in train.fields:
            names, of_kinds = kinds_of(train), np.bincount(train.fields["event"])
            order = np.argsort(-of_kinds, kind="stable")[: np.count_nonzero(of_kinds)]
            kinds = list(dict.fromkeys(names[k] for k in order))
        step = None if train.time is None else int(time_step(train.time))
        catalogue = IdVocabulary.fit(train.item_ids, counts)
        return cls(catalogue=catalogue, kinds=kinds, views=views, time_step=step)

    @property
    def num_items(self) -> int:
        return len(self.catalogue.ids)

    @property
    def reads_times(self) -> bool:
        return self.time_step is not None and self.time_step <= MINUTE_MS

    def numbers(self, ids: pa.Array) -> np.ndarray:
        """Each item's, or UNKNOWN."""
        return np.array(self.catalogue.rows(ids), np.int32) - 1

    def encode(self, log: ClickLog) -> Sequences:
        """A click of no kind, or of a new kind of view, is of the first kind of view."""
        usual = next((k for k, name in enumerate(self.kinds) if name in self.views), 0)
        kind, views = np.full(len(log.item), usual, np.int8), self.views
        if "event" in log.fields:
            names = kinds_of(log)
            places = [self.kinds.index(name) if name in self.kinds else usual for name in names]
            kind = np.array(places, np.int8)[log.fields["event"]]
            views = [*views, *(name for name in names if name not in self.kinds)]
        time = log.time if self.reads_times else None
        return Sequences(
            ptr=log.click_ptr,
            item=self.numbers(log.item_ids)[log.item],
            kind=kind,
            dwell=np.zeros_like(kind) if time is None else dwell_levels(time, log.click_ptr),
            is_view=are_views(log, views),
        )


class ItemAttributes(NamedTuple):
    """The arguments of `ItemVectors`."""

    numbers: Tensor
    tokens: Tensor
    num_tokens: int

    @classmethod
    def of(cls, ids: pa.Array, train: ClickLog, table: Columns | None, check: DataCheck) -> Self:
        """Those of the catalogue's `ids`: from the `table`, and the categories in the log."""
        numbers, tokens = [np.zeros((len(ids), 0), "f2")], [np.zeros((len(ids), 0), "i4")]
        count = 0  # of the tokens so far
        if table is not None:
            _check_listed(ids, table, check)
        for columns in filter(None, (table, _categories(train))):
            encoder = CompactEncoder.fit(
                columns.take(positions(columns.ids, ids) >= 0), _LEAST_ITEMS
            )
            notes = encoder.features.check(columns).notes
            check.notes |= {f"items: {what}": number for what, number in notes.items()}
            found = Attributes.of(encoder, columns)
            rows = found.rows(ids)[:-1]
            numbers.append(found.numbers[rows])
            tokens.append(np.where(found.tokens[rows] > 0, found.tokens[rows] + count, 0))
            count += encoder.num_tokens
        return cls(torch.from_numpy(np.hstack(numbers)), torch.from_numpy(np.hstack(tokens)), count)


def _check_listed(ids: pa.Array, table: Columns, check: DataCheck) -> None:
    lacking = int((positions(ids, table.ids) < 0).sum())
    if lacking == len(ids):
        raise none_listed("item", table, ids)
    check.count("items without attributes", lacking, of=len(ids) * (5 * lacking > len(ids)))


def _categories(log: ClickLog) -> Columns | None:
    """One of each item's."""
    rows = np.flatnonzero((log.column("category") >= 0) & are_views(log, []))
    if not len(rows):
        return None
    category = np.full(len(log.item_ids), -1)
    np.maximum.at(category, log.item[rows], log.fields["category"][rows])
    items = np.flatnonzero(category >= 0)
    empty = Columns.of(log.item_ids.take(items), pa.table({}), [])
    return replace(empty, texts={"category": log.ids["category"].take(category[items])})
