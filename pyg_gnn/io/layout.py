"""How a text table is laid out, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pyg_gnn.io.limits import MAX_LINE_CHARACTERS, MAX_TITLE_ROWS
from pyg_gnn.io.table import SAMPLE_ROWS

DELIMITERS = "\t;|,"  # A tie goes to the one that is the least likely inside a value.
COMMENT = re.compile(r"[#%](\s|$)|%%|```|sep=.$")
NUMBER_OR_TIME = re.compile(r"[-+]?\.?\d[-+\d.,:/ eETZ]*")

Row = list[str]


@dataclass(frozen=True, kw_only=True)
class Layout:
    delimiter: str
    header: Row | None
    width: int
    title_rows: int  # rows with content above the table
    rows_above_data: int  # titles, blank rows and the header
    lines_above_data: int  # more than the rows if a cell holds a line break
    sample: list[Row]


def detect_layout(lines: list[str], count_names: Callable[[Row], int]) -> Layout:
    """`count_names` says how many cells of a row are names of the columns that are sought."""
    parsed = {delimiter: _parse(lines, delimiter) for delimiter in DELIMITERS}

    def merit(delimiter: str) -> tuple[int, int, int]:
        rows = list(parsed[delimiter][0].values())
        width, agreeing = _usual_width(rows)
        header = _named_header(rows, count_names)
        names = 0 if header is None else count_names(rows[header])
        if header is not None and len(rows[header]) > 1:
            return names + 1, agreeing, len(rows[header])
        return names, agreeing if width > 1 else 0, width

    delimiter = max(DELIMITERS, key=merit)
    if not any(merit(delimiter)[:2]):
        parsed[" "] = _parse([line.strip() + "\n" for line in lines], " ")
        delimiter = " " if _usual_width(list(parsed[" "][0].values()))[0] > 1 else ","
    filled, line_ends = parsed[delimiter]
    numbers, rows = list(filled), list(filled.values())
    if not rows:
        numbers, rows = [0], [[""]]

    start = _named_header(rows, count_names)
    has_header = start is not None
    if start is None:
        start = _first_table_row(rows)
        has_header = _looks_like_header(rows[start], rows[start + 1 :])
    body = rows[start + has_header :]
    header = rows[start] if has_header else None
    width = _width_under(header, body) if header else _usual_width(body)[0]
    rows_above = numbers[start] + has_header
    return Layout(
        delimiter=delimiter,
        header=header and (header + [""] * width)[:width],
        width=width,
        title_rows=start,
        rows_above_data=rows_above,
        lines_above_data=line_ends[rows_above],
        sample=[row for row in body[:SAMPLE_ROWS] if len(row) == width],
    )


def read_rows(lines: Iterable[str], delimiter: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_CHARACTERS))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _parse(lines: list[str], delimiter: str) -> tuple[dict[int, Row], list[int]]:
    """The rows with content by their number, and how many lines lie above each row."""
    reader = read_rows(lines, delimiter)
    filled, line_ends = {}, [0]
    for number, row in enumerate(islice(reader, MAX_TITLE_ROWS + SAMPLE_ROWS)):
        cells = [cell.strip() for cell in row]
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


def _named_header(rows: list[Row], count_names: Callable[[Row], int]) -> int | None:
    """The row that names the most columns, among those above the data."""
    if not rows:
        return None
    first = _first_table_row(rows)
    best, most = None, 0
    for position, row in enumerate(rows[:MAX_TITLE_ROWS]):
        names = count_names(row)
        # One name may be a word in a title or a value, unless it stands where a header would.
        alone = position == first and not _is_data_like(row, rows[position + 1 :])
        if names > most and (names > 1 or alone):
            best, most = position, names
        if position >= first and NUMBER_OR_TIME.fullmatch(row[0]):
            break
    return best


def _first_table_row(rows: list[Row]) -> int:
    """Skip titles. A short row that could be data is kept, to be reported as cut off."""
    width = _usual_width(rows)[0]
    for position, row in enumerate(rows[: min(MAX_TITLE_ROWS, len(rows) - 1)]):
        below = rows[position + 1 :]
        filled = sum(map(bool, row))
        sparse = filled <= 2 and all(sum(map(bool, other)) > filled for other in below[-5:])
        if len(row) >= width - 1 and filled > 1 and not sparse:
            return position
        if (len(row) == width and not sparse) or _rank(row[0]) == 2:
            return position
        if " " not in row[0] and _rank(row[0]) == _rank(below[-1][0]):
            followed_by_header = any(
                map(_looks_like_header, below[:5], [below[5:] or below[-1:]] * 5)
            )
            if not followed_by_header:
                return position
    return min(MAX_TITLE_ROWS, len(rows) - 1)


def _looks_like_header(row: Row, body: list[Row]) -> bool:
    """Whether a row without known names is wordier than the rows below it."""
    if row == ["", *map(str, range(len(row) - 1))] or (
        len(row) > 2 and row == [*map(str, range(len(row)))]
    ):
        return True  # what pandas writes for columns without names
    if any(_rank(cell) == 2 for cell in row):
        return False
    for column, cell in enumerate(row):
        ranks = [_rank(other[column]) for other in body if other[column:] and other[column]]
        if cell and ranks and min(ranks) > _rank(cell):
            return True
    return False


def _is_data_like(row: Row, body: list[Row]) -> bool:
    """Whether a row with one known name, such as the event `purchase`, is data all the same."""
    if not body:
        return any(_rank(cell) == 2 for cell in row)
    return _rank(row[0]) == 2 or (
        _rank(row[0]) == 1 == _rank(body[0][0]) and row[0][0] == body[0][0][0]
    )


def _rank(cell: str) -> int:
    """2 for a number or a time, 1 for a code with digits, 0 for words."""
    return 2 if NUMBER_OR_TIME.fullmatch(cell) else int(any(map(str.isdigit, cell[:100])))
