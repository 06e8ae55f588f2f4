"""How a text table is laid out, judged from its first lines."""

import csv
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

from pyg_gnn.io.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS, MAX_TITLE_ROWS
from pyg_gnn.io.table import SAMPLE_ROWS

DELIMITERS = "\t;|,"  # A tie goes to the one that is the least likely inside a value.
COMMENT = re.compile(r"[#%](\s|$)|%%|```|sep=.$")
NUMBER_OR_TIME = re.compile(r"[-+]?\.?\d[-+\d.,:/ eETZ]*")
WORD, CODE, NUMBER = range(3)  # what a cell looks like: `user`, `u17`, `17` or a time

Row = list[str]
_CELL_LIMIT_LOCK = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Layout:
    delimiter: str
    spaced: bool  # a space follows each delimiter
    header: Row | None
    width: int
    title_rows: int  # rows with content above the table
    rows_above_data: int  # titles, blank rows and the header
    lines_above_data: int  # more than the rows if a cell holds a line break
    sample: list[Row]


def detect_layout(
    lines: list[str],
    count_names: Callable[[Row], int],
    *,
    delimiter: str | None,
    has_header: bool | None,
) -> Layout:
    """`count_names` says how many cells of a row are names of the columns that are sought.

    `delimiter` and `has_header` are guessed if they are None.
    """
    delimiter = delimiter or _guess_delimiter(lines, count_names)
    filled, line_ends = _parse(lines, delimiter)
    numbers, rows = list(filled), list(filled.values())
    if not rows:
        numbers, rows = [0], [[""]]

    start, guess = _find_start(rows, count_names)
    has_header = guess if has_header is None else has_header
    body = rows[start + has_header :]
    header = rows[start] if has_header else None
    width = _width_under(header, body) if header else _usual_width(body)[0]
    rows_above = numbers[start] + has_header
    titles = lines[: line_ends[numbers[start]]]
    return Layout(
        delimiter=delimiter,
        spaced=lines[len(titles)].count(f"{delimiter} ") >= max(width - 1, 1),
        header=header and (header + [""] * width)[:width],
        width=width,
        title_rows=sum(bool(line.strip(delimiter + " \n")) for line in titles),
        rows_above_data=rows_above,
        lines_above_data=line_ends[rows_above],
        sample=[row for row in body[:SAMPLE_ROWS] if len(row) == width],
    )


@contextmanager
def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[Any]:
    """A `csv.reader` that takes long cells. Their limit is global, so it is put back afterwards."""
    with _CELL_LIMIT_LOCK:
        before = csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_CHARACTERS))
        try:
            yield csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        finally:
            csv.field_size_limit(before)


def _guess_delimiter(lines: list[str], count_names: Callable[[Row], int]) -> str:
    def merit(delimiter: str) -> tuple[int, int, int]:
        rows = list(_parse(lines, delimiter)[0].values())
        width, agreeing = _usual_width(rows)
        names = max(map(count_names, rows[: MAX_TITLE_ROWS + 1]), default=0)
        return names, agreeing if width > 1 else 0, width

    merits = {delimiter: merit(delimiter) for delimiter in DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    if any(merits[best][:2]):
        return best
    return " " if _usual_width(list(_parse(lines, " ")[0].values()))[0] > 1 else ","


def _parse(lines: list[str], delimiter: str) -> tuple[dict[int, Row], list[int]]:
    """The rows with content by their number, and how many lines lie above each row."""
    trimmed = (f"{line.strip()}\n" for line in lines) if delimiter == " " else lines
    filled, line_ends = {}, [0]
    with split_rows(trimmed, delimiter) as reader:
        for number, row in enumerate(islice(reader, MAX_TITLE_ROWS + SAMPLE_ROWS)):
            cells = [cell.strip() for cell in row[: MAX_COLUMNS + 1]]
            if any(cells) and not COMMENT.match(lines[line_ends[-1]].strip()):
                filled[number] = cells
            line_ends.append(reader.line_num)
    return filled, line_ends


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The most common number of cells, and how many rows have it."""
    counts = Counter(map(len, rows))
    return max(counts.items(), key=lambda pair: (pair[1], pair[0]), default=(1, 0))


def _width_under(header: Row, body: list[Row]) -> int:
    """That of the header, unless only it or only the rows end in a delimiter."""
    width = _usual_width(body)[0] if body else len(header)
    spare = header[width:] + [cell for row in body for cell in row[len(header) :]]
    return len(header) if any(spare) else width


def _find_start(rows: list[Row], count_names: Callable[[Row], int]) -> tuple[int, bool]:
    """The position of the table's first row, and whether that row is a header."""
    width = _usual_width(rows)[0]
    top = rows[: MAX_TITLE_ROWS + 1]
    # Two known names make a header, wherever it stands above the first row that is surely data.
    above_data = takewhile(lambda row: len(row) != width or _rank(row[0]) < NUMBER, top)
    names = [count_names(row) for row in above_data]
    if max(names, default=0) >= min(width, 2):
        start = names.index(max(names))
    else:
        start = next(
            (k for k in range(len(top)) if not _is_title(rows[k], rows[k + 1 :], width)), 0
        )
    if _is_header(rows[start], rows[start + 1 :], count_names):
        return start, True
    # Without a header, a short row that begins as the data does is data that was cut off.
    begins_alike = (k for k in range(start) if _begins_like(rows[k], rows[-1]))
    return next(begins_alike, start), False


def _is_title(row: Row, below: list[Row], width: int) -> bool:
    """Whether a row has too few cells for the table. Spreadsheets pad titles with empty ones."""
    filled = sum(map(bool, row))
    if not below or (len(row) == width and _rank(row[0]) == NUMBER):
        return False
    if len(row) != width:
        return filled < width - 1 or filled == 1
    return filled <= 2 and not row[-1] and all(sum(map(bool, r)) > filled for r in below[:3])


def _begins_like(row: Row, data: Row) -> bool:
    return bool(row[0]) and _rank(row[0]) == _rank(data[0]) and (" " in row[0]) == (" " in data[0])


def _is_header(row: Row, body: list[Row], count_names: Callable[[Row], int]) -> bool:
    counting = [*map(str, range(len(row)))]
    if row == ["", *counting[:-1]] or (row == counting and len(row) > 3):
        return True  # what pandas writes for columns without names
    has_numbers = any(_rank(cell) == NUMBER for cell in row)
    wordier = any(
        cell and _rank(cell) < min(_ranks_in(body, column), default=WORD)
        for column, cell in enumerate(row)
    )
    names = count_names(row)
    if names > 1 or (wordier and not has_numbers):
        return True
    if not names or (has_numbers and row[0] and not count_names(row[:1])):
        return False
    # One known name may be a value, such as the node `to`. Then it tends to come again.
    values = {cell for other in body if other != row for cell in other}
    return wordier or not all(cell in values for cell in row if count_names([cell]))


def _ranks_in(body: list[Row], column: int) -> Iterable[int]:
    return (_rank(row[column]) for row in body[:SAMPLE_ROWS] if len(row) > column and row[column])


def _rank(cell: str) -> int:
    if NUMBER_OR_TIME.fullmatch(cell):
        return NUMBER
    return CODE if any(map(str.isdigit, cell[:100])) else WORD
