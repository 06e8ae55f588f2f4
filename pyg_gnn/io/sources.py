"""Opening a table, whatever holds it."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pyg_gnn.errors import InputError
from pyg_gnn.io import formats
from pyg_gnn.io.joined_table import JoinedTable
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import Roles
from pyg_gnn.io.table import Table
from pyg_gnn.io.text_table import TextTable
from pyg_gnn.io.typed_tables import FrameTable, RowsTable, open_parquet
from pyg_gnn.storage.compression import format_suffix, open_bytes
from pyg_gnn.storage.files import Source, files_in, parts_of

UNREADABLE = (".7z", ".tar", ".tgz", ".pkl")


def open_table(source: Source, kind: str, roles: Roles, options: ReadOptions) -> Table:
    """Open a table of `kind` (clicks, nodes, ...). The names of `roles` mark its header."""
    if isinstance(source, list | tuple) and source and all(isinstance(r, Mapping) for r in source):
        return RowsTable(source, f"The list of {kind}")
    parts = parts_of(source)
    tables = [table for part in parts for table in _open_part(part, kind, roles, options)]
    if not tables:
        raise InputError(f"There is no file of {kind} in {source}. Name one.")
    return tables[0] if len(tables) == 1 else JoinedTable(tables)


def _open_part(part: object, kind: str, roles: Roles, options: ReadOptions) -> list[Table]:
    if isinstance(part, pd.DataFrame):
        return [FrameTable(part, f"The {kind} DataFrame")]
    if not isinstance(part, Path):
        raise InputError(
            f"The {kind} are given as {type(part).__name__}, expected a path or a pandas "
            "DataFrame. Convert them to one."
        )
    files = files_in(part)
    if not part.is_dir():
        return [_open_file(part, kind, roles, options)]
    files = [file for file in files if file.stat().st_size]  # a day on which nothing happened
    if files and all(file.suffix == ".parquet" for file in files):
        return open_parquet(part, files)
    return [_open_file(file, kind, roles, options) for file in files]


def _open_file(path: Path, kind: str, roles: Roles, options: ReadOptions) -> Table:
    suffix = format_suffix(path)
    if suffix in UNREADABLE:
        raise InputError(f"{path} is a {suffix} file. Save the table as CSV or Parquet.")
    with open_bytes(path) as file:
        start = file.read(64)
    if start.startswith(b"PAR1"):
        return open_parquet(path, [path])[0]
    if start.lower().startswith(b"%%matrixmarket"):
        return formats.read_matrix_market(path)
    if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', start):
        return formats.read_json_lines(path)
    if suffix in formats.WORKBOOKS:
        return TextTable(path, kind, roles, options, formats.sheet_as_csv(path, kind))
    return TextTable(path, kind, roles, options)
