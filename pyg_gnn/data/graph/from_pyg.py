"""A user's own graph, from a PyG `Data`."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_gnn.data.features.columns import SPARSE_SHARE, Columns, Matrix, dense
from pyg_gnn.data.graph.edge_rows import EdgeRows
from pyg_gnn.data.graph.node_graph import NodeGraph, code_labels, link, numbered
from pyg_gnn.data.splits import TEST, TRAIN, UNUSED, VALIDATION
from pyg_gnn.errors import InputError


def from_data(data: Data, directed: bool, edge_data: bool) -> NodeGraph:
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
    if not edge_data and (unused := [n for n in ("edge_weight", "edge_attr") if n in data]):
        check.attention.append(f"The graph's {' and '.join(unused)} are not used by this model.")
    labels, classes = np.full(num_nodes, -1), list[str]()
    if data.y is not None:
        labels, classes = code_labels(_labels(data.y.detach().cpu().double().numpy(), num_nodes))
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
        edges=EdgeRows.between(source, target, _edge_columns(data)) if edge_data else None,
        numbers=np.zeros((num_nodes, 0), "f4") if data.x is None else _from_tensor(data.x),
        labels=labels,
        classes=classes,
        id_type="int64",
        label_type="int64",
        given_split=split,
        directed=directed,
        check=check,
    )


def _labels(y: np.ndarray, num_nodes: int) -> pa.Array:
    """As a table would write them: a class, an amount, or several labels as [0|3]."""
    if (
        y.ndim == 2
        and len(y) == num_nodes
        and y.shape[1] > 1
        and np.isin(y[~np.isnan(y)], (0, 1)).all()
    ):
        if (y.sum(1) == 1).all():  # one-hot classes
            return pa.array(y.argmax(1)).cast(pa.string())
        lists = (f"[{'|'.join(map(str, row.nonzero()[0]))}]" for row in y)
        return pa.array(list(lists), mask=np.isnan(y).any(1))
    if y.size != num_nodes or np.isinf(y).any():
        raise InputError(
            f"y must hold a finite number, or a row of 0 and 1, for each of {num_nodes:,} nodes."
        )
    y = y.ravel()
    known = ~np.isnan(y)
    if (y[known] % 1).any():
        return pa.array(y, mask=~known).cast(pa.string())
    if not (np.abs(y[known]) == 1).all():  # -1 and 1 alone are two classes
        known &= y >= 0
    return pa.array(np.where(known, y, 0).astype(int), mask=~known).cast(pa.string())


def _edge_columns(data: Data) -> Columns | None:
    count, names, blocks = data.edge_index.shape[1], [], []
    for name in (name for name in ("edge_weight", "edge_attr") if name in data and count):
        if len(data[name]) != count:
            raise InputError(f"{name} has {len(data[name]):,} rows, expected one for each edge.")
        blocks.append(block := dense(_from_tensor(data[name], name)))
        names += [name] if block.shape[1] == 1 else [f"{name}[{k}]" for k in range(block.shape[1])]
    return (
        Columns(ids=pa.nulls(count), numbers=np.hstack(blocks), number_names=names)
        if blocks
        else None
    )


def _from_tensor(x: Tensor, name: str = "x") -> Matrix:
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
            f"{name}[{row}, {column}] is infinite. Make it finite, or NaN if it is missing."
        )
    return matrix
