"""The sorted forms of a graph's edges, which all layers share for as long as the edges last."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from pyg_gnn.ops import CSR
from pyg_gnn.ops.checks import is_capturing

Shape = tuple[int, int]  # targets, sources
_INDEX_TYPES = torch.int32, torch.int64


class _Entry(NamedTuple):
    indices: list[Tensor]  # copies
    derived: dict[Hashable, Any]
    owner: weakref.ref


_entries: dict[int, _Entry] = {}  # by the `id` of the caller's tensor


class Edges:
    """An `edge_index`, or a sparse `adj_t` whose values are the weights."""

    def __init__(self, given: Tensor, indices: list[Tensor], weight: Tensor | None) -> None:
        self.given, self.weight = given, weight
        self.is_sparse, self._entry = given.layout != torch.strided, _entry_for(given, indices)

    @classmethod
    def of(cls, given: Any, weight: Tensor | None) -> "Edges | None":
        """None for whatever PyG should handle, or refuse."""
        if type(given) is EdgeIndex or (type(given) is Tensor and given.layout == torch.strided):
            index = given.as_tensor() if isinstance(given, EdgeIndex) else given
            if index.dim() != 2 or len(index) != 2 or index.dtype not in _INDEX_TYPES:
                return None
            indices = [index]
        elif type(given) is not Tensor or weight is not None or given.dim() != 2:
            return None
        elif given.layout == torch.sparse_csr:
            indices, weight = [given.crow_indices(), given.col_indices()], given.values()
        elif given.layout == torch.sparse_coo and given.is_coalesced():
            indices, weight = [given.indices()], given.values()
        else:
            return None
        count = indices[-1].shape[-1]
        if weight is not None and (weight.shape != (count,) or weight.dtype != torch.float32):
            return None
        return cls(given, indices, weight)

    def derived(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """`make()`, once for these edges. It must not depend on the weights."""
        key, known = (key, torch.is_inference_mode_enabled()), self._entry.derived
        if key not in known:
            known[key] = make()
        return known[key]

    @property
    def index(self) -> Tensor:
        """[2, edges] sources and targets."""
        return self.derived("index", self._as_index)

    def numbered(self, shape: Shape, index: Tensor | None = None, name: str = "") -> CSR:
        """The sorted matrix, whose values are the edges' numbers in their original order.

        An `index` stands in for the edges, as one with self loops does, and is kept by its `name`.
        """

        def sort() -> CSR:
            source, target = self.index if index is None else index
            order = torch.arange(len(source), device=source.device)
            return CSR.from_pairs(target, source, order, shape)

        return self.derived(("numbered", name, shape), sort)

    def _as_index(self) -> Tensor:
        indices = self._entry.indices
        if self.given.layout == torch.sparse_csr:
            rowptr, col = (part.long() for part in indices)
            return torch.stack([col, torch.repeat_interleave(rowptr.diff(), output_size=len(col))])
        return indices[0].flip(0) if self.is_sparse else indices[0].long()


def weighted(numbered: CSR, weight: Tensor) -> CSR:
    """A matrix from `Edges.numbered`, with the `weight` of each edge."""
    return numbered.with_weight(weight.index_select(0, numbered.values))


def _entry_for(given: Tensor, indices: list[Tensor]) -> _Entry:
    """The values are compared, as a change through NumPy or `.data` leaves no other trace."""
    key = id(given)
    if is_capturing(given):  # A replay must sort whatever edges it then finds.
        return _Entry(indices, {}, weakref.ref(given))
    entry = _entries.get(key)
    if entry is None or not all(map(_are_equal, entry.indices, indices)):
        owner = weakref.ref(given, lambda _, entries=_entries: entries.pop(key, None))  # type: ignore[misc]
        with torch.inference_mode(False):  # Training may go on to use these copies.
            entry = _entries[key] = _Entry([part.clone() for part in indices], {}, owner)
    return entry


def _are_equal(first: Tensor, second: Tensor) -> bool:
    if first.is_cpu and second.is_cpu:  # NumPy is several times as fast.
        return first.shape == second.shape and bool((first.numpy() == second.numpy()).all())
    return first.device == second.device and torch.equal(first, second)
