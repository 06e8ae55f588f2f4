"""Columns of times to UTC epoch milliseconds. A time without a zone is taken as UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.errors import InputError
from pyg_gnn.io.table import Cells, is_text, mask, matches

ORDERS = {"day-first": "%d %m", "month-first": "%m %d"}
UNAMBIGUOUS_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
DATE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- /][A-Za-z]{3,9}[- /,]+\d{2,4}"
    r"|[A-Za-z]{3,9} \d{1,2},? \d{4}"
)
WRITTEN_TIME = (
    rf"^(?:[A-Za-z]{{3}},? )?(?P<date>{DATE}|\d{{8}})"
    r"(?:[Tt ,:_]+(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    r"\pZ?(?P<half>[AaPp][Mm])? ?(?:[Zz]|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?)?(?: UTC)?)?$"
)
ENDS_IN_ZONE = re.compile(r":.*(Z|[-+][\d:]+)$")
EPOCH_NUMBER = r"\d+([.,]\d*)?([eE]\+?\d+)?"
EPOCH_SECONDS = (3e8, 5e9)  # 1979 to 2128, so that the size of a number tells its unit
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
DAY_MS = 86_400_000
INVALID = np.iinfo(np.int64).min
EXPECTED = "Write it as 2024-01-31T09:30:00Z or in epoch seconds or milliseconds"


def looks_like_dates(sample: list[str]) -> bool:
    return bool(sample) and sum(bool(re.match(DATE, value)) for value in sample) > len(sample) / 2


class TimeColumn:
    """Collects a column chunk by chunk. One date such as 31/01/2024 settles the order of all."""

    def __init__(self, date_order: str | None) -> None:
        self._orders = [date_order] if date_order else list(ORDERS)
        self._chunks: dict[str, list[np.ndarray]] = {order: [] for order in self._orders}
        self._ambiguity: InputError | None = None

    def add(self, cells: Cells) -> None:
        if cells.values.null_count:
            cells.refuse(
                cells.values.is_null(),
                "is missing a time. Fill it in, remove the row, or go by the order of the rows "
                "with --column time=none.",
            )
        if (times := _standard_times(cells)) is not None:
            for chunks in self._chunks.values():
                chunks.append(times)
        else:
            self._add_written(cells)

    def finish(self) -> np.ndarray:
        if self._ambiguity and len(self._chunks) > 1:
            raise self._ambiguity
        chunks = next(iter(self._chunks.values()))
        self._chunks = {}
        return np.concatenate(chunks) if chunks else np.zeros(0, np.int64)

    def _add_written(self, cells: Cells) -> None:
        readings = _written_times(cells, list(self._chunks))
        cells.refuse(
            np.logical_and.reduce([times == INVALID for times in readings.values()]),
            f"is not a time{self._order_in_use()}. {EXPECTED}.",
        )
        failures = {o: int(t.argmin()) for o, t in readings.items() if t.min() == INVALID}
        if len(failures) == len(readings):
            raise cells.error(
                max(failures.values()),
                f"has day and month in another order than the rows above. {EXPECTED}.",
            )
        for order, times in readings.items():
            if order in failures:
                del self._chunks[order]
            else:
                self._chunks[order].append(times)
        if len(self._chunks) > 1 and not self._ambiguity:
            differs = readings["day-first"] != readings["month-first"]
            if differs.any():
                self._ambiguity = cells.error(
                    differs.argmax(),
                    "could be day-first or month-first. "
                    "Say which with --date-order day-first or --date-order month-first.",
                )

    def _order_in_use(self) -> str:
        return f" (dates are read {next(iter(self._chunks))})" if len(self._chunks) == 1 else ""


def _standard_times(cells: Cells) -> np.ndarray | None:
    """Typed times, epoch numbers and ISO 8601, which Arrow converts at once. None for others."""
    values = cells.values
    if is_text(values):
        first = values[0].as_py()
        zone = "UTC" if ENDS_IN_ZONE.search(first[:50]) else None
        try:
            values = values.cast(pa.int64() if first.isdecimal() else pa.timestamp("ns", zone))
        except pa.ArrowInvalid:
            return None
    elif pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    elif pa.types.is_decimal(values.type):
        values = values.cast(pa.float64())
    if pa.types.is_timestamp(values.type):
        ticks, per_second = values.to_numpy().view(np.int64), PER_SECOND[values.type.unit]
        return ticks * 1000 if per_second == 1 else ticks // (per_second // 1000)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        if values.type == pa.float32():
            raise cells.error(0, "is a float32, too coarse for a time. Load it as int64.")
        return _epoch_times(values.to_numpy(), cells)
    return None


def _epoch_times(numbers: np.ndarray, cells: Cells) -> np.ndarray:
    times = np.full(len(numbers), INVALID)
    low, high = EPOCH_SECONDS
    for per_second in PER_SECOND.values():
        fits = (numbers >= low * per_second) & (numbers < high * per_second)
        if per_second > 1000:
            times[fits] = numbers[fits] // (per_second // 1000)
        else:  # Half a microsecond keeps 0.277 from becoming 276 ms.
            times[fits] = numbers[fits] * (1000 / per_second) + 5e-4
        if fits.all():
            return times
    cells.refuse(
        times == INVALID,
        "is not an epoch time between 1979 and 2128 (a spreadsheet's day number, perhaps). "
        f"{EXPECTED}, or name another column with --column time=NAME, or none with time=none.",
    )
    return times


def _written_times(cells: Cells, orders: list[str]) -> dict[str, np.ndarray]:
    """The times under each order of day and month, INVALID where a cell is no time."""
    text = cells.text()
    numeric = matches(text, EPOCH_NUMBER)
    epoch = np.full(len(text), INVALID)
    if numeric.any():
        numbers = pc.replace_substring(text.filter(numeric), ",", ".").cast(pa.float64())
        epoch[numeric] = _epoch_times(numbers.to_numpy(), cells.where(numeric))
    parts = pc.extract_regex(text, WRITTEN_TIME)
    valid = mask(parts.is_valid())

    def convert(name: str, function: Callable[[str], int]) -> np.ndarray:
        """Each part has few distinct values, so Python can read them."""
        part = pc.struct_field(parts, name).fill_null("")
        part = (pc.utf8_slice_codeunits(part, 0, 3) if name == "part" else part).dictionary_encode()
        distinct = np.array([function(value) for value in part.dictionary.to_pylist()], np.int64)
        return distinct[part.indices.to_numpy()]

    hour, minute, second = (convert(n, lambda v: int(v or 0)) for n in ("hour", "minute", "second"))
    half = convert("half", lambda value: {"am": 0, "pm": 12}.get(value.lower(), -1))
    zone = convert("zone", _zone_minutes)
    valid = valid & (hour <= np.where(half < 0, 23, 12)) & (minute < 60) & (second <= 60)
    valid &= np.abs(zone) < 24 * 60
    hour = np.where(half < 0, hour, hour % 12 + half)
    clock = ((hour * 60 + minute - zone) * 60 + second) * 1000
    clock += convert("part", lambda value: int(value.ljust(3, "0")))

    def read(order: str) -> np.ndarray:
        day = convert("date", lambda value: _midnight(value, order))
        return np.where(valid & (day != INVALID), day + clock, epoch)

    return {order: read(order) for order in orders}


def _zone_minutes(zone: str) -> int:
    digits = zone[1:].replace(":", "").ljust(4, "0")
    return (int(digits[:2]) * 60 + int(digits[2:])) * (-1 if zone.startswith("-") else 1)


def _midnight(written: str, order: str) -> int:
    words = re.sub(r"[-/., ]+", " ", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", written))
    for pattern in (*UNAMBIGUOUS_DATES, f"{ORDERS[order]} %Y", f"{ORDERS[order]} %y"):
        with suppress(ValueError):
            day = datetime.strptime(words, pattern).date()
            return (day - date(1970, 1, 1)).days * DAY_MS if 1678 <= day.year < 2262 else INVALID
    return INVALID
