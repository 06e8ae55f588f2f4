"""Several tables with the same columns, such as daily files, read as one."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from pyg_gnn.errors import InputError
from pyg_gnn.io.roles import describe_columns, simplify
from pyg_gnn.io.table import SAMPLE_ROWS, RowNumbers, Table

_PART_STRIDE = 1 << 40  # a row's number is its part times this, plus its number in that part


class JoinedTable(Table):
    """Columns are matched by name, so the parts may have them in any order."""

    def __init__(self, parts: list[Table]) -> None:
        first = next((part for part in parts if part.has_header), parts[0])
        self.name = f"{parts[0].name} (with {len(parts) - 1:,} more)"
        self.columns, self.has_header, self.delimiter = (
            first.columns,
            first.has_header,
            first.delimiter,
        )
        self._parts = [(part, _places(part, first)) for part in parts]

    def sample(self, column: int) -> list[str]:
        values: list[str] = []
        for part, places in self._parts:
            if len(values := values + part.sample(places[column])) >= SAMPLE_ROWS:
                break
        return values

    def place(self, row: int) -> str:
        return self._parts[row // _PART_STRIDE][0].place(row % _PART_STRIDE)

    def _batches(self, columns: Sequence[int]) -> Iterator[tuple[list[pa.Array], RowNumbers]]:
        self.notes["files"] = len(self._parts)
        for number, (part, places) in enumerate(self._parts):
            for chunk in part.chunks([places[column] for column in columns]):
                rows, shift = chunk[0].rows, number * _PART_STRIDE
                if isinstance(rows, range):
                    rows = range(rows.start + shift, rows.stop + shift)
                else:
                    rows = rows + shift
                yield [cells.values for cells in chunk], rows
            del part.notes["rows read"]  # `chunks` counts them again
            self.notes.update(part.notes)


def _places(part: Table, first: Table) -> Sequence[int]:
    """Where each column of `first` is in `part`. A part without a header goes by position."""
    ours, theirs = ([simplify(name) for name in table.columns] for table in (first, part))
    if len(ours) == len(theirs) and (ours == theirs or not part.has_header):
        return range(len(ours))
    places = {name: place for place, name in enumerate(theirs)}
    if sorted(ours) != sorted(theirs) or len(places) < len(theirs):
        raise InputError(
            f"{part.name} does not fit {first.name}. {describe_columns(part)} The other: "
            f"{describe_columns(first)} Give them the same columns, or leave one out."
        )
    return [places[name] for name in ours]
