"""Delimited text, plain or compressed. Arrow parses it a block of whole rows at a time."""

import io
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from pyg_gnn.errors import InputError
from pyg_gnn.io.layout import detect_layout, split_rows
from pyg_gnn.io.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS, MAX_TITLE_ROWS
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import Roles, name_counter
from pyg_gnn.io.table import SAMPLE_ROWS, RowNumbers, Table, mask, quote
from pyg_gnn.progress import progress
from pyg_gnn.storage.compression import open_bytes

BLOCK_CHARACTERS = MAX_LINE_CHARACTERS
HEAD_CHARACTERS = 1 << 20
TOTAL = re.compile(r"(Grand )?(Totals?|TOTALS?|total|Sum):?")
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"?'  # a cell, which may close only in the next block


class TextTable(Table):
    """Rows count from the top of the file, as a spreadsheet shows them."""

    delimiter: str

    def __init__(
        self,
        path: Path,
        kind: str,
        roles: Roles,
        options: ReadOptions,
        content: str | None = None,
    ) -> None:
        """`content`, if given, is comma-separated text that stands for that of the file."""
        self.name, self._path, self._encoding = str(path), path, options.encoding
        self._content = content
        with closing(self._blocks(HEAD_CHARACTERS, skip_lines=0)) as blocks:
            head = next(blocks, "")
            if head.count("\n") < 3:
                head += next(blocks, "") + next(blocks, "")
        if not head.strip():
            raise InputError(f"{path} is empty, expected a table. Export it again.")
        if re.match(r'\s*(\[?\s*\{\s*"|<[?!h])', head):
            raise InputError(
                f"{path} holds JSON, HTML or XML. Save it as CSV, Parquet or JSON Lines in UTF-8."
            )
        self._head = list(islice(io.StringIO(head), 10 * (MAX_TITLE_ROWS + SAMPLE_ROWS)))
        self._layout = layout = detect_layout(
            self._head,
            name_counter(roles, options),
            delimiter=options.delimiter_of(kind) if content is None else ",",
            has_header=options.header_of(kind),
        )
        if layout.width > MAX_COLUMNS:
            raise InputError(
                f"{path} has more than the limit of {MAX_COLUMNS:,} columns. "
                "Check its line ends, or leave columns out."
            )
        self.delimiter, self.has_header = layout.delimiter, layout.header is not None
        self.columns = layout.header or [str(column + 1) for column in range(layout.width)]

    def sample(self, column: int) -> list[str]:
        return [row[column] for row in self._layout.sample if row[column]]

    def _batches(self, columns: Sequence[int]) -> Iterator[tuple[list[pa.Array], RowNumbers]]:
        if self._layout.title_rows:
            self.notes["rows above the table"] = self._layout.title_rows
        first_row, unfinished, last = self._layout.rows_above_data + 1, "", None
        with progress(description=f"Reading {self._path.name}", in_bytes=True) as bar:
            for block in self._blocks(BLOCK_CHARACTERS, self._layout.lines_above_data):
                whole, unfinished = self._split_at_open_quote(self._tighten(unfinished + block))
                if whole:
                    arrays = self._parse(self._without_repeated_headers(whole), first_row)
                    rows = range(first_row, first_row + len(arrays[0]))
                    first_row = rows.stop
                    arrays, filled = self._without_blank_rows(arrays, rows, _blank(arrays))
                    last = (arrays[0], filled) if len(filled) else last
                    yield [arrays[column] for column in columns], filled
                if len(unfinished) > MAX_LINE_CHARACTERS:
                    break
                bar.update(len(block))
        if unfinished:
            raise InputError(
                f"{self.name}, row {first_row}: a quote opens in {quote(unfinished)} and does not "
                'close at the end of a cell. Close it, and write a quote inside a cell as "".'
            )
        if last:
            self._refuse_totals(*last)

    def _blocks(self, size: int, skip_lines: int) -> Generator[str, None, None]:
        """The text in pieces that end with a line. Every kind of line end becomes a newline."""
        try:
            with self._open() as file:
                for _ in range(skip_lines):
                    file.readline()
                while block := file.read(size):
                    last_line = block.rfind("\n") + 1
                    block += file.readline(MAX_LINE_CHARACTERS + 1)
                    if len(block) - last_line > MAX_LINE_CHARACTERS + 1:
                        raise self._long_line_error()
                    block = block.replace("\ufeff", "")
                    yield block if block.endswith("\n") else block + "\n"
        except UnicodeError as error:
            raise encoding_error(self.name, self._encoding, error) from error

    def _long_line_error(self) -> InputError:
        """Finds the row by reading again, which spares every sound file a count of its lines."""
        with self._open() as file:
            lines = iter(partial(file.readline, MAX_LINE_CHARACTERS + 2), "")
            short = sum(1 for _ in takewhile(lambda x: len(x) <= MAX_LINE_CHARACTERS + 1, lines))
        return InputError(
            f"{self.name}, row {short + 1}: the line is longer than the limit of "
            f"{MAX_LINE_CHARACTERS:,} characters. Check that the file is a table with a row on "
            "each line."
        )

    @contextmanager
    def _open(self) -> Iterator[IO[str]]:
        if self._content is not None:
            yield io.StringIO(self._content, newline=None)
            return
        with open_bytes(self._path) as file, io.TextIOWrapper(file, self._encoding) as text:
            yield text

    def _tighten(self, text: str) -> str:
        """Arrow sees no quote after a space, and two spaces between cells as an empty cell."""
        if self.delimiter == " " and '"' in text:
            return re.sub(rf"(?<![^ \n])(?:({_QUOTED})| +)| +(?=\n)", r"\1", text)
        if self.delimiter == " ":
            while "  " in text:
                text = text.replace("  ", " ")
            return text.replace(" \n", "\n").replace("\n ", "\n").lstrip(" ")
        if self._layout.spaced and f'{self.delimiter} "' in text:
            return re.sub(rf"(?<![^{re.escape(self.delimiter)}\n]) ?({_QUOTED})", r"\1", text)
        return text

    def _split_at_open_quote(self, text: str) -> tuple[str, str]:
        """The whole rows, and the rest. Arrow would let a stray quote swallow the rows below it."""
        if '"' not in text:
            return text, ""
        edge = re.escape(self.delimiter) + r"\n"
        quoted = rf'"[^"\n]*+(?:""[^"\n]*+)*+"|"[^"]*+(?:""[^"]*+)*+"(?= *[{edge}])'
        row = rf'[^"\n]*+(?:(?:(?<![^{edge}])(?:{quoted})|(?<=[^{edge}])")[^"\n]*+)*+\n'
        rows = re.match(rf"(?:{row})*+", text)
        end = rows.end() if rows else 0
        return text[:end], text[end:]

    def _without_repeated_headers(self, text: str) -> str:
        """Files that were joined end to end repeat their header."""
        if not self.has_header:
            return text
        header = self._head[self._layout.lines_above_data - 1]
        if header not in text:
            return text
        text, count = re.subn(f"(?m)^{re.escape(header)}", "\n", text)
        self.notes.update({"repeated headers": count, "blank rows": -count})
        return text

    def _parse(self, text: str, first_row: int) -> list[pa.Array]:
        delimiter, width = self.delimiter, self._layout.width
        with suppress(pa.ArrowInvalid):
            if "```" not in text[-100:]:
                return _parse_with_arrow(text.encode(), delimiter, width)
        text = re.sub(rf"(?m)^(?:[ \t\xa0\x1a{re.escape(delimiter)}]+|```.*)$", "", text)
        try:
            return _parse_with_arrow(text.encode(), delimiter, width)
        except pa.ArrowInvalid as error:
            raise self._width_error(text, first_row, error) from None

    def _width_error(self, text: str, first_row: int, cause: Exception) -> InputError:
        delimiter, width = self.delimiter, self._layout.width
        with split_rows(io.StringIO(text), delimiter) as rows:
            odd = (pair for pair in enumerate(rows, first_row) if len(pair[1]) not in (0, width))
            number, row = next(odd, (first_row, []))
        where = f"{self.name}, row {number}"
        found = f"{quote(delimiter.join(row))} has {len(row)} cells, expected {width}."
        if not row:
            return InputError(f"{where} or below: {quote(cause, 200)}. Check quotes.")
        if len(row) > width:
            return InputError(f"{where}: {found} Quote each cell that holds {delimiter!r}.")
        return InputError(
            f"{where}, column {quote(self.columns[len(row)])}: {found} "
            "The row is cut off: complete it or remove it."
        )

    def _refuse_totals(self, first_column: pa.Array, rows: RowNumbers) -> None:
        value = first_column[-1].as_py() or ""
        if TOTAL.fullmatch(value) and pc.index(first_column, value).as_py() == len(rows) - 1:
            problem = "looks like a row of totals. Remove it, or move it up if it is data."
            raise self.error(int(rows[-1]), self.columns[0], value, problem)


def encoding_error(name: str, encoding: str, error: UnicodeError) -> InputError:
    cause = str(error)
    if isinstance(error, UnicodeDecodeError):  # its position is within some block
        cause = f"it has {error.object[max(error.start - 20, 0) : error.end + 20]!r}"
    return InputError(
        f"{name} is not {encoding} text ({cause}). Name its encoding, such as "
        "--encoding cp1252 (Excel's CSV) or --encoding utf-16 (Excel's Unicode text). "
        "All the files of one command need the same."
    )


def _parse_with_arrow(data: bytes, delimiter: str, width: int) -> list[pa.Array]:
    """Every column as text, and a row for every line, so that row numbers stay true."""
    names = [str(column) for column in range(width)]
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]


def _blank(arrays: list[pa.Array]) -> np.ndarray:
    blank = np.ones(len(arrays[0]), bool)
    for array in arrays:
        blank &= mask(pc.utf8_is_space(array).fill_null(True))
        if not blank.any():
            break
    return blank
