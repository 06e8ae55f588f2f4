"""The rows of one table of events as columns of codes, each kind of event apart."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.clicks.columns import KEY_PART, LABELS, SIGNS_OF_BUYS
from pyg_gnn.data.clicks.event_names import CLICK, IGNORED, UNKNOWN, event_meaning
from pyg_gnn.data.clicks.inputs import Inputs
from pyg_gnn.data.clicks.schema import column_fields
from pyg_gnn.data.features.parsing import required_numbers
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import (
    NO_IDS,
    PLACEHOLDERS,
    IdColumn,
    are_among,
    codes_of,
    compact,
    id_text,
    without_point_zero,
)
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import TEXT, Cells, Table, is_text, mask, quote
from pyg_gnn.io.times import INVALID, TimeColumn

UNKNOWN_LABEL = "is not a label. Write 1 or 0, or pass --column label=none to leave the column out."
MOST_NAMES = 100  # of events; a column with more holds something else
_PER_ROW = ("session", "item", "time", "elapsed", "step", "label", "position")


@dataclass(kw_only=True, slots=True)
class Events:
    """N rows of one kind. Codes are positions in the ids, -1 for none."""

    session_ids: pa.LargeStringArray
    session: np.ndarray  # [N]
    item_ids: pa.LargeStringArray
    item: np.ndarray  # [N]
    fields: dict[str, np.ndarray]  # [N] each: the schema's further columns
    ids: dict[str, pa.LargeStringArray]  # of those fields that hold codes
    time: np.ndarray | None  # [N] INVALID for an empty cell
    elapsed: np.ndarray | None  # [N] milliseconds since the session began
    step: np.ndarray | None  # [N] orders the rows of a session that have the same time
    label: np.ndarray | None  # [N] 1, 0 or -1 for an empty cell
    position: np.ndarray | None  # [N] among the table's rows, if it has several kinds of event
    integer_types: dict[str, str | None]  # of the id columns, by role

    def __len__(self) -> int:
        return len(self.session)

    def take(self, rows: np.ndarray) -> None:
        """Keep only `rows` (positions or a mask). One column at a time, to spare memory."""
        if rows.dtype == bool:
            if rows.all():
                return
            rows = np.flatnonzero(rows)
        for name in _PER_ROW:
            if (column := getattr(self, name)) is not None:
                setattr(self, name, column.take(rows))
        self.fields = {name: column.take(rows) for name, column in self.fields.items()}

    def drop(self, rows: np.ndarray) -> None:
        """Remove the rows in a mask, and the ids that only they had."""
        if not rows.any():
            return
        self.take(~rows)
        self.session_ids, self.session = compact(self.session_ids, self.session)
        self.item_ids, self.item = compact(self.item_ids, self.item)
        pairs = {name: compact(ids, self.fields[name]) for name, ids in self.ids.items()}
        self.ids = {name: ids for name, (ids, _) in pairs.items()}
        self.fields = self.fields | {name: codes for name, (_, codes) in pairs.items()}


@dataclass
class UnknownEvents:
    """Gathers the names of events without a meaning, so that one message can list them all."""

    counts: Counter[str] = field(default_factory=Counter)
    first_place: str = ""

    def add(self, cells: Cells) -> None:
        name = quote(cells.table.columns[cells.column])
        self.first_place = self.first_place or f"{cells.table.place(cells.rows[0])}, column {name}"
        self.counts.update(_counts(cells))
        if len(self.counts) > MOST_NAMES:
            self.refuse()

    def refuse(self) -> None:
        if self.counts:
            common = self.counts.most_common(MOST_NAMES)
            names = ", ".join(f"{quote(name)} ({count:,})" for name, count in common)
            raise InputError(
                f"{self.first_place}: these kinds of event are not known: {names}. Say what each "
                "is with --set read.purchase_events=NAME, read.click_events=NAME or "
                "read.ignored_events=NAME (commas between several). If the column holds no events, "
                "pass --column event=none."
            )


def read_rows(
    table: Table,
    columns: dict[str, int],
    options: ReadOptions,
    kinds: tuple[int, ...],
    unknown: UnknownEvents,
    inputs: Inputs | None = None,
    event_names: Mapping[str, str] | None = None,
) -> list[Events]:
    """The events of each of `kinds`. Without a column of event types, all are of the first.

    With `inputs`, those events are clicks too, and each click keeps its name and its position.
    `event_names` replace the codes that they are given for.
    """
    means = partial(inputs.meaning if inputs else event_meaning, options=options)
    unread = SIGNS_OF_BUYS.keys() - column_fields().keys()
    columns = {role: column for role, column in columns.items() if role not in unread}
    kinds = kinds if "event" in columns else kinds[:1]
    collectors = {kind: _Collector(columns, kind, options, inputs is not None) for kind in kinds}
    distinct, done = list(dict.fromkeys(columns.values())), 0  # a key's part may be the date too
    for chunk in table.chunks(distinct):
        cells = {role: chunk[distinct.index(column)] for role, column in columns.items()}
        if parts := [cells.pop(role) for role in columns if role.startswith(KEY_PART)]:
            cells["session"] = _join_key([cells["session"], *parts])
        if "event" not in cells:
            collectors[kinds[0]].add(cells)
            continue
        if event_names:
            cells["event"] = _renamed(cells["event"], event_names)
        meaning = _translate(events := cells["event"], means, UNKNOWN)
        events.refuse(meaning < 0, "is missing the kind of event. Fill it in, or remove the row.")
        if (meaning == UNKNOWN).any():
            unknown.add(events.where(meaning == UNKNOWN))
        for kind, collector in collectors.items():
            if len(rows := np.flatnonzero(meaning == kind)):
                collector.add({role: cells[role].at(rows) for role in collector.roles})
                collector.positions.append(done + rows)
        if (others := (meaning == IGNORED) | (meaning < min(kinds))).any():
            for name, count in _counts(events.where(others)).items():
                table.notes[f"{quote(name)} events left out"] += count
        done += len(meaning)
    if table.has_header and inputs is None:
        table.note_unused(columns.values())
    return [collector.finish() for collector in collectors.values()]


class _Collector:
    def __init__(
        self, columns: dict[str, int], kind: int, options: ReadOptions, named: bool
    ) -> None:
        timing, further = {"time", "date", "elapsed"}, column_fields()
        if kind == IGNORED:  # These only show who was there.
            wanted = {"session", *(timing if options.session_gap else ())}
        else:
            wanted = {"session", "item", *timing, "step", "label", "user"}
            wanted |= {"event"} if named and kind == CLICK else set()
            wanted |= {n for n, f in further.items() if kind == CLICK or f.level == "session"}
        self.roles = columns.keys() & wanted
        self.positions = [np.zeros(0, np.int64)] if "event" in columns else []
        id_roles = [
            "session",
            "item",
            "user",
            "event",
            *(n for n, f in further.items() if f.kind == "id"),
        ]
        self._ids = {role: IdColumn() for role in id_roles if role in self.roles}
        self._times = TimeColumn(options) if "time" in self.roles else None
        self._ordered = kind != IGNORED
        self._timed: list[np.ndarray] = []  # which rows have a time
        self._parsers: dict[str, Callable[[Cells], np.ndarray]] = {
            n: partial(required_numbers, options=options) for n in further if n not in id_roles
        } | {"elapsed": _counters, "step": _counters, "label": _labels}
        self._numbers = {role: [np.zeros(0, np.int8)] for role in self.roles & self._parsers.keys()}

    def add(self, cells: dict[str, Cells]) -> None:
        for role, column in self._ids.items():
            column.add(cells[role])
        if self._times is not None:
            times = _join_time(cells["date"], cells["time"]) if "date" in cells else cells["time"]
            self._timed.append(timed := mask(times.values.is_valid()))
            if timed.any():
                self._times.add(times.where(timed))
        for role, chunks in self._numbers.items():
            chunks.append(self._parsers[role](cells[role]))

    def finish(self) -> Events:
        time = None if self._times is None else self._times.finish()
        if time is not None and len(time) < sum(map(len, self._timed)):
            timed, found = np.concatenate(self._timed), time
            time = np.full(len(timed), INVALID)
            time[timed] = found
        coded = {role: column.finish(ordered=self._ordered) for role, column in self._ids.items()}
        session_ids, session = coded.pop("session")
        item_ids, item = coded.pop("item", (NO_IDS, np.full(len(session), -1, np.int32)))
        numbers = {role: np.concatenate(chunks) for role, chunks in self._numbers.items()}
        return Events(
            session_ids=session_ids,
            session=session,
            item_ids=item_ids,
            item=item,
            time=time,
            elapsed=numbers.pop("elapsed", None),
            step=numbers.pop("step", None),
            label=numbers.pop("label", None),
            fields=numbers | {name: codes for name, (_, codes) in coded.items()},
            ids={name: ids for name, (ids, _) in coded.items()},
            position=np.concatenate(self.positions) if self.positions else None,
            integer_types={role: column.integer_type for role, column in self._ids.items()},
        )


def _counts(cells: Cells) -> dict[str, int]:
    return {row["values"]: row["counts"] for row in pc.value_counts(cells.text()).to_pylist()}


def _translate(cells: Cells, meaning: Callable[[str], int | None], otherwise: int) -> np.ndarray:
    """The meaning of each cell, -1 for an empty one. Python sees only the distinct values."""
    encoded = (cells.values if is_text(cells.values) else cells.text()).dictionary_encode()
    values = (value.strip() for value in encoded.dictionary.to_pylist())
    meanings = (meaning(value) if value else -1 for value in values)
    by_code = np.array([*(otherwise if m is None else m for m in meanings), -1], np.int8)
    return by_code.take(codes_of(encoded))


def _renamed(cells: Cells, names: Mapping[str, str]) -> Cells:
    encoded = cells.text().dictionary_encode()
    values = [names.get(v.removesuffix(".0"), v) for v in encoded.dictionary.to_pylist()]
    return replace(cells, values=pa.array(values, TEXT).take(encoded.indices))


def _labels(cells: Cells) -> np.ndarray:
    labels = _translate(cells, lambda value: LABELS.get(value.lower()), UNKNOWN)
    cells.refuse(labels == UNKNOWN, UNKNOWN_LABEL)
    return labels


def _counters(cells: Cells) -> np.ndarray:
    text = without_point_zero(cells.text())
    fits = pc.and_(pc.ascii_is_decimal(text), pc.less(pc.binary_length(text), 16))
    cells.refuse(
        ~mask(fits),
        "is not a whole number that orders a session's rows. Correct it, or leave the column out "
        "with --column elapsed=none or --column step=none.",
    )
    return text.cast(pa.int64()).to_numpy()


def _join_key(parts: list[Cells]) -> Cells:
    """The parts of a compound key as one id, such as `u7+3`. It is empty if any part is."""
    texts = [without_point_zero(id_text(part, required=False)) for part in parts]
    texts = [pc.if_else(are_among(text, PLACEHOLDERS), None, text) for text in texts]
    joined = pc.binary_join_element_wise(*texts, pa.scalar("+", TEXT))
    return Cells(joined, parts[0].table, parts[0].column, parts[0].rows)


def _join_time(dates: Cells, clocks: Cells) -> Cells:
    """A column of dates and one of times of day as one."""
    days = dates.text()
    if pa.types.is_timestamp(dates.values.type):
        days = pc.utf8_slice_codeunits(days, 0, 10)
    else:  # A spreadsheet's date has a midnight.
        days = pc.replace_substring(days, " 00:00:00", "")
    joined = pc.binary_join_element_wise(days, clocks.text(), pa.scalar(" ", TEXT))
    return Cells(joined, clocks.table, clocks.column, clocks.rows)
