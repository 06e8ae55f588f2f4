"""A graph as it was read: ids, raw feature columns, labels and edges. N is the number of nodes."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
import torch
import xxhash
from numpy.typing import NDArray

from pyg_gnn.data.drift import SAMPLE, Measures, measures_of
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.features.columns import Columns, TokenSets
from pyg_gnn.data.graph.edge_rows import EdgeRows
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import Headers
from pyg_gnn.io.ids import as_given, positions
from pyg_gnn.io.table import thinned
from pyg_gnn.ops import CSR
from pyg_gnn.storage.tensors import Meta, Tensors, pack_text, unpack_text

MAX_NODES = 2**31 - 1
_DESCRIPTION = (
    "classes",
    "kinds",
    "id_type",
    "label_type",
    "directed",
    "given_by",
    "edge_ends",
    "headers",
)
_CITATION_SIZES = (500, 1000)  # validation and test nodes, as is customary
_DEGREES = np.unique(np.append(0, np.sqrt(2) ** np.arange(63)).round().astype(np.int64))


@dataclass(frozen=True, kw_only=True)
class NodeGraph(Columns):
    """Nothing here is fitted, so one cached copy serves every split and every model."""

    adjacency: CSR  # [N, N] row i lists, in order and once each, the other nodes that send to i
    edges: EdgeRows | None = None  # None if they were not asked for
    kinds: list[str] = field(default_factory=list)  # of node, if several; an id is then KIND:ID
    edge_ends: list[str] = field(default_factory=list)  # as in `ReadOptions`
    headers: Headers = field(default_factory=dict)  # of the tables that it was read from
    labels: NDArray[np.int64]  # [N] position in `classes`, -1 without a label
    classes: list[str]
    id_type: str | None = None  # these two are for `as_given`
    label_type: str | None = None
    given_split: NDArray[np.int8] | None = None  # [N] UNUSED, TRAIN, VALIDATION or TEST
    given_by: Literal["column", "public"] = "public"
    times: NDArray[np.int64] | None = None  # [N] epoch milliseconds, to split by
    directed: bool  # if not, `adjacency` has each edge both ways
    check: DataCheck

    @property
    def num_nodes(self) -> int:
        return len(self.ids)

    @cached_property
    def stand_ins(self) -> dict[str, TokenSets]:
        """A node without features is described by its neighbours' ids, and by its degree."""
        rowptr = self.adjacency.rowptr.numpy()
        level = np.searchsorted(_DEGREES, np.diff(rowptr), "right") - 1
        names = pa.array([f"about {degree}" for degree in _DEGREES])
        return {
            "neighbour": TokenSets(rowptr, self.adjacency.col.numpy(), self.ids),
            "degree": TokenSets(np.arange(len(rowptr)), level, names),
        }

    @cached_property
    def has_direction(self) -> bool:
        """Whether the edges' rows point one way for a reason."""
        if (
            (edges := self.edges) is None
            or not len(edges.source)
            or edges.follow_an_order(self.ids)
        ):
            return False
        # Where every edge is listed both ways, each node begins as many rows as it ends.
        starts, stops = (
            np.bincount(end, minlength=self.num_nodes) for end in (edges.source, edges.target)
        )
        return bool((starts != stops).any())

    def id_columns(self, nodes: Any = slice(None)) -> dict[str, pa.Array]:
        """`id` of some nodes as the user wrote it, after `kind` if there are several."""
        ids = self.ids[nodes] if isinstance(nodes, slice) else self.ids.take(nodes)
        if not self.kinds:
            return {"id": as_given(ids, self.id_type)}
        kind, own = (pc.list_element(pc.split_pattern(ids, ":", max_splits=1), i) for i in (0, 1))
        return {"kind": kind, "id": as_given(own, self.id_type)}

    def are_of(self, kinds: Collection[str]) -> np.ndarray:
        """[N] which nodes are of one of those `kinds`."""
        return np.any([np.asarray(pc.starts_with(self.ids, f"{kind}:")) for kind in kinds], axis=0)

    def examples(self, *, citation: bool = False) -> Examples:
        """Validation and test usually get a fifth each, and fixed numbers in a `citation` set."""
        fifth = int(np.count_nonzero(self.labels >= 0)) // 5
        return Examples(
            data=self,
            noun="nodes",
            ids=self.ids,
            labels=self.labels,
            classes=self.classes,
            check=self.check,
            fingerprints=self.fingerprints,
            times=self.times,
            given=self.given_split,
            given_by=self.given_by,
            measures=self.measures,
            held_out=_CITATION_SIZES if citation else (fifth, fifth),
        )

    def measures(self) -> Measures:
        rows = thinned(np.arange(self.num_nodes), SAMPLE)
        found = {
            "degree": np.diff(self.adjacency.rowptr.numpy())[rows],
            **measures_of(self.take(rows)),
        }
        if self.edges and self.edges.has_columns:
            sample = self.edges.take(thinned(np.arange(len(self.edges.source)), SAMPLE))
            found |= {f"edges: {name}": values for name, values in measures_of(sample).items()}
        return found

    def subgraph(self, keep: NDArray[np.bool_]) -> Self:
        """The nodes in `keep` and the edges among them."""
        if keep.all():
            return self
        return replace(
            self.take(keep),
            edges=self.edges and self.edges.among(keep),
            adjacency=_as_adjacency(self._links()[keep][:, keep]),
            labels=self.labels[keep],
            given_split=None if self.given_split is None else self.given_split[keep],
            times=None if self.times is None else self.times[keep],
        )

    def undirected(self) -> Self:
        links = self._links()
        return replace(self, adjacency=_as_adjacency(links + links.T), directed=False)

    def fingerprints(self) -> dict[str, str]:
        """Hashes of the "nodes" and of the "edges", whatever form they came in."""
        tensors, meta = self.pack()
        names = [meta[key] for key in ("number_names", "classes", "texts")]
        digests = {"nodes": xxhash.xxh3_128(repr(names).encode()), "edges": xxhash.xxh3_128()}
        for name, tensor in tensors.items():
            part = "edges" if name.startswith("edges.") else "nodes"
            digests[part].update(tensor.contiguous().numpy().data)
        return {name: digest.hexdigest() for name, digest in digests.items()}

    def pack(self) -> tuple[Tensors, Meta]:
        tensors, meta = super().pack()
        arrays = {"labels": self.labels, "given_split": self.given_split, "times": self.times}
        tensors |= {name: torch.from_numpy(a) for name, a in arrays.items() if a is not None}
        of_edges, meta["edges"] = self.edges.pack() if self.edges else ({}, None)
        of_edges |= {"rowptr": self.adjacency.rowptr, "col": self.adjacency.col}
        tensors |= pack_text("ids", self.ids) | {f"edges.{n}": t for n, t in of_edges.items()}
        meta |= {name: getattr(self, name) for name in _DESCRIPTION}
        return tensors, meta | {"check": vars(self.check)}

    @classmethod
    def unpack(cls, tensors: Tensors, meta: Meta) -> Self:
        arrays, ids = {name: t.numpy() for name, t in tensors.items()}, unpack_text("ids", tensors)
        of_edges = {
            name.removeprefix("edges."): t
            for name, t in tensors.items()
            if name.startswith("edges.")
        }
        return cls(
            ids=ids,
            **cls.unpacked(tensors, meta),
            adjacency=CSR(of_edges["rowptr"], of_edges["col"], None, len(ids)),
            edges=meta["edges"] and EdgeRows.unpack(of_edges, meta["edges"]),
            labels=arrays["labels"],
            given_split=arrays.get("given_split"),
            times=arrays.get("times"),
            check=DataCheck(**meta["check"]),
            **{name: meta[name] for name in _DESCRIPTION},
        )

    def _links(self) -> sp.csr_array:
        rowptr, col = self.adjacency.rowptr.numpy(), self.adjacency.col.numpy()
        return sp.csr_array((np.ones(len(col), bool), col, rowptr), self.adjacency.shape)


def link(
    source: np.ndarray, target: np.ndarray, num_nodes: int, directed: bool
) -> tuple[CSR, DataCheck]:
    """The adjacency of some edges, where -1 is a node that is not listed, and what was left out."""
    if not 0 < num_nodes <= MAX_NODES:
        raise InputError(f"The graph has {num_nodes:,} nodes, expected 1 to {MAX_NODES:,}.")
    listed = (source >= 0) & (target >= 0)
    keep = listed & (source != target)
    ends = [end[keep].astype(np.int32, copy=False) for end in (target, source)]
    links = sp.csr_array((np.ones(len(ends[0]), bool), tuple(ends)), (num_nodes, num_nodes))
    if not directed:
        links = links + links.T
    num_listed, num_kept = int(listed.sum()), int(keep.sum())
    num_edges = links.nnz if directed else links.nnz // 2
    check = DataCheck({"nodes": num_nodes, "edge rows": len(source), "edges": num_edges})
    check.count(
        "edge rows left out for naming an unlisted node",
        len(source) - num_listed,
        of=len(source),
        meaning="Check that both tables spell the ids alike, and that the nodes are complete.",
    )
    check.count("edge rows left out as self loops", num_listed - num_kept)
    check.count("edge rows merged as repeats", num_kept - num_edges)
    return _as_adjacency(links), check


def numbered(count: int) -> pa.LargeStringArray:
    """Ids for nodes that came without any: "0", "1", ..."""
    return pa.array(np.arange(count)).cast(pa.large_string())


def code_labels(labels: pa.Array) -> tuple[NDArray[np.int64], list[str]]:
    """Each label's position among the class names; null is -1. Whole numbers sort by value."""
    names = pc.unique(labels).drop_null().to_pylist()
    names.sort(key=lambda name: (len(name) if name.isdigit() else np.inf, name))
    return positions(labels, pa.array(names, pa.large_string())).astype(np.int64), names


def _as_adjacency(links: sp.csr_array) -> CSR:
    links.sort_indices()
    rowptr, col = (torch.from_numpy(a.astype(np.int64)) for a in (links.indptr, links.indices))
    return CSR(rowptr, col, None, links.shape[1], check=False)
