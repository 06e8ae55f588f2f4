"""The rows of one table of events as columns of codes, clicks apart from buys."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.io.event_columns import CLICK, IGNORED, LABELS, PURCHASE, event_meaning
from pyg_gnn.io.ids import NO_IDS, IdColumn
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import Cells, Table, quote
from pyg_gnn.io.times import TimeColumn

UNKNOWN_EVENT = (
    "is not a known kind of event. Say what it is with --set read.purchase_events=NAME, "
    "read.click_events=NAME or read.ignored_events=NAME (commas between several)."
)
UNKNOWN_LABEL = "is not a label. Write 1 or 0, or pass --column label=none to leave the column out."


@dataclass(kw_only=True, slots=True)
class Events:
    """N rows in the order of the file. Codes are positions in the ids, -1 for none."""

    session_ids: pa.LargeStringArray
    session: np.ndarray  # [N]
    item_ids: pa.LargeStringArray
    item: np.ndarray  # [N]
    category_ids: pa.LargeStringArray
    category: np.ndarray  # [N]
    time: np.ndarray | None  # [N]
    label: np.ndarray | None  # [N] 1, 0 or -1 for an empty cell
    integer_types: dict[str, str | None]  # of the id columns, by role


def read_rows(
    table: Table, columns: dict[str, int], options: ReadOptions, kinds: tuple[int, ...]
) -> list[Events]:
    """The events of each of `kinds`. Without a column of event types, all are of the first."""
    columns = {role: c for role, c in columns.items() if role not in ("price", "quantity")}
    kinds = kinds if "event" in columns else kinds[:1]
    collectors = {kind: _Collector(columns, kind, options) for kind in kinds}
    for chunk in table.chunks(list(columns.values())):
        cells = dict(zip(columns, chunk, strict=True))
        if "event" not in cells:
            collectors[kinds[0]].add(cells)
            continue
        events = cells.pop("event")
        meaning = _translate(events, lambda name: event_meaning(name, options), UNKNOWN_EVENT)
        events.refuse(meaning < 0, "is missing the kind of event. Fill it in, or remove the row.")
        for kind, collector in collectors.items():
            if (chosen := meaning == kind).any():
                collector.add({role: column.where(chosen) for role, column in cells.items()})
        if (others := (meaning == IGNORED) | (meaning < min(kinds))).any():
            for count in pc.value_counts(events.where(others).text()).to_pylist():
                table.notes[f"{quote(count['values'])} events left out"] += count["counts"]
    if table.has_header:
        table.note_unused(columns.values())
    return [collector.finish() for collector in collectors.values()]


class _Collector:
    def __init__(self, columns: dict[str, int], kind: int, options: ReadOptions) -> None:
        self._ids = {"session": IdColumn()}
        if "item" in columns:
            self._ids["item"] = IdColumn(required=kind != PURCHASE)  # An order may name no item.
        if "category" in columns and kind == CLICK:
            self._ids["category"] = IdColumn(required=False)
        self._times = TimeColumn(options.date_order) if "time" in columns else None
        self._labels = [np.zeros(0, np.int8)] if "bought" in columns else None

    def add(self, cells: dict[str, Cells]) -> None:
        for role, column in self._ids.items():
            column.add(cells[role])
        if self._times is not None:
            self._times.add(
                _join(cells["date"], cells["time"]) if "date" in cells else cells["time"]
            )
        if self._labels is not None:
            labels = _translate(cells["bought"], lambda v: LABELS.get(v.lower()), UNKNOWN_LABEL)
            self._labels.append(labels)

    def finish(self) -> Events:
        time = None if self._times is None else self._times.finish()
        coded = {role: column.finish() for role, column in self._ids.items()}
        session_ids, session = coded["session"]
        (item_ids, item), (category_ids, category) = (
            coded.get(role) or (NO_IDS, np.full(len(session), -1, np.int32))
            for role in ("item", "category")
        )
        return Events(
            session_ids=session_ids,
            session=session,
            item_ids=item_ids,
            item=item,
            category_ids=category_ids,
            category=category,
            time=time,
            label=None if self._labels is None else np.concatenate(self._labels),
            integer_types={role: column.integer_type for role, column in self._ids.items()},
        )


def _translate(cells: Cells, meaning: Callable[[str], int | None], problem: str) -> np.ndarray:
    """The meaning of each cell, -1 for an empty one. Python sees only the distinct values."""
    encoded = cells.text().dictionary_encode()
    indices = (encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices).to_numpy()
    meanings = []
    for code, value in enumerate(encoded.dictionary.to_pylist()):
        meanings.append(meaning(value))
        if meanings[-1] is None:
            cells.refuse(indices == code, problem)
    return np.array([*meanings, -1], np.int8)[indices]


def _join(dates: Cells, clocks: Cells) -> Cells:
    """A column of dates and one of times of day as one."""
    days = dates.text()
    if pa.types.is_timestamp(dates.values.type):
        days = pc.utf8_slice_codeunits(days, 0, 10)
    dates.refuse(days.is_null(), "is missing a date. Fill it in, or remove the row.")
    joined = pc.binary_join_element_wise(days, clocks.text(), pa.scalar(" ", pa.large_string()))
    return Cells(joined, clocks.table, clocks.column, clocks.rows)
