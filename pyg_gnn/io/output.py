"""Writing results as CSV or Parquet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.errors import InputError
from pyg_gnn.io.table import TEXT, is_text, used_bytes
from pyg_gnn.storage.atomic import atomic_write
from pyg_gnn.storage.compression import CODECS, format_suffix

Chunk: TypeAlias = pd.DataFrame | pa.Table

_OTHER_FORMATS = (
    *(".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".feather"),
    *(".7z", ".tar", ".tgz", ".zip", ".xz", ".npy", ".npz", ".pkl", ".pt"),
)
STR = pd.StringDtype("pyarrow", na_value=np.nan)  # pandas' `str`
CSV_CHUNK_CELLS = 1 << 21
# A spreadsheet would run such a cell: it starts as a formula does, and is more than a plain word.
FORMULA = r"^(?:=.|[-+@].*[(|!=])"


def write_table(table: Chunk, path: str | Path) -> None:
    """Write a table atomically: Parquet if `path` ends in .parquet, else CSV or TSV."""
    with table_writer(path) as append:
        append(table)


@contextmanager
def table_writer(path: str | Path) -> Iterator[Callable[[Chunk], None]]:
    """Yield a function that appends rows. The file appears when the block ends without an error."""
    last, suffix = Path(path).suffix.lower(), format_suffix(Path(path))
    is_parquet = suffix in (".parquet", ".pq")
    if last in _OTHER_FORMATS or suffix in _OTHER_FORMATS or (is_parquet and last != suffix):
        raise InputError(
            f"Cannot write {path}. Give it the suffix .csv, .tsv, .csv.gz or .parquet."
        )
    with atomic_write(path) as partial, ExitStack() as stack:
        file = stack.enter_context(partial.open("wb"))
        if last in CODECS:
            file = stack.enter_context(pa.CompressedOutputStream(file, CODECS[last]))
        write: Callable[[pa.Table], None] | None = None

        def append(chunk: Chunk) -> None:
            nonlocal write
            if isinstance(chunk, pd.DataFrame):
                chunk = pa.Table.from_pandas(chunk, preserve_index=False)
            if write is None and is_parquet:
                from pyarrow.parquet import ParquetWriter

                coded = [f.name for f in chunk.schema if not pa.types.is_floating(f.type)]
                writer = stack.enter_context(
                    ParquetWriter(file, chunk.schema, use_dictionary=coded)
                )
                write = lambda rows: writer.write_table(rows.cast(writer.schema))  # noqa: E731
            elif write is None:
                write = _start_csv(file, chunk.column_names, "\t" if suffix == ".tsv" else ",")
            write(chunk)

        yield append


def _start_csv(file: IO[bytes], names: list[str], delimiter: str) -> Callable[[pa.Table], None]:
    """Arrow's own writer quotes either every string or none."""

    def write_lines(columns: list[pa.Array]) -> None:
        cells = [_cells(column, delimiter) for column in columns]
        cells[-1] = _join([cells[-1], pa.scalar("\n", TEXT)], "")
        file.write(used_bytes(_join(cells, delimiter)))

    def write(table: pa.Table) -> None:
        step = max(CSV_CHUNK_CELLS // len(names), 1)
        for batch in table.to_batches(step):
            if len(batch):
                write_lines(batch.columns)

    write_lines([pa.array([name]) for name in names])
    return write


def _cells(values: pa.Array, delimiter: str) -> pa.Array:
    text = values.cast(TEXT).fill_null("")
    if not (is_text(values) or isinstance(values, pa.DictionaryArray)):
        return text
    content = used_bytes(text)
    if any(mark in content for mark in b"=(|!"):
        text = pc.replace_substring_regex(text, f"(?s){FORMULA}", r"'\0")
    if any(mark in content for mark in f'"\r\n{delimiter}'.encode()):
        mark = pa.scalar('"', TEXT)
        quoted = _join([mark, pc.replace_substring(text, '"', '""'), mark], "")
        special = pc.match_substring_regex(text, f'["\r\n{delimiter}]')
        text = pc.if_else(special, quoted, text)
    return text


def _join(parts: list[pa.Array | pa.Scalar], separator: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar(separator, TEXT))


def as_frame(parts: Sequence[Mapping[str, pa.Array | np.ndarray]]) -> pd.DataFrame:
    """Column by column: Arrow's conversion of a whole table takes 0.4 ms, however small."""
    columns = {}
    for name, first in parts[0].items():
        pieces = [part[name] for part in parts]
        if isinstance(first, np.ndarray) or pa.types.is_integer(first.type):
            columns[name] = np.concatenate(pieces)
        else:
            columns[name] = STR.__from_arrow__(pa.chunked_array(pieces))
    return pd.DataFrame(columns, copy=False)
