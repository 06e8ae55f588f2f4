"""Tables whose columns have types of their own: DataFrames, Parquet and other Arrow data."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from pyg_gnn.errors import InputError
from pyg_gnn.io.table import SAMPLE_ROWS, RowNumbers, Table, mask
from pyg_gnn.storage.compression import refuse_expansion

CHUNK_CELLS = 1 << 23
_USUAL_TYPES = {frozenset([str]): pa.large_string(), frozenset([int]): pa.int64()}


class _TypedTable(Table):
    """A row counts as blank if it is null in all the columns that are read."""

    def _tidy(self, arrays: list[pa.Array], first_row: int) -> tuple[list[pa.Array], RowNumbers]:
        arrays = [_plain(array) for array in arrays]
        rows = range(first_row, first_row + len(arrays[0]))
        if not all(array.null_count for array in arrays):
            return arrays, rows
        blank = np.logical_and.reduce([mask(array.is_null()) for array in arrays])
        return self._without_blank_rows(arrays, rows, blank)


class FrameTable(_TypedTable):
    """Rows count from 0, as in `iloc`. A named index is a column."""

    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        labels = frame.columns.tolist()
        if levels := [n for n in frame.index.names if n is not None and n not in labels]:
            frame = frame.reset_index(levels)
            labels = frame.columns.tolist()
        self.name, self._frame, self._labels = name, frame, labels
        self.has_header = labels != list(range(len(labels)))
        self.columns = [str(label if self.has_header else label + 1).strip() for label in labels]

    def sample(self, column: int) -> list[str]:
        values = self._series(column).array[:SAMPLE_ROWS]
        return [str(value).strip() for value in values[~values.isna()] if str(value).strip()]

    def _batches(self, columns: Sequence[int]) -> Iterator[tuple[list[pa.Array], RowNumbers]]:
        arrays = [_to_arrow(self._series(column)) for column in columns]
        step = CHUNK_CELLS // min(len(columns), 64)
        count = len(arrays[0])
        for start in range(0, count, step):
            yield self._tidy(
                [a.slice(start, step) for a in arrays] if count > step else arrays, start
            )

    def _series(self, column: int) -> pd.Series:
        if self._frame.columns.is_unique:
            return self._frame[self._labels[column]]  # a third of the time of iloc
        return self._frame.iloc[:, column]


class RowsTable(_TypedTable):
    """A list of dicts, in which a key that is absent is an empty cell. Rows count from 0."""

    def __init__(self, rows: Sequence[Mapping[Any, Any]], name: str) -> None:
        keys = list(dict.fromkeys(key for row in rows for key in row))
        self.name, self.has_header, self.columns = name, True, [str(key).strip() for key in keys]
        self._values = [[row.get(key) for row in rows] for key in keys]

    def sample(self, column: int) -> list[str]:
        values = (
            value for value in self._values[column][:SAMPLE_ROWS] if pd.isna(value) is not True
        )
        return [text for value in values if (text := str(value).strip())]

    def _batches(self, columns: Sequence[int]) -> Iterator[tuple[list[pa.Array], RowNumbers]]:
        yield self._tidy([_of_objects(self._values[column]) for column in columns], 0)


class ArrowTable(_TypedTable):
    """An Arrow data set, on disk or in memory. Rows count from 1."""

    def __init__(self, path: Path, data: Any) -> None:
        self.name, self.has_header, self._data = str(path), True, data
        self._names = data.schema.names
        self.columns = [name.strip() for name in self._names]

    @classmethod
    def of_rows(cls, path: Path, rows: pa.Table) -> Self:
        import pyarrow.dataset

        return cls(path, pyarrow.dataset.dataset(rows))

    def sample(self, column: int) -> list[str]:
        values = self._head[column].drop_null().to_pylist() if self._head else []
        return [str(value).strip() for value in values if str(value).strip()]

    @cached_property
    def _head(self) -> list[pa.Array]:
        return next(self._scan(range(len(self.columns)), SAMPLE_ROWS), [])

    def _batches(self, columns: Sequence[int]) -> Iterator[tuple[list[pa.Array], RowNumbers]]:
        first_row = 1
        for arrays in self._scan(columns, CHUNK_CELLS // min(len(columns), 512)):
            yield self._tidy(arrays, first_row)
            first_row += len(arrays[0])

    def _scan(self, columns: Sequence[int], size: int) -> Iterator[list[pa.Array]]:
        try:
            for fragment in self._data.get_fragments():
                for batch in fragment.to_batches(
                    self._data.schema,
                    columns=[self._names[column] for column in columns],
                    batch_size=size,
                    batch_readahead=1,
                ):
                    batch.validate(full=True)
                    if len(batch):
                        yield batch.columns
        except (OSError, ValueError, pa.ArrowException) as error:
            raise _damaged(self.name, error) from error


def open_parquet(path: Path, files: list[Path]) -> list[Table]:
    """One file, or a folder of them with or without `key=value` partitions.

    Arrow would force the first file's columns and types on all, so files that differ stay apart.
    """
    from pyarrow.dataset import FileSystemDataset, dataset

    try:
        data = dataset(
            [str(file.absolute()) for file in files],
            format="parquet",
            partitioning=_partitioning(path, files) if path.is_dir() else None,
            partition_base_dir=str(path.absolute()),
        )
        rows, parts = data.count_rows(), list(data.get_fragments())
        schemas = [part.physical_schema for part in parts]
    except (OSError, ValueError, pa.ArrowException) as error:
        raise _damaged(path, error) from error
    refuse_expansion(path, sum(file.stat().st_size for file in files), rows=rows)
    if not rows or all(schema == schemas[0] for schema in schemas):
        return [ArrowTable(path, data)]
    partitions = [field for field in data.schema if field.name not in schemas[0].names]
    tables: list[Table] = []
    for file, part, own in zip(files, parts, schemas, strict=True):
        if part.count_rows():
            schema = pa.schema([*own, *(key for key in partitions if key.name not in own.names)])
            tables.append(ArrowTable(file, FileSystemDataset([part], schema, data.format)))
    return tables


def _partitioning(folder: Path, files: list[Path]) -> Any:
    """Arrow would read `id=007` as 7. A key is a number only if all its values are plain ones."""
    from pyarrow.dataset import partitioning

    values: dict[str, set[str]] = {}
    for name in dict.fromkeys(n for file in files for n in file.relative_to(folder).parts[:-1]):
        key, is_key, value = name.partition("=")
        if is_key and value != "__HIVE_DEFAULT_PARTITION__":
            values.setdefault(unquote(key), set()).add(value)
    plain = {
        key: all(re.fullmatch(r"0|-?[1-9]\d{0,9}", v) and abs(int(v)) < 2**31 for v in own)
        for key, own in values.items()
    }
    if all(plain.values()):
        return "hive"
    types = {key: pa.int32() if is_plain else pa.string() for key, is_plain in plain.items()}
    return partitioning(pa.schema(types), flavor="hive")


def _damaged(name: object, error: Exception) -> InputError:
    cause = str(error).partition("\n")[0]
    return InputError(f"{name} cannot be read as Parquet ({cause}). Export it again.")


def _to_arrow(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    values = series.array
    if hasattr(values, "__arrow_array__"):
        return values.__arrow_array__()
    if isinstance(series.dtype, pd.SparseDtype):
        return _to_arrow(series.sparse.to_dense())
    try:
        if isinstance(series.dtype, pd.DatetimeTZDtype):  # as UTC, without a Python object each
            return pa.array(values.to_numpy(f"datetime64[{series.dtype.unit}]"), from_pandas=True)
        if isinstance(series.dtype, np.dtype):
            return pa.array(np.asarray(values), from_pandas=True)
        return pa.array(series, from_pandas=True)
    except (ValueError, TypeError, OverflowError, pa.ArrowException):  # mixed Python objects
        return _as_text(values)


def _of_objects(values: list[Any]) -> pa.Array:
    """Arrow seeks modules each time that it infers a type, which takes longer than a few rows."""
    kind = _USUAL_TYPES.get(frozenset(map(type, values)))
    try:
        return pa.array(values, kind, from_pandas=kind is None)
    except (ValueError, TypeError, OverflowError, pa.ArrowException):
        return _as_text(values)


def _as_text(values: Any) -> pa.Array:
    cells = (None if pd.isna(value) is True else str(value) for value in values)
    return pa.array(
        [cell and cell.encode(errors="backslashreplace") for cell in cells], pa.large_string()
    )


def _plain(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if isinstance(values, pa.DictionaryArray):
        return values.dictionary_decode()
    if isinstance(values, pa.ExtensionArray) and values.type.extension_name == "arrow.uuid":
        return pa.array([value and str(value) for value in values.to_pylist()], pa.large_string())
    return values
