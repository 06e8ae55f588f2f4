"""A shop's log as flat arrays. S is the number of sessions and C the number of clicks.

Where a model takes every kind of event as an input, each of those counts as a click.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from pyg_gnn.data.clicks.history import Past
from pyg_gnn.data.clicks.schema import FIELDS, NO_ITEM
from pyg_gnn.data.drift import SAMPLE, Measures, measures_of
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data.splits import parts_named
from pyg_gnn.data_check import DataCheck
from pyg_gnn.io.table import TEXT, thinned, used_bytes
from pyg_gnn.ops.spans import join_ranges
from pyg_gnn.progress import progress
from pyg_gnn.storage.tensors import Meta, Tensors, pack_text, unpack_text

_DESCRIPTION = ("session_type", "item_type", "number_names", "text_names", "inferred")


@dataclass(frozen=True, kw_only=True)
class ClickLog:
    """Clicks grouped by session and ordered by time; ties keep the order of the file.

    Ids are spelled as the user wrote them and sorted by length, then text. So their order does
    not depend on that of the rows, and whole numbers sort by value.
    """

    session_ids: pa.LargeStringArray  # [S]
    clickless_ids: pa.LargeStringArray  # further sessions, which have only other kinds of event
    click_ptr: np.ndarray  # [S + 1] session s has the clicks click_ptr[s]:click_ptr[s + 1]
    fields: dict[str, np.ndarray]  # [S] or [C] each: those of the schema that the log has
    ids: dict[str, pa.LargeStringArray]  # An "id" field holds positions in these, or -1.
    check: DataCheck
    session_type: str | None = None  # these two are for `as_given`
    item_type: str | None = None
    number_names: list[str] = field(default_factory=list)
    text_names: list[str] = field(default_factory=list)
    inferred: dict[str, Any] = field(default_factory=dict)  # see `as_in_training`
    past: Past | None = None  # all that its users did, purchases and later events too

    @property
    def has_itemless_events(self) -> bool:
        """If so, they have the item zero."""
        return len(self.item_ids) > 0 and self.item_ids[0].as_py() == NO_ITEM

    @property
    def item(self) -> np.ndarray:
        return self.fields["item"]

    @property
    def item_ids(self) -> pa.LargeStringArray:
        return self.ids["item"]

    @property
    def time(self) -> np.ndarray | None:
        return self.fields.get("time")

    def column(self, name: str) -> np.ndarray:
        """A field, with every value missing if the log lacks it."""
        size = len(self.session_ids if FIELDS[name].level == "session" else self.item)
        return self.fields[name] if name in self.fields else np.full(size, FIELDS[name].missing)

    def other_columns(self) -> Columns:
        """Those that play no role, with a row for each click."""
        texts = {}
        for k, name in enumerate(self.text_names):
            values = pa.concat_arrays([self.ids[f"text.{name}"], pa.array([""], TEXT)])
            texts[name] = values.take(self.fields["texts"][:, k] % len(values))
        numbers = self.fields.get("numbers", np.zeros((len(self.item), 0), np.float32))
        ids = pa.nulls(len(self.item))
        return Columns(ids=ids, numbers=numbers, number_names=self.number_names, texts=texts)

    def examples(self, labels: np.ndarray, classes: Sequence[str]) -> Examples:
        """Its sessions. Another week's log may use the same ids again."""
        ids, first_clicks = self.session_ids, self.click_ptr[:-1]
        if b"@" in used_bytes(ids):  # The same session may have been read without `session_gap`.
            ids = pc.replace_substring_regex(ids, r"@[-\d]+T[\d:.]+$", "")
        split = self.fields.get("split")
        return Examples(
            data=self,
            noun="sessions",
            ids=ids,
            labels=labels,
            classes=classes,
            check=self.check,
            times=None if self.time is None else self.time[first_clicks],
            order=self.fields.get("first_row") if self.time is None else None,
            marks=pa.DictionaryArray.from_arrays(self.item[first_clicks], self.item_ids),
            given=None if split is None else parts_named(self.ids["split"], split),
            measures=self.measures,
            by_time=True,
        )

    def measures(self) -> Measures:
        """Of the sessions' first two clicks, which do not depend on how far a session has got."""
        sessions = thinned(np.arange(len(self.session_ids)), SAMPLE)
        log = self.take(sessions, np.diff(self.click_ptr)[sessions].clip(max=2))
        first = log.take(np.arange(len(sessions)), np.ones_like(sessions))
        found = dict(measures_of(first.other_columns()))
        for name in first.fields.keys() & {"item", "category", "event"}:
            codes = first.fields[name]
            found[name] = log.ids[name].take(pa.array(codes, mask=codes < 0))
        if log.time is not None:
            several = log.click_ptr[:-1][np.diff(log.click_ptr) > 1]
            found["seconds between clicks"] = (log.time[several + 1] - log.time[several]) / 1000
        return found

    def with_fields(self, **fields: np.ndarray) -> Self:
        return replace(self, fields=self.fields | fields)

    def take(self, sessions: np.ndarray, clicks: np.ndarray | None = None) -> Self:
        """The log of `sessions` (positions, which may repeat), each cut to its first `clicks`."""
        start = self.click_ptr[sessions]
        sizes = self.click_ptr[sessions + 1] - start if clicks is None else clicks
        return self.take_clicks(sessions, *join_ranges(start, sizes))

    def take_clicks(self, sessions: np.ndarray, rows: np.ndarray, ptr: np.ndarray) -> Self:
        """A log whose session `i` is `sessions[i]` with the clicks `rows[ptr[i]:ptr[i + 1]]`."""
        fields = {
            name: values[sessions if FIELDS[name].level == "session" else rows]
            for name, values in self.fields.items()
        }
        ids = self.session_ids.take(sessions)
        return replace(self, session_ids=ids, click_ptr=ptr, fields=fields)

    def chunks(self, clicks: int) -> Iterator[Self]:
        """The log in order, in parts of whole sessions and about that many `clicks`."""
        if len(self.item) <= clicks:
            yield self
            return
        cuts = np.searchsorted(self.click_ptr, np.arange(0, len(self.item), clicks))
        cuts = np.unique(np.append(cuts, len(self.session_ids)))
        for first, last in progress(list(pairwise(cuts)), description="Scoring"):
            yield self.take(np.arange(first, last))

    def pack(self) -> tuple[Tensors, Meta]:
        arrays = self.fields | {"ptr": self.click_ptr}
        tensors = {f"log.{name}": torch.from_numpy(array) for name, array in arrays.items()}
        texts = self.ids | {"session": self.session_ids, "clickless": self.clickless_ids}
        for name, ids in texts.items():
            tensors |= pack_text(f"ids.{name}", ids)
        meta = {"fields": list(self.fields), "ids": list(self.ids), "check": vars(self.check)}
        tensors |= self.past.pack() if self.past else {}
        return tensors, meta | {name: getattr(self, name) for name in _DESCRIPTION}

    @classmethod
    def unpack(cls, tensors: Tensors, meta: Meta) -> Self:
        return cls(
            session_ids=unpack_text("ids.session", tensors),
            clickless_ids=unpack_text("ids.clickless", tensors),
            click_ptr=tensors["log.ptr"].numpy(),
            fields={name: tensors[f"log.{name}"].numpy() for name in meta["fields"]},
            ids={name: unpack_text(f"ids.{name}", tensors) for name in meta["ids"]},
            check=DataCheck(**meta["check"]),
            past=Past.unpack(tensors),
            **{name: meta[name] for name in _DESCRIPTION},
        )
