"""Formats that a library reads whole: JSON Lines, workbooks and Matrix Market."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from json import loads
from pathlib import Path

import pandas as pd
import pyarrow as pa

from pyg_gnn.errors import InputError
from pyg_gnn.io.limits import MAX_LINE_CHARACTERS
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import Table, quote_some
from pyg_gnn.io.typed_tables import ArrowTable, FrameTable
from pyg_gnn.storage.compression import open_bytes, refuse_expansion

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_json_lines(path: Path) -> Table:
    """A nested object's keys become columns such as `item.id`. A list of `events` becomes rows."""
    from pyarrow import json

    with _reading(path, "JSON Lines"):
        with suppress(pa.ArrowInvalid), open_bytes(path) as file:
            rows = json.read_json(file, json.ReadOptions(block_size=MAX_LINE_CHARACTERS))
            return ArrowTable.of_rows(path, _row_for_each_event(rows).flatten())
        with open_bytes(path) as file:  # This is far slower, but a key may hold both 0 and "S".
            frame = pd.DataFrame(
                [loads(line) for line in file.read().splitlines() if line.strip()], dtype=object
            )
        return FrameTable(frame, str(path))


def _row_for_each_event(rows: pa.Table) -> pa.Table:
    """As in OTTO's data: {"session": 1, "events": [{"aid": 7, "ts": ..., "type": "clicks"}]}."""
    kind = rows["events"].type if "events" in rows.column_names else pa.null()
    if not pa.types.is_list(kind) or not pa.types.is_struct(kind.value_type):
        return rows
    lists = rows["events"].combine_chunks()
    table, events = rows.drop_columns("events").take(lists.value_parent_indices()), lists.flatten()
    for field, values in zip(events.type, events.flatten(), strict=True):
        table = table.append_column(field.name, values)
    return table


def read_matrix_market(path: Path) -> ArrowTable:
    """An edge from row to column for each entry. Nodes count from 1, as in the file."""
    from scipy import sparse
    from scipy.io import mminfo, mmread

    with _reading(path, "Matrix Market"), tempfile.TemporaryDirectory() as folder:
        # SciPy gets a plain file's name: given an open file, it may abort the process.
        with open_bytes(path) as file, (plain := Path(folder, "edges.mtx")).open("wb") as copy:
            shutil.copyfileobj(file, copy)
        rows, columns, entries, layout, *_ = mminfo(plain)
        refuse_expansion(path, path.stat().st_size, rows=entries)
        if layout != "coordinate" or rows != columns:
            raise InputError(
                f"{path} is a {rows:,} by {columns:,} matrix in {layout} form. Edges need a square "
                "one in coordinate form, with the same nodes as its rows and its columns."
            )
        matrix = sparse.coo_array(mmread(plain))
    matrix.eliminate_zeros()
    edges = {"source": matrix.row + 1, "target": matrix.col + 1}
    edges |= {"weight": matrix.data.real} if (matrix.data != 1).any() else {}
    table = ArrowTable.of_rows(path, pa.table(edges))
    table.matrix_size = rows
    return table


def sheet_as_csv(path: Path, kind: str) -> str:
    """The only filled sheet, or the one called `kind`. As text, it is read as any CSV file is."""
    with _reading(path, "a workbook"):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            refuse_expansion(path, path.stat().st_size, size=size)
        as_written = {"header": None, "dtype": object, "na_filter": False}
        sheets = pd.read_excel(path, sheet_name=None, engine="calamine", **as_written)
    filled = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    chosen = [sheet for name, sheet in filled.items() if len(filled) == 1 or simplify(name) == kind]
    if len(filled) > 1 and len(chosen) != 1:
        raise InputError(
            f"{path} has the sheets {quote_some(list(filled))}. Call the right one {kind!r}."
        )
    return chosen[0].map(_spelled).to_csv(header=False, index=False) if chosen else ""


def _spelled(cell: object) -> object:
    """A number too long for a sheet has lost digits. With an exponent, it is refused as an id."""
    return f"{cell:.15e}" if isinstance(cell, int) and abs(cell) >= 10**15 else cell


@contextmanager
def _reading(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own.
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"{path} cannot be read as {name} ({cause}). Export it again, or as CSV."
        ) from error
