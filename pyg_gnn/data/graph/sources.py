"""Where a graph comes from: a named set, citation files, a user's tables or a PyG `Data`."""

import re
import tempfile
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from torch_geometric.data import Data, Dataset

from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data.features.reading import TrainedColumns
from pyg_gnn.data.graph import linqs, planetoid
from pyg_gnn.data.graph.assembling import GraphReading, from_tables
from pyg_gnn.data.graph.citation_sets import NAMES, is_named, named_files
from pyg_gnn.data.graph.from_pyg import from_data
from pyg_gnn.data.graph.node_graph import NodeGraph
from pyg_gnn.errors import InputError
from pyg_gnn.progress import working
from pyg_gnn.storage.archives import ARCHIVE_SUFFIXES, unpack
from pyg_gnn.storage.cache import cached, find_cached
from pyg_gnn.storage.files import Source, files_of, is_on_disk

GraphSource: TypeAlias = str | Path | Data | Dataset

_CACHE_VERSION = 9  # raise it whenever the same files would give another graph
# A file of a graph: its format, the name that it shares with the others, and its part.
_PATTERNS = {
    "content": r"(?P<name>[^.].*)\.(?P<part>content|cites)",
    "pubmed": r"(?P<name>[^.].*)\.(?P<part>NODE\.paper|DIRECTED\.cites)\.tab",
    "planetoid": rf"ind\.(?P<name>.+?)\.(?P<part>{'|'.join(planetoid.PARTS)})",
    "tables": r"(?i)(?P<name>)(?P<part>nodes|edges)\.(csv|tsv|txt|parquet|jsonl|xlsx|mtx)(\.\w+)?",
}
_PARTS = {
    "content": ("content", "cites"),
    "pubmed": ("node.paper", "directed.cites"),
    "planetoid": planetoid.PARTS,
    "tables": ("edges",),
}


def load_graph(
    data: GraphSource | None = None,
    *,
    nodes: Source | None = None,
    edges: Source | None = None,
    public: bool = False,
    root: Path | None = None,
    **options: Any,
) -> NodeGraph:
    """Read a graph. One from files is cached, by their content.

    Args:
        data: "cora", "citeseer" or "pubmed"; a folder, an archive or one file of a graph; a `Data`.
        nodes, edges: Tables, in place of `data`. `nodes` may be left out.
        public: Whether a named set is read from the files that carry the public split.
        options: The fields of `GraphReading`.
        root: Where a named set is looked up and downloaded to, in place of `$PYG_GNN_DATA`.
    """
    how = GraphReading(**options)
    directed, trained = how.directed, how.trained
    if (data is None) == (edges is None) or (data is not None and nodes is not None):
        raise InputError("Give either --data, or --edges with --nodes.")
    if isinstance(data, Dataset):
        if data.transform is None and isinstance(graph := getattr(data, "graph", None), NodeGraph):
            return _oriented(graph, directed)  # its ids and raw columns, not its encoded `x`
        if len(data) != 1:
            raise InputError(f"The data set has {len(data):,} graphs, expected one. Pick one.")
        data = data[0]
    if isinstance(data, Data):
        return from_data(data, directed, how.edge_data)

    def parse(kind: str, parts: dict) -> NodeGraph:
        if kind == "tables":
            return from_tables(parts.get("nodes"), parts["edges"], how)
        if kind == "planetoid":
            return planetoid.read_planetoid(parts, directed)
        if kind == "archive":
            with tempfile.TemporaryDirectory() as folder:
                unpack(parts["archive"], _GraphFiles(), Path(folder))
                return parse(*_one_graph(list(Path(folder).iterdir()), parts["archive"]))
        reader = linqs.read_content if kind == "content" else linqs.read_pubmed
        with working("Reading the papers"):
            papers, citations = (parts[part] for part in _PARTS[kind])
            return reader(papers, citations, directed, how.read.encoding)

    kind, parts = (
        ("tables", {"nodes": nodes, "edges": edges})
        if data is None
        else _locate(data, public, root)
    )
    if kind == "tables" and not all(part is None or is_on_disk(part) for part in parts.values()):
        return parse(kind, parts)  # a copy of a DataFrame on disk would outlive its use
    key = {"version": _CACHE_VERSION, "kind": kind, **vars(replace(how, trained=None))}
    if trained is not None and kind in ("tables", "archive"):
        # What training read of these very files serves too, if it has just the model's columns.
        if entry := find_cached("nodes", parts, key):
            graph = NodeGraph.unpack(*entry)
            same_roles = not trained.headers or graph.headers == trained.headers
            if (
                same_roles
                and _has_just(graph, trained.nodes)
                and (graph.edges is None or _has_just(graph.edges, trained.edges))
            ):
                return graph
        key |= {"trained": trained}
    return NodeGraph.unpack(*cached("nodes", parts, key, lambda: parse(kind, parts).pack())[:2])


def graph_files(data: GraphSource | None, public: bool, *tables: Source | None) -> list[Path]:
    """The files that `load_graph` would read."""
    located = _locate(data, public)[1] if isinstance(data, str | Path) else {}
    return files_of(*located.values(), *tables)


def _has_just(table: Columns, trained: TrainedColumns) -> bool:
    return table.number_names == list(trained.numbers) and list(table.texts) == list(trained.texts)


def _oriented(graph: NodeGraph, directed: bool) -> NodeGraph:
    if directed and not graph.directed:
        raise InputError("The model is directed, and the data set is not. Give it directed=True.")
    return graph.undirected() if graph.directed and not directed else graph


def _locate(data: object, public: bool, root: Path | None = None) -> tuple[str, dict]:
    """The format of the graph at `data`, and its files."""
    if is_named(data):
        return _one_graph(named_files(str(data).lower(), public, root), str(data))
    if not isinstance(data, str | Path):
        raise InputError(f"data is a {type(data).__name__}. Pass tables as nodes= and edges=.")
    path = Path(data).expanduser()
    if path.is_dir():
        return _one_graph([*path.iterdir(), *path.glob("data/*.tab")], path)
    if not path.is_file():
        raise InputError(f"--data {data} does not exist, and is none of: {', '.join(NAMES)}.")
    if path.name.endswith(ARCHIVE_SUFFIXES):
        return "archive", {"archive": path}
    graph = _classify(path.name)[:2]
    return _one_graph([f for f in path.parent.iterdir() if _classify(f.name)[:2] == graph], path)


def _classify(name: str) -> tuple[str, ...]:
    for kind, pattern in _PATTERNS.items():
        if match := re.fullmatch(pattern, name):
            return kind, match["name"], match["part"].lower()
    return ()


class _GraphFiles(Container[str]):
    def __contains__(self, name: object) -> bool:
        return bool(_classify(str(name)))


def _one_graph(files: list[Path], place: str | Path) -> tuple[str, dict[str, Path]]:
    graphs: dict[tuple[str, str], dict[str, Path]] = {}
    for file in sorted(files):
        if found := _classify(file.name):
            kind, name, part = found
            if (other := graphs.setdefault((kind, name), {}).setdefault(part, file)) != file:
                raise InputError(f"{place} has both {other.name} and {file.name}. Use --{part}.")
    if not graphs:
        raise InputError(
            f"Found no graph at {place}: expected nodes.csv and edges.csv, NAME.content and "
            "NAME.cites, PubMed's .tab files or ind.NAME.*. "
            "Name other tables with --nodes and --edges."
        )
    if len(graphs) > 1:
        firsts = " or ".join(str(min(parts.values()).name) for parts in graphs.values())
        raise InputError(f"{place} holds {len(graphs)} graphs. Give the path of a file: {firsts}.")
    (((kind, _), parts),) = graphs.items()
    if missing := [part for part in _PARTS[kind] if part not in parts]:
        raise InputError(
            f"{place} has {min(parts.values()).name} but no {missing[0]} file. Put it beside it."
        )
    return kind, parts
