"""What every source of rows looks like: named columns, read in chunks, that can point at a cell."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError

RowNumbers = range | np.ndarray  # row numbers as the user sees them
SAMPLE_ROWS = 100
TEXT = pa.large_string()
_CAST = pc.get_function("cast")


class Table(ABC):
    """A file, several files or a DataFrame."""

    name: str
    columns: list[str]  # "1", "2", ... without a header
    has_header: bool
    delimiter: str | None = None  # of a text file
    matrix_size: int | None = None  # of a Matrix Market file, whose ids are positions from 1
    notes: Counter[str]  # complete once the rows have been read
    rows: list[RowNumbers]  # of each chunk read so far

    @property
    def mention(self) -> str:
        """The name as it stands inside a sentence."""
        return in_sentence(self.name)

    @abstractmethod
    def sample(self, column: int) -> list[str]:
        """The first values of a column as text, without the empty ones."""

    @abstractmethod
    def _batches(self, columns: Sequence[int]) -> Iterator[tuple[list[pa.Array], RowNumbers]]:
        """The values of `columns` in the rows that are not blank. Empty cells are null."""

    def chunks(self, columns: Sequence[int]) -> Iterator[list["Cells"]]:
        """Read the rows from the start, a bounded number at a time."""
        self.notes, self.rows = Counter({"rows read": 0}), []
        for arrays, rows in self._batches(columns):
            if len(rows):
                self.notes["rows read"] += len(rows)
                self.rows.append(rows)
                yield [Cells(a, self, c, rows) for a, c in zip(arrays, columns, strict=True)]

    def require_rows(self) -> None:
        if not self.rows:
            raise InputError(f"{self.name} is empty: it has no rows of data. Export it again.")

    def note_unused(self, used: Collection[int]) -> None:
        if unused := [name for c, name in enumerate(self.columns) if name and c not in used]:
            self.notes[f"columns not used ({quote_some(unused)})"] = len(unused)

    def check(self, kind: str, roles: Mapping[str, int]) -> DataCheck:
        """The `roles` of the columns and the counts so far, each under a label such as "clicks"."""
        played = ", ".join(
            f"{role} {quote(self.columns[c], 30) if self.has_header else c + 1}"
            for role, c in sorted(roles.items(), key=lambda pair: pair[1])
        )
        counts = {f"{kind}: {label}": count for label, count in self.notes.items() if count > 0}
        return DataCheck({f"{kind}: columns": played} | counts)

    def row_number(self, position: int) -> int:
        """The user's number for the row that was read at `position`."""
        for rows in self.rows:
            if position < len(rows):
                return int(rows[position])
            position -= len(rows)
        raise IndexError(f"{self.name} has fewer rows")

    def place(self, row: int) -> str:
        return f"{self.name}, row {row}"

    def error(self, row: int, column: str, value: object, problem: str) -> InputError:
        shown = "the empty cell" if value is None else quote(value)
        return InputError(f"{self.place(row)}, column {quote(column)}: {shown} {problem}")

    def _without_blank_rows(
        self, arrays: list[pa.Array], rows: RowNumbers, blank: np.ndarray
    ) -> tuple[list[pa.Array], RowNumbers]:
        if not blank.any():
            return arrays, rows
        self.notes["blank rows"] += int(blank.sum())
        kept = pa.array(~blank)
        return [array.filter(kept) for array in arrays], _select(rows, np.flatnonzero(~blank))


@dataclass(slots=True)
class Cells:
    """Some rows of one column."""

    values: pa.Array
    table: Table
    column: int
    rows: RowNumbers

    def where(self, keep: np.ndarray) -> "Cells":
        return self if keep.all() else self.at(np.flatnonzero(keep))

    def at(self, positions: np.ndarray) -> "Cells":
        """`positions` rise."""
        if len(positions) == len(self.values):
            return self
        values = pc.take(self.values, positions, boundscheck=False)
        return Cells(values, self.table, self.column, _select(self.rows, positions))

    def error(self, position: int, problem: str) -> InputError:
        value = self.values[int(position)]
        value = (
            value.value if pa.types.is_temporal(value.type) and value.is_valid else value.as_py()
        )
        name = self.table.columns[self.column]
        return self.table.error(int(self.rows[position]), name, value, problem)

    def refuse(self, wrong: np.ndarray | pa.Array, problem: str) -> None:
        """Raise for the first cell that is `wrong`, if there is one."""
        wrong = wrong if isinstance(wrong, np.ndarray) else mask(wrong)
        if wrong.any():
            raise self.error(int(wrong.argmax()), problem)

    def text(self) -> pa.LargeStringArray:
        """The values as text without the spaces around it. Empty text is null."""
        if pa.types.is_integer(self.values.type):
            return cast(self.values, TEXT)
        if pa.types.is_boolean(self.values.type):  # as pandas writes it to a CSV file
            return pc.ascii_capitalize(self.values.cast(TEXT))
        try:
            text = pc.utf8_trim_whitespace(cast(self.values, TEXT))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise self.error(
                0, f"is of the type {self.values.type}, expected text or a number. Convert it."
            ) from None
        empty = byte_lengths(text) == 0
        if np.count_nonzero(empty) > text.null_count:
            return pc.if_else(pa.array(empty), None, text)
        return text


def thinned(rows: Any, most: int) -> Any:
    """At most so many of the `rows` of an array, evenly spaced."""
    return rows[:: max(1, math.ceil(len(rows) / most))]


def is_text(values: pa.Array) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """`values.cast`, which takes longer to build its options than to convert a few values."""
    return values if values.type == kind else _CAST.call([values], _cast_options(kind))


@cache
def _cast_options(kind: pa.DataType) -> pc.CastOptions:
    return pc.CastOptions.safe(kind)


def mask(condition: pa.Array) -> np.ndarray:
    """A NumPy mask, in which null is False."""
    if condition.null_count:
        condition = condition.fill_null(False)
    return condition.to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def raw_text(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Views of the offsets [n + 1] and the bytes of an array of strings."""
    _, offsets, data = text.buffers()
    width = np.int64 if pa.types.is_large_string(text.type) else np.int32
    offsets = np.frombuffer(offsets, width)[text.offset : text.offset + len(text) + 1]
    return offsets, np.frombuffer(data or b"", np.uint8)


def used_bytes(text: pa.Array) -> bytes:
    """All the strings joined. Searching this for a byte is far quicker than a regex on each."""
    offsets, data = raw_text(text)
    return data[offsets[0] : offsets[-1]].tobytes()


def byte_lengths(text: pa.Array) -> np.ndarray:
    offsets, _ = raw_text(text)
    return offsets[1:] - offsets[:-1]


def quote(value: object, width: int = 60) -> str:
    """A value fit for a message: short, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "...")


def in_sentence(name: str) -> str:
    """A table in memory has a name that begins a sentence. A file's name stays as it is."""
    return re.sub(r"^The(?= (list of \w+|\w+ DataFrame)($|,| \())", "the", name)


def quote_some(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(quote(name, 30) for name in names[:most]) + more


def _select(rows: RowNumbers, positions: np.ndarray) -> np.ndarray:
    return positions + rows.start if isinstance(rows, range) else rows[positions]
