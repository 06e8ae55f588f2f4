"""A user's own graph, from tables or from a PyG `Data`."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_gnn.data.features.columns import SPARSE_SHARE, Columns, Matrix
from pyg_gnn.data.features.reading import TrainedColumns
from pyg_gnn.data.graph.columns import ENDS, NODE_ROLES
from pyg_gnn.data.graph.node_graph import NodeGraph, code_labels, link, numbered
from pyg_gnn.data.graph.tables import EdgeTable, NodeTable, read_edges, read_nodes
from pyg_gnn.data.splits import TEST, TRAIN, UNUSED, VALIDATION, parts_named
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import by_length_then_text, common_type, positions
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.times import DAY_MS, INVALID
from pyg_gnn.progress import working
from pyg_gnn.storage.files import Source


def from_tables(
    nodes: Source | None,
    edges: Source,
    directed: bool,
    options: ReadOptions,
    trained: TrainedColumns | None,
) -> NodeGraph:
    """Edges that name an unlisted node are left out; if no node has features, it is added."""
    options.require_known(("nodes", "edges"), [*NODE_ROLES, *ENDS])
    table = None
    if nodes is not None:
        table = read_nodes(
            nodes, options, trained=trained, edge_ids=lambda: read_edges(edges, options).ids
        )
    pairs = read_edges(edges, options, table)
    with working("Building the graph"):
        features = pa.table({}) if table is None else table.features
        ids, id_type, check = pairs.ids, pairs.id_type, pairs.check
        source, target = pairs.source, pairs.target
        if table is not None:
            ids, id_type, check = table.ids, table.id_type, table.check | check
            place = positions(pairs.ids, ids).copy()
            _refuse_other_ids(table, pairs, place < 0)
            if not features.num_columns and (added := int((place < 0).sum())):
                new, order = by_length_then_text(pairs.ids.filter(place < 0))
                ids = pa.concat_arrays([ids, new])
                place[np.flatnonzero(place < 0)[order]] = np.arange(len(table.ids), len(ids))
                id_type = common_type(id_type, pairs.id_type)
                check.count("nodes that only the edges name", added)
            place = np.append(place, np.int32(-1))  # A missing end stays missing.
            source, target = place[source], place[target]
        adjacency, counts = link(source, target, len(ids), directed)
        labels, classes, times, split = np.full(len(ids), -1), list[str](), None, None
        if table is not None and table.labels is not None:
            labels[: len(table.ids)], classes = code_labels(table.labels)
        added = len(ids) - len(table.ids if table else ids)
        if table is not None and table.days is not None:
            days = np.pad(np.asarray(table.days), (0, added), constant_values=np.nan)
            times = np.nan_to_num((days * DAY_MS).round(), nan=INVALID).astype(np.int64)
        if table is not None and table.split is not None:
            codes, names = code_labels(table.split)
            split = parts_named(pa.array(names), np.pad(codes, (0, added), constant_values=-1))
        return NodeGraph(
            **vars(Columns.of(ids, features, table.date_names if table else [])),
            adjacency=adjacency,
            labels=labels,
            classes=classes,
            times=times,
            given_split=split,
            given_by="column",
            id_type=id_type,
            label_type=None if table is None else table.label_type,
            directed=directed,
            check=check | counts,
        )


def from_data(data: Data, directed: bool) -> NodeGraph:
    """Ids are positions, and a negative or NaN `y` is no label. Masks become the given split."""
    num_nodes, edges = data.num_nodes, data.edge_index
    if edges is None or edges.dim() != 2 or len(edges) != 2 or edges.is_floating_point():
        raise InputError("The Data needs an edge_index: integers of shape [2, edges].")
    if edges.numel() and not 0 <= edges.min() <= edges.max() < num_nodes:
        raise InputError(
            f"edge_index runs from {edges.min()} to {edges.max()}, expected 0 to {num_nodes - 1}. "
            "Give x a row for each node."
        )
    source, target = edges.cpu().numpy()
    adjacency, check = link(source, target, num_nodes, directed)
    if unused := [name for name in ("edge_weight", "edge_attr") if name in data]:
        check.attention.append(f"The graph's {' and '.join(unused)} are not used.")
    labels, classes = np.full(num_nodes, -1), list[str]()
    if data.y is not None:
        y = data.y.cpu().double().numpy().ravel()
        known = ~np.isnan(y)
        if y.size != num_nodes or (y[known] % 1).any():
            raise InputError(f"y must hold one whole number for each of the {num_nodes:,} nodes.")
        if not (np.abs(y[known]) == 1).all():  # -1 and 1 alone are two classes
            known &= y >= 0
        whole = np.where(known, y, 0).astype(int)
        labels, classes = code_labels(pa.array(whole, mask=~known).cast(pa.string()))
    split = None
    if "train_mask" in data:
        split = np.full(num_nodes, UNUSED, np.int8)
        for name, part in {"train_mask": TRAIN, "val_mask": VALIDATION, "test_mask": TEST}.items():
            if name in data:  # of several splits side by side, the first
                mask = data[name].cpu().numpy().reshape(len(data[name]), -1)[:, 0]
                if len(mask) != num_nodes or split[mask != 0].any():
                    raise InputError(
                        f"{name} must have an entry a node, and overlap no other mask."
                    )
                split[mask != 0] = part
    return NodeGraph(
        ids=numbered(num_nodes),
        adjacency=adjacency,
        numbers=np.zeros((num_nodes, 0), "f4") if data.x is None else _from_tensor(data.x),
        labels=labels,
        classes=classes,
        id_type="int64",
        label_type="int64",
        given_split=split,
        directed=directed,
        check=check,
    )


def _refuse_other_ids(table: NodeTable, pairs: EdgeTable, unlisted: np.ndarray) -> None:
    """So many edges without a node mean ids in another spelling, or the wrong column."""
    none_listed, unlisted = unlisted.all(), np.append(unlisted, False)  # -1 names no node at all
    lost = unlisted[pairs.source] | unlisted[pairs.target]
    if lost.any() and (lost.mean() > 0.5 if table.features.num_columns else none_listed):
        row = int(lost.argmax())
        end = "source" if unlisted[pairs.source[row]] else "target"
        raise pairs.error(
            row,
            end,
            pairs.ids[getattr(pairs, end)[row]].as_py(),
            f"is no id in {table.name}, whose first is {table.ids[0].as_py()!r}; {lost.sum():,} of "
            f"{len(lost):,} edges name such a node. Spell the ids alike, or list those nodes.",
        )


def _from_tensor(x: Tensor) -> Matrix:
    x = x.detach().cpu().float()
    if x.layout == torch.strided:
        matrix = values = x.reshape(len(x), -1).numpy()
        if np.count_nonzero(values) < SPARSE_SHARE * values.size:
            matrix = sp.csr_array(values)
    else:
        x = x.to_sparse_coo().coalesce()
        values = x.values().numpy()
        matrix = sp.csr_array((values, tuple(x.indices().numpy())), tuple(x.shape))
    if np.isinf(values).any():
        entries = sp.coo_array(matrix)
        row, column = (axis[np.isinf(entries.data).argmax()] for axis in entries.coords)
        raise InputError(
            f"x[{row}, {column}] is infinite. Make it finite, or NaN if it is missing."
        )
    return matrix
