"""A table of items or of users: an id, and columns that describe it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.clicks.columns import roles
from pyg_gnn.data.clicks.inputs import Inputs, names_within_limits, read_columns
from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data.features.reading import TrainedColumns
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import headers_of, note_header, trained_columns
from pyg_gnn.io.ids import id_text, without_point_zero
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import find_columns, require
from pyg_gnn.io.sources import open_table
from pyg_gnn.io.table import Table, quote
from pyg_gnn.storage.files import Source


def read_attributes(
    source: Source,
    role: str,
    options: ReadOptions,
    check: DataCheck,
    trained: TrainedColumns | None = None,
    inferred: dict[str, Any] | None = None,
) -> Columns:
    """`role` is "item" or "user". A row that comes twice counts once.

    Training passes its log's `inferred`, which gains this table's header.
    """
    table, found, ids = read_ids(source, role, options, check)
    if inferred is not None:
        inferred.setdefault("headers", {}).update(note_header(table, f"{role}s", found, options))
    plain = options.replace(columns={})
    features = read_columns(table, found, plain, Inputs(columns=trained), check)
    values = features.values if features else pa.table({})
    numbers, texts = names_within_limits(values, check)
    columns = Columns.of(
        ids, values.select(numbers + texts), features.date_names if features else []
    )
    if pc.count_distinct(ids).as_py() == len(ids):
        return columns
    rows = values.to_pandas().assign(**{"": ids.to_pandas()}).drop_duplicates()
    if (twice := rows[""][rows[""].duplicated()]).size:
        raise InputError(
            f"{table.name} has different rows for the {role} {quote(twice.iloc[0])}. Give each "
            f"{role} one row, with a column for each attribute."
        )
    return columns.take(np.asarray(rows.index))


def read_ids(
    source: Source, role: str, options: ReadOptions, check: DataCheck
) -> tuple[Table, dict[str, int], pa.Array]:
    """The table, the position of its column of ids by `role`, and each row's id."""
    key, kind = {role: f"{roles()[role]} id"}, f"{role}s"
    table = open_table(source, kind, key, options)
    headers = headers_of(options)  # Without such a table in training, the clicks' name is the best.
    if name := trained_columns(table, headers.get(kind, headers.get("clicks")), options).get(role):
        options = options.replace(columns={role: name})
    found = find_columns(table, key, options, optional=[role])
    if len(table.columns) == 1:
        found.setdefault(role, 0)
    require(table, found, key, role)
    chunks = [without_point_zero(id_text(cells)) for (cells,) in table.chunks([found[role]])]
    table.require_rows()
    check.notes |= table.check(kind, found).notes
    return table, found, pa.concat_arrays(chunks)
