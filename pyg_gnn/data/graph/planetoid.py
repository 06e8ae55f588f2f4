"""The Planetoid files (Yang, Cohen and Salakhutdinov 2016), which carry the public split."""

import pickle
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from pyg_gnn.data.graph.node_graph import NodeGraph, link, numbered
from pyg_gnn.data.splits import TEST, TRAIN, UNUSED, VALIDATION
from pyg_gnn.errors import InputError

PARTS = ("x", "y", "tx", "ty", "allx", "ally", "graph", "test.index")
VALIDATION_SIZE = 500


def read_planetoid(files: dict[str, Path], directed: bool) -> NodeGraph:
    """`files` has a path for each of `PARTS`. Ids and class names are positions."""
    parts = {part: _unpickle(files[part]) for part in PARTS if part not in ("x", "test.index")}
    try:
        test = np.array(files["test.index"].read_text().split(), np.int64)
        return _assemble(parts, test, directed)
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise InputError(
            f"The files {files['x'].with_suffix('.*').name} do not fit together ({error}). "
            "Download them again."
        ) from error


def _assemble(parts: dict[str, Any], test: np.ndarray, directed: bool) -> NodeGraph:
    neighbors = parts["graph"]
    num_nodes, num_train = len(neighbors), len(parts["y"])
    # The test rows come in the order of their index. CiteSeer's skips nodes that have no row.
    node = np.concatenate([np.arange(len(parts["ally"])), test])
    rows = sp.vstack([parts["allx"].matrix(), parts["tx"].matrix()]).tocoo()
    numbers = sp.csr_array((rows.data, (node[rows.row], rows.col)), (num_nodes, rows.shape[1]))
    one_hot = np.concatenate([parts["ally"], parts["ty"]])
    labels = np.full(num_nodes, -1)
    labels[node] = np.where(one_hot.any(1), one_hot.argmax(1), -1)
    split = np.full(num_nodes, UNUSED, np.int8)
    split[:num_train] = TRAIN
    split[num_train : num_train + VALIDATION_SIZE] = VALIDATION
    split[test] = TEST
    source = np.repeat(list(neighbors), [len(others) for others in neighbors.values()])
    target = np.array([other for others in neighbors.values() for other in others])
    adjacency, check = link(source, target, num_nodes, directed)
    return NodeGraph(
        ids=numbered(num_nodes),
        adjacency=adjacency,
        numbers=numbers,
        labels=labels,
        classes=numbered(one_hot.shape[1]).to_pylist(),
        id_type="int64",
        label_type="int64",
        given_split=split,
        directed=directed,
        check=check,
    )


class _PickledMatrix:
    """Takes the fields of a SciPy matrix, whose compiled code would trust them unchecked."""

    def matrix(self) -> sp.csr_array:
        fields = vars(self)
        parts = fields.get("data"), fields.get("indices"), fields.get("indptr")
        matrix = sp.csr_array(parts, fields.get("_shape"), np.float32)
        matrix.check_format(full_check=True)
        return matrix


def _numeric_dtype(name: str, *_: object) -> np.dtype:
    if np.dtype(name).kind not in "biuf":
        raise pickle.UnpicklingError(f"it holds an array of {name!r}, not of numbers")
    return np.dtype(name, copy=True)


class _AllowList(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "numpy.dtype": _numeric_dtype,
            "numpy.ndarray": None,  # only ever an argument of `_reconstruct`
            "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0, np.int8),
            "scipy.sparse.csr.csr_matrix": _PickledMatrix,
            "collections.defaultdict": defaultdict,
            "__builtin__.list": list,
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not allowed")
        return allowed[f"{module}.{name}"]


def _unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return _AllowList(file, encoding="latin1").load()
        except Exception as error:  # A damaged pickle can raise nearly anything.
            raise InputError(
                f"{path.name} is not a Planetoid file: {error}. Download it again."
            ) from error
