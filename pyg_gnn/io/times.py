"""Columns of times to UTC epoch milliseconds. A time without a zone is taken as UTC."""

import re
import time
from collections.abc import Callable
from datetime import date
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import Cells, cast, is_text, mask, matches

ORDERS = {
    "day-first": ("%d %m %Y", "%d %m %y"),
    "month-first": ("%m %d %Y", "%m %d %y"),
    "year-first": ("%y %m %d",),
}
UNAMBIGUOUS_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
DATE = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- /][A-Za-z]{3,9}[- /,]+\d{2,4}"
    r"|[A-Za-z]{3,9} \d{1,2},? \d{4}"
)
WRITTEN_TIME = (
    rf"^(?:[A-Za-z]{{3}},? )?(?P<date>{DATE}|\d{{8}})"
    r"(?:[Tt ,:_]+(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d)"
    r"(?:[.,](?P<part>\d{1,3})\d*)?)?"
    r"\pZ?(?P<half>[AaPp][Mm])? ?(?:[Zz]|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?)?(?: UTC)?)?$"
)
_HALVES = {"am": 0, "pm": 12}
ENDS_IN_ZONE = re.compile(r":.*(Z|[-+][\d:]+)$")
EPOCH_NUMBER = r"\d+([.,]\d*)?([eE]\+?\d+)?"
EPOCH_SECONDS = (3e8, 5e9)  # 1979 to 2128, so that the size of a number tells its unit
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
SECOND_MS, MINUTE_MS, HOUR_MS, DAY_MS = 1000, 60_000, 3_600_000, 86_400_000
YEAR_MS, CENTURY_MS = 365 * DAY_MS, 36_525 * DAY_MS
SHORT_YEAR = r"\s*([A-Za-z]{3},? )?\d\d?[-/. ]\w+[-/. ]\d\d\b"
INVALID = np.iinfo(np.int64).min
EXPECTED = "Write it as 2024-01-31T09:30:00Z or in epoch seconds or milliseconds"


def looks_like_dates(sample: list[str]) -> bool:
    return bool(sample) and sum(bool(re.match(DATE, value)) for value in sample) > len(sample) / 2


def looks_like_times(sample: list[str]) -> bool:
    """Written dates, or epoch numbers that lie within two years of each other since 2000."""
    if not sample or not all(re.fullmatch(r"\d{10}(\d{3}){0,3}(\.\d+)?", v) for v in sample):
        return looks_like_dates(sample)
    times = [int(value[:10]) * SECOND_MS for value in sample]
    return max(30 * YEAR_MS, max(times) - 2 * YEAR_MS) < min(times) <= max(times) < now() + YEAR_MS


def on_same_day(written_date: str, moment: str) -> bool:
    """Whether a written or epoch time falls on that date, in some order and some zone."""

    def midnights(value: str) -> set[int]:
        if re.fullmatch(r"\d{10,}(\.\d+)?", value):
            return {int(value[:10]) * SECOND_MS // DAY_MS * DAY_MS}
        day = re.match(rf"{DATE}|\d{{8}}", value)
        return {_midnights([day[0]], order)[0] for order in ORDERS} - {INVALID} if day else set()

    return any(abs(a - b) <= DAY_MS for a in midnights(written_date) for b in midnights(moment))


def are_rounded(times: np.ndarray, step: int) -> bool:
    """Whether `times` are no finer than `step`. A few may be so by chance, unless it is a day."""
    return time_step(times) >= (step if len(times) >= 20 else DAY_MS)


def now() -> int:
    return time.time_ns() // 10**6


def time_step(times: np.ndarray) -> int:
    """The milliseconds to which `times` are rounded, a day at most."""
    step = np.gcd.reduce(times[:1000], initial=DAY_MS)
    return int(
        step if step == 1 or not (times % step).any() else np.gcd.reduce(times, initial=step)
    )


def describe_duration(milliseconds: float) -> str:
    units = {"day": DAY_MS, "hour": HOUR_MS, "minute": MINUTE_MS, "second": SECOND_MS}
    unit = next((name for name, size in units.items() if milliseconds >= size), "millisecond")
    amount = round(float(milliseconds) / units.get(unit, 1), 1)
    return f"{amount:g} {unit}{'s' * (amount != 1)}"


def describe_period(first: int, last: int) -> str:
    ends = (
        str(np.datetime64(int(end) // MINUTE_MS, "m")).replace("T", " ") for end in (first, last)
    )
    return " to ".join(ends) + " UTC"


class TimeColumn:
    """Collects a column chunk by chunk. One date such as 31/01/2024 settles the order of all."""

    def __init__(self, options: ReadOptions) -> None:
        # The times under each order that is still possible.
        self._chunks: dict[str, list[np.ndarray]] = {
            order: [] for order in ([options.date_order] if options.date_order else ORDERS)
        }
        self._ambiguities: dict[tuple[str, str], InputError] = {}
        self._short_years, self._last_year = False, options.last_year

    def add(self, cells: Cells) -> None:
        """The cells must not be empty."""
        if (times := _standard_times(cells)) is not None:
            for chunks in self._chunks.values():
                chunks.append(times)
        else:
            self._add_written(cells)

    def finish(self) -> np.ndarray:
        chunks, self._chunks = self._chunks, {}
        if not any(chunks.values()):
            return np.zeros(0, np.int64)
        if any(set(pair) <= chunks.keys() for pair in self._ambiguities):
            if "year-first" in chunks and not _could_be_year_first(chunks):
                del chunks["year-first"]
            for pair, error in self._ambiguities.items():
                if set(pair) <= chunks.keys():
                    raise error
        times = np.concatenate(next(iter(chunks.values())))
        return _in_century(times, self._last_year) if self._short_years else times

    def _add_written(self, cells: Cells) -> None:
        self._short_years |= bool(re.match(SHORT_YEAR, str(cells.values[0])))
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
        for one, other in combinations(self._chunks, 2):
            differs = readings[one] != readings[other]
            if differs.any() and (one, other) not in self._ambiguities:
                flags = " or ".join(f"--date-order {order}" for order in self._chunks)
                self._ambiguities[one, other] = cells.error(
                    differs.argmax(),
                    f"could be {' or '.join(self._chunks)}. Say which with {flags}.",
                )

    def _order_in_use(self) -> str:
        return f" (dates are read {next(iter(self._chunks))})" if len(self._chunks) == 1 else ""


def _could_be_year_first(readings: dict[str, list[np.ndarray]]) -> bool:
    """Not if that reading of 31/03/24 lies in the future, or spreads a few days over years."""
    times = {order: np.concatenate(chunks) for order, chunks in readings.items()}
    own = times.pop("year-first")
    narrowest = min(np.ptp(others) for others in times.values())
    return bool(own.max() < now() + YEAR_MS and np.ptp(own) < 3 * narrowest + YEAR_MS / 2)


def _in_century(times: np.ndarray, last_year: int | None) -> np.ndarray:
    """Short years were read as 1969 to 2068. Unless told, move them where they lie closest."""

    def before(end: int) -> np.ndarray:
        return np.where(times >= end, times - CENTURY_MS, times)

    if last_year is not None:
        return before((date(last_year + 1, 1, 1) - date(1970, 1, 1)).days * DAY_MS)
    # Most dates are past ones, so a reading with future ones must be twice as tight.
    readings = (before(now() + 10 * YEAR_MS), 2), (before(now()), 1), (times, 2)
    return min(readings, key=lambda pair: int(np.ptp(pair[0])) * pair[1])[0]


def _standard_times(cells: Cells) -> np.ndarray | None:
    """Typed times, epoch numbers and ISO 8601, which Arrow converts at once. None for others."""
    values = cells.values
    if is_text(values):
        first = values[0].as_py()
        zone = "UTC" if ENDS_IN_ZONE.search(first[:50]) else None
        try:
            values = cast(values, pa.int64() if first.isdecimal() else pa.timestamp("ns", zone))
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


def _compact_times(numbers: np.ndarray) -> np.ndarray | None:
    """Dates without marks, from 20240314 to 20240314093000, if that is what all the numbers are."""
    digits = len(f"{numbers[0]:.0f}")
    if digits not in (8, 10, 12, 14) or not 1990 <= numbers[0] // 10 ** (digits - 4) < 2100:
        return None
    text = pc.utf8_rpad(pa.array(numbers.astype(np.int64)).cast(pa.string()), 14, "0")
    times = pc.strptime(text, "%Y%m%d%H%M%S", "ms", error_is_null=True)
    return None if times.null_count or (numbers % 1).any() else times.to_numpy().view(np.int64)


def _epoch_times(numbers: np.ndarray, cells: Cells) -> np.ndarray:
    if (compact := _compact_times(numbers)) is not None:
        return compact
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

    def convert(name: str, function: Callable[[list[str]], Any]) -> np.ndarray:
        """Each part has few distinct values. pandas alone takes far longer over whole times."""
        part = pc.struct_field(parts, name).fill_null("").dictionary_encode()
        return np.asarray(function(part.dictionary.to_pylist()), np.int64)[part.indices.to_numpy()]

    hour, minute, second = (
        convert(name, lambda values: [int(value or 0) for value in values])
        for name in ("hour", "minute", "second")
    )
    half = convert("half", lambda values: [_HALVES.get(value.lower(), -1) for value in values])
    zone = convert("zone", lambda values: [*map(_zone_minutes, values)])
    valid = valid & (hour <= np.where(half < 0, 23, 12)) & (minute < 60) & (second <= 60)
    valid &= np.abs(zone) < 24 * 60
    hour = np.where(half < 0, hour, hour % 12 + half)
    clock = ((hour * 60 + minute - zone) * 60 + second) * 1000
    clock += convert("part", lambda values: [int(value.ljust(3, "0")) for value in values])

    def read(order: str) -> np.ndarray:
        day = convert("date", partial(_midnights, order=order))
        return np.where(valid & (day != INVALID), day + clock, epoch)

    return {order: read(order) for order in orders}


def _zone_minutes(zone: str) -> int:
    digits = zone[1:].replace(":", "").ljust(4, "0")
    return (int(digits[:2]) * 60 + int(digits[2:])) * (-1 if zone.startswith("-") else 1)


def _midnights(dates: list[str], order: str) -> np.ndarray:
    """INVALID where a date fits no pattern of that `order`."""
    words = [
        re.sub(r"[-/., ]+", " ", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", d)) for d in dates
    ]
    days = np.full(len(dates), INVALID)
    for pattern in (*ORDERS[order], *UNAMBIGUOUS_DATES):
        if (days == INVALID).any():
            read = pd.to_datetime(words, format=pattern, errors="coerce").to_numpy("M8[ms]")
            days = np.where(days == INVALID, read.view(np.int64), days)
    return np.where(np.abs(days) < 292 * YEAR_MS, days, INVALID)  # Other years are slips.
