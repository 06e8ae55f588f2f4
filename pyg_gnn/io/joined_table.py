"""Several tables with the same columns, such as daily files, read as one."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from pyg_gnn.errors import InputError
from pyg_gnn.io.roles import describe_columns, simplify
from pyg_gnn.io.table import SAMPLE_ROWS, RowNumbers, Table, quote

_PART_STRIDE = 1 << 40  # a row's number is its part times this, plus its number in that part


class JoinedTable(Table):
    """Columns are matched by name, in any order. One that is not read need not be in all."""

    def __init__(self, parts: list[Table]) -> None:
        first = next((part for part in parts if part.has_header), parts[0])
        self.name = f"{parts[0].name} (with {len(parts) - 1:,} more)"
        self.has_header, self.delimiter = first.has_header, first.delimiter
        self.columns = list(first.columns)
        self._parts = [(part, self._places(part, first)) for part in parts]

    def sample(self, column: int) -> list[str]:
        values: list[str] = []
        for part, places in self._parts:
            values += part.sample(places[column]) if column in places else []
            if len(values) >= SAMPLE_ROWS:
                break
        return values

    def place(self, row: int) -> str:
        return self._parts[row // _PART_STRIDE][0].place(row % _PART_STRIDE)

    def _batches(self, columns: Sequence[int]) -> Iterator[tuple[list[pa.Array], RowNumbers]]:
        self.notes["files"] = len(self._parts)
        for number, (part, places) in enumerate(self._parts):
            for column in (column for column in columns if column not in places):
                raise InputError(
                    f"{part.name} does not fit the other files: it has no column "
                    f"{quote(self.columns[column])}. {describe_columns(part)} Add the column, or "
                    "leave the file out."
                )
            for chunk in part.chunks([places[column] for column in columns]):
                rows, shift = chunk[0].rows, number * _PART_STRIDE
                if isinstance(rows, range):
                    rows = range(rows.start + shift, rows.stop + shift)
                else:
                    rows = rows + shift
                yield [cells.values for cells in chunk], rows
            del part.notes["rows read"]  # `chunks` counts them again
            self.notes.update(part.notes)

    def _places(self, part: Table, first: Table) -> dict[int, int]:
        """Where each of our columns is in `part`, whose new ones become ours too."""
        ours, theirs = ([*map(simplify, names)] for names in (self.columns, part.columns))
        same_width = len(theirs) == len(first.columns)
        if same_width and (theirs == ours[: len(theirs)] or not part.has_header):
            return {column: column for column in range(len(theirs))}
        if not part.has_header or len(set(theirs)) < len(theirs):
            raise InputError(
                f"{part.name} does not fit {first.mention}. {describe_columns(part)} Give them "
                "the same columns, or leave one out."
            )
        known = {name: column for column, name in enumerate(ours)}
        for name, written in zip(theirs, part.columns, strict=True):
            if name not in known:
                known[name] = len(self.columns)
                self.columns.append(written)
        return {known[name]: place for place, name in enumerate(theirs)}
