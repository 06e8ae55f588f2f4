"""The citation graphs of the LINQS group: `.content` with `.cites`, and PubMed's `.tab` files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from pyg_gnn.data.graph.edge_rows import EdgeRows
from pyg_gnn.data.graph.node_graph import NodeGraph, code_labels, link
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import positions
from pyg_gnn.io.text_table import encoding_error


def read_content(content: Path, cites: Path, directed: bool, encoding: str) -> NodeGraph:
    """A row of `content` is an id, its numbers and its class; a row of `cites` is two ids."""
    papers, width = _Papers(content), None
    for number, line in _lines(content, encoding):
        mark = "\t" if "\t" in line else None  # with tabs, ids and classes may hold spaces
        try:
            paper, rest = line.split(mark, 1)
            middle, label = rest.rsplit(mark, 1)
            values = np.loadtxt([middle.strip() or "?"], np.float32, comments=None, ndmin=1)
        except ValueError as error:
            raise _bad_row(content, number, line, f"an id, numbers and a class ({error})") from None
        width = width or len(values)
        if len(values) != width:
            raise _bad_row(content, number, line, f"{width} numbers like the first, then a class")
        present = values.nonzero()[0]
        papers.add(number, paper.strip(), label.strip(), present, values[present])
    pairs = []
    for number, line in _lines(cites, encoding):
        fields = [part.strip() for part in line.split("\t" if "\t" in line else None)]
        if len(fields) != 2:
            raise _bad_row(cites, number, line, "two ids: the cited paper, then the citing one")
        pairs.append((fields[1], fields[0]))
    return papers.graph(width or 0, None, pairs, directed)


def read_pubmed(nodes: Path, cites: Path, directed: bool, encoding: str) -> NodeGraph:
    """Both files begin with a title and a row of declarations."""
    papers, rows = _Papers(nodes), _lines(nodes, encoding)
    next(rows, None)
    number, line = next(rows, (2, ""))
    words = [part.split(":")[1] for part in line.split("\t") if part.startswith("numeric:")]
    if not words:
        raise _bad_row(nodes, number, line, "declarations such as numeric:w-rat:0.0")
    column = {word: position for position, word in enumerate(words)}
    for number, line in rows:
        paper, *fields = line.split("\t")
        try:
            entries = dict(part.split("=", 1) for part in fields)
            label, _ = entries.pop("label"), entries.pop("summary")
            present = np.array([column[word] for word in entries], np.int64)
            values = np.array(list(entries.values()), np.float64)
        except (KeyError, ValueError) as error:
            expected = f"an id, label=, declared word=number entries and summary= ({error})"
            raise _bad_row(nodes, number, line, expected) from None
        papers.add(number, paper, label, present, values)
    pairs = []
    for number, line in list(_lines(cites, encoding))[2:]:
        fields = line.split("\t")
        if len(fields) != 4 or fields[2] != "|":
            raise _bad_row(cites, number, line, "a number, paper:ID, | and paper:ID")
        pairs.append((fields[1].removeprefix("paper:"), fields[3].removeprefix("paper:")))
    return papers.graph(len(words), words, pairs, directed)


@dataclass
class _Papers:
    file: Path
    rows: dict[str, int] = field(default_factory=dict)  # an id's row in the file
    labels: list[str] = field(default_factory=list)
    columns: list[np.ndarray] = field(default_factory=list)
    values: list[np.ndarray] = field(default_factory=list)

    def add(
        self, row: int, paper: str, label: str, columns: np.ndarray, values: np.ndarray
    ) -> None:
        if paper in self.rows:
            expected = f"a new id, not that of row {self.rows[paper]}"
            raise _bad_row(self.file, row, paper, expected)
        if (wrong := ~(np.abs(values) <= np.finfo(np.float32).max)).any():
            expected = f"a finite number for feature {columns[wrong][0] + 1}"
            raise _bad_row(self.file, row, str(values[wrong][0]), expected)
        self.rows[paper] = row
        self.labels.append(label)
        self.columns.append(columns)
        self.values.append(values.astype(np.float32))

    def graph(
        self, width: int, words: list[str] | None, pairs: list[tuple[str, str]], directed: bool
    ) -> NodeGraph:
        if not self.rows:
            raise InputError(f"{self.file.name} lists no papers. Copy or download it again.")
        ids = pa.array(list(self.rows), pa.large_string())
        citing, cited = (
            positions(pa.array([pair[end] for pair in pairs], pa.large_string()), ids)
            for end in (0, 1)
        )
        adjacency, check = link(citing, cited, len(ids), directed)
        if not check.notes["edges"]:
            raise InputError(
                f"None of the {len(pairs):,} citations joins two papers of {self.file.name}. "
                "Check that the two files belong together."
            )
        rowptr = np.cumsum([0, *map(len, self.columns)])
        entries = np.concatenate(self.values), np.concatenate(self.columns), rowptr
        labels, classes = code_labels(pa.array(self.labels, pa.large_string()))
        return NodeGraph(
            ids=ids,
            adjacency=adjacency,
            edges=EdgeRows.between(citing, cited),
            numbers=sp.csr_array(entries, (len(ids), width)).sorted_indices(),
            number_names=words,
            labels=labels,
            classes=classes,
            directed=directed,
            check=check,
        )


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """The rows that are not blank, with their numbers."""
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield from ((n, row) for n, line in enumerate(file, 1) if (row := line.strip()))
    except UnicodeError as error:
        raise encoding_error(path.name, encoding, error) from error


def _bad_row(file: Path, number: int, text: str, expected: str) -> InputError:
    shown = text if len(text) <= 50 else f"{text[:30]} ... {text[-15:]}"
    return InputError(
        f"{file.name}, row {number}: found {shown!r}, expected {expected}. Mend or remove the row."
    )
