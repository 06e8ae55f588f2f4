"""Reading the columns of a table that play no role, such as an id's or a label's, as features."""

import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.features import parsing
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import TEXT, Cells, Table, is_text, quote, quote_some

UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)*|__index_level_\d+__")  # what pandas calls its index
ROW_COUNTER = re.compile(
    r"(?i)(index|idx)([._]\w)?|level_\d|row[ _]?(id|index|no|nr|num|number)?|#|x"
)
_ENOUGH_ROWS = 20  # to know a row counter by its values


class TrainedColumns(NamedTuple):
    """The features of the model that a table is read for. They are read as in its training."""

    numbers: Collection[str] = ()
    texts: Collection[str] = ()


class Features(NamedTuple):
    values: pa.Table  # columns of floats and of text, null where a value is missing
    date_names: list[str]  # those of them that were dates, and are days since 1970
    by_role: dict[str, Cells]  # the columns that play a role, as they were written
    check: DataCheck


def read_features(
    table: Table,
    roles: dict[str, int],
    options: ReadOptions,
    trained: TrainedColumns | None = None,
    skipped: Collection[int] = (),
) -> Features:
    """Read all rows. `roles` has the positions of the columns that are no features."""
    used = trained or TrainedColumns()
    needed = {simplify(name) for name in (*used.numbers, *used.texts, *options.trusted_columns)}
    columns, unnamed = _feature_columns(table, roles, options, needed)
    columns = [column for column in columns if column not in skipped]
    hinted = {simplify(name) for name in (*used.texts, *options.text_columns)}
    as_text = {column for column in columns if simplify(table.columns[column]) in hinted}
    decimal = options.decimal or parsing.guess_decimal_mark(table)
    read = [*roles.values(), *columns]
    numbers, raw = (
        _read_columns(table, read, {*roles.values(), *as_text}, decimal) if read else ({}, {})
    )
    if roles:
        table.require_rows()
    found: dict[str, pa.Array] = {}
    dates, check = [], DataCheck()
    counters = [table.columns[c] or f"column {c + 1}" for c in unnamed if table.sample(c)]
    for column in columns if table.rows else ():
        name = table.columns[column]
        if column in numbers:
            if simplify(name) not in needed and _counts_rows(name, numbers[column]):
                counters.append(name)
            else:
                found[name] = numbers[column]
        elif column not in as_text and parsing.holds_dates(raw[column]):
            found[name] = parsing.days_since_1970(raw.pop(column), options)
            dates.append(name)
        else:
            found |= parsing.split_vectors(raw.pop(column), decimal, as_text=column in as_text)
    if counters and trained is None:
        check.attention.append(
            f"Columns without a name, or that only number the rows, are left out: "
            f"{quote_some(counters)}. In a sorted table they would give the labels away. Keep a "
            "real feature with --set read.trusted_columns=NAME."
        )
    found |= _emptied(used, options.ignored_columns, sum(map(len, table.rows)))
    return Features(pa.table(found), dates, {role: raw[c] for role, c in roles.items()}, check)


def read_other_columns(
    table: Table, options: ReadOptions, trained: TrainedColumns | None, skipped: Collection[int]
) -> Features:
    """A second pass over a table that has been read, with a row for each row of the first pass."""
    rows, notes = table.rows, table.notes
    try:
        features = read_features(table, {}, options, trained, skipped)
        values = features.values
        if trained and not table.rows:  # Every cell of these columns is empty.
            names = [name for c, name in enumerate(table.columns) if c not in skipped]
            values = pa.table(_emptied(trained, names, sum(map(len, rows))))
        if values.num_columns and values.num_rows != sum(map(len, rows)):  # Some are empty here.
            first, second = (np.concatenate([[], *r]).astype(np.int64) for r in (rows, table.rows))
            values = values.take(pc.index_in(first, pa.array(second)))
        return features._replace(values=values)
    finally:
        table.rows, table.notes = rows, notes


@lru_cache(maxsize=4096)
def column_of(feature: str) -> str:
    """`vector` for its part `vector[3]`. Any other feature is called as its column is."""
    return re.sub(r"\[\d+\]$", "", feature)


def source_names(feature: str) -> set[str]:
    """The simplified names that its column may have: a table may also call one `vector[3]`."""
    return {simplify(feature), simplify(column_of(feature))}


def _feature_columns(
    table: Table, roles: dict[str, int], options: ReadOptions, needed: set[str]
) -> tuple[list[int], list[int]]:
    """The columns to read as features, and those without a name."""
    names = {c: name for c, name in enumerate(table.columns) if c not in roles.values()}
    unnamed = [c for c, n in names.items() if UNNAMED.fullmatch(n) and simplify(n) not in needed]
    ignored = {simplify(name) for name in options.ignored_columns}
    for column in unnamed:
        del names[column]
    names = {column: name for column, name in names.items() if simplify(name) not in ignored}
    if twins := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"{table.name} has two columns called {quote(twins[0])}. Rename one.")
    return list(names), unnamed


def _emptied(trained: TrainedColumns, columns: Collection[str], size: int) -> dict[str, pa.Array]:
    """Those of a trained model's `columns`, such as ignored ones, with all their values missing."""
    ignored = set(map(simplify, columns))
    return {
        name: pa.nulls(size, kind)
        for names, kind in ((trained.numbers, pa.float32()), (trained.texts, TEXT))
        for name in (names if ignored else ())
        if source_names(name) & ignored
    }


def _counts_rows(name: str, column: pa.ChunkedArray) -> bool:
    """An `index` of prices has fractions, and an `x` is a counter only if it counts, as in R."""
    if not ROW_COUNTER.fullmatch(name):
        return False
    values = column.to_numpy()
    if name.lower() == "x":
        return len(values) >= _ENOUGH_ROWS and np.array_equal(values, np.arange(len(values)) + 1)
    rising = int((np.diff(values) > 0).sum())  # A counter may begin again in each file.
    return not (values % 1).any() and max(rising, len(np.unique(values))) > 0.8 * len(values)


def _read_columns(
    table: Table, columns: list[int], as_text: set[int], decimal: str | None
) -> tuple[dict[int, pa.ChunkedArray], dict[int, Cells]]:
    """Plain numbers are converted chunk by chunk. Other columns come back whole, as they are."""
    numbers: dict[int, list[pa.Array]] = {c: [] for c in columns if c not in as_text}
    raw: dict[int, list[Cells]] = {c: [] for c in as_text}
    for chunk in table.chunks(columns):
        for cells in chunk:
            if cells.column in numbers:
                converted = parsing.plain_numbers(cells, decimal)
                if converted is not None:
                    numbers[cells.column].append(converted)
                elif not numbers.pop(cells.column):
                    raw[cells.column] = []
            if cells.column in raw:
                raw[cells.column].append(cells)
    if not table.rows:
        return {}, {}
    if late := set(columns) - numbers.keys() - raw.keys():  # Their first rows are gone as text.
        as_text = raw.keys() | late
        del numbers, raw
        return _read_columns(table, columns, as_text, decimal)
    rows = np.concatenate(
        [np.r_[r.start : r.stop] if isinstance(r, range) else r for r in table.rows]
    )
    return (
        {column: _chunked(chunks) for column, chunks in numbers.items()},
        {column: Cells(_joined(chunks), table, column, rows) for column, chunks in raw.items()},
    )


def _chunked(chunks: list[pa.Array]) -> pa.ChunkedArray:
    alike = all(chunk.type == chunks[0].type for chunk in chunks[1:])
    return pa.chunked_array(chunks if alike else [chunk.cast(pa.float64()) for chunk in chunks])


def _joined(chunks: list[Cells]) -> pa.Array:
    """Files of several formats may give a column in several types."""
    if any(cells.values.type != chunks[0].values.type for cells in chunks):
        return pa.concat_arrays([cells.text() for cells in chunks])
    return pa.concat_arrays(
        [c.values.cast(TEXT) if is_text(c.values) else c.values for c in chunks]
    )
