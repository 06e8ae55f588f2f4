"""Batches of small graphs by index arithmetic on flat arrays, with no Python object per graph."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self
from weakref import WeakValueDictionary

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch, Data, InMemoryDataset

from pyg_gnn.loaders.base import DEVIATIONS, PADDING, Loader, has_room
from pyg_gnn.loaders.collate import Selection, collate, fixed_spans, names_nodes
from pyg_gnn.ops.checks import check_edges_within_graphs, check_offsets
from pyg_gnn.ops.spans import spans

_DATA_BATCH = type(Batch())
_PADDED = ("x", "edge_index")
_WITHOUT_INDEXING = torch.uint16, torch.uint32, torch.uint64
# Loaders of one data set's splits share its arrays, and so their copies on a device.
_copies: WeakValueDictionary[tuple[object, ...], Tensor] = WeakValueDictionary()


class UnsuitedGraphs(ValueError):
    """Graphs that only PyG's `DataLoader` can batch."""


class GraphLoader(Loader):
    """Yields the `Batch` objects that PyG's `DataLoader` would, or raises `UnsuitedGraphs`.

    The arrays live on the device if they fit there; otherwise batches are made on the host.
    """

    def __init__(
        self,
        dataset: InMemoryDataset | Sequence[Data],
        batch_size: int = 1024,
        shuffle: bool = False,
    ) -> None:
        if not self._accepts(dataset):
            raise UnsuitedGraphs(
                "expected an InMemoryDataset without a transform, or a list of Data, that has an x "
                "and holds only dense tensors: use PyG's DataLoader for anything else"
            )
        index, self._originals, slices = self._unpack(dataset)
        super().__init__(index, batch_size, shuffle)
        # Fields with equal offsets, such as those of the nodes, go by the name of the first.
        self._ptrs = {"x": slices["x"]}
        self._kinds = {name: self._kind_of(name, ptr) for name, ptr in slices.items()}
        self.to(self._originals["x"].device)

    @staticmethod
    def _accepts(dataset: Any) -> bool:
        if isinstance(dataset, list):
            forms = {_form(graph) if _is_plain(graph) else None for graph in dataset}
            return len(dataset) > 1 and len(forms) == 1 and None not in forms
        return (
            isinstance(dataset, InMemoryDataset)
            and dataset.transform is None
            and dataset.slices is not None
            and all(_inherits(dataset, name) for name in ("get", "len", "__getitem__"))
            and _is_plain(dataset._data)
        )

    def to(self, device: torch.device | str) -> Self:
        super().to(device)
        absent = [a for a in self._originals.values() if _key(a, self.device) not in _copies]
        home = self.device if has_room(self.device, *absent) else torch.device("cpu")
        self._fields = {name: _shared_copy(a, home) for name, a in self._originals.items()}
        self._ptrs = {name: ptr.to(home) for name, ptr in self._ptrs.items()}
        return self

    def collate(self, index: Tensor) -> Batch:
        index = index.to(self._ptrs["x"].device)
        joined = {kind: Selection(*spans(ptr, index)) for kind, ptr in self._ptrs.items()}
        batch = self._batch(index, joined)
        # What `to_data_list` and indexing need to take the batch apart.
        steps, starts = torch.arange(index.shape[0] + 1), joined["x"].ptr[:-1]
        slices = {n: joined[kind].ptr if kind else steps for n, kind in self._kinds.items()}
        shifts = {n: starts if names_nodes(n) else torch.zeros_like(starts) for n in slices}
        batch._slice_dict, batch._inc_dict = slices, shifts
        return batch if index.device.type == self.device.type else batch.to(self.device)

    def fits_fixed_shape(self, index: Tensor) -> bool:
        if self._ptrs["x"].device.type != self.device.type or self._capacity is None:
            return False
        graphs, nodes, edges = self._capacity
        used_nodes, used_edges = self._sizes[index].sum(0).tolist()
        return used_nodes + graphs - len(index) <= nodes and used_edges <= edges

    def collate_fixed(self, index: Tensor) -> Batch:
        """Spare nodes and edges (as loops) are dealt out to graphs that `loss_mask` leaves out."""
        num_graphs, *capacities = self._capacity  # type: ignore[misc]
        index = F.pad(index, (0, num_graphs - len(index)), value=PADDING)
        real = index != PADDING
        index, fillers = index * real, (~real).cumsum(0)
        joined = dict.fromkeys(self._ptrs, Selection(index, index, index))  # a row a graph
        for kind, capacity in zip(_PADDED, capacities, strict=True):
            joined[kind] = fixed_spans(self._ptrs[kind], index, real, fillers, capacity)
        batch, owner = self._batch(index, joined), joined["edge_index"].owner
        batch.edge_index = batch.edge_index.where(real[owner], batch.ptr[owner])
        labelled = self._kinds.get("y")
        batch.loss_mask = real[joined[labelled].owner] if labelled in _PADDED else real
        return batch

    @cached_property
    def _sizes(self) -> Tensor:
        """[graphs, 2] nodes and edges, on the host."""
        return torch.stack([self._ptrs[kind].diff() for kind in _PADDED], 1).int().cpu()

    @cached_property
    def _capacity(self) -> tuple[int, int, int] | None:
        """Graphs, nodes and edges. Many small filler graphs keep a GPU evenly loaded.

        None unless each field has a row for a node, for an edge or for a graph.
        """
        others = {kind: ptr for kind, ptr in self._ptrs.items() if kind not in _PADDED}
        if "edge_index" not in self._ptrs or not self._fields["edge_index"].numel():
            return None
        if any(names_nodes(kind) or (ptr.diff() != 1).any() for kind, ptr in others.items()):
            return None
        size, fillers = self.batch_size, self.batch_size // 16 + 1
        deviation, mean = torch.std_mean(self._sizes[self.index].float(), 0, correction=0)
        nodes, edges = (mean * size + DEVIATIONS * deviation * math.sqrt(size)).ceil().tolist()
        return size + fillers, 64 * math.ceil((nodes + fillers) / 64), int(edges)

    def _unpack(self, dataset: Any) -> tuple[Tensor, dict[str, Tensor], dict[str, Any]]:
        """The graphs' positions, the arrays, and each array's offsets: None for a row a graph."""
        if isinstance(dataset, list):
            (data, slices), index = InMemoryDataset.collate(dataset), range(len(dataset))
        else:
            data, slices, index = dataset._data, dataset.slices, dataset.indices()
        slices = {name: ptr for name, ptr in slices.items() if name in data}  # some may be dropped
        for name, ptr in slices.items():
            if data[name].dim():
                check_offsets(name, ptr, data[name].shape[-1 if names_nodes(name) else 0])
        if "edge_index" in slices:
            check_edges_within_graphs(data.edge_index, slices["edge_index"], slices["x"])
        return torch.as_tensor(index, dtype=torch.int64), {n: data[n] for n in slices}, slices

    def _kind_of(self, name: str, ptr: Tensor | None) -> str | None:
        if ptr is None:
            return None
        alike = (kind for kind, known in self._ptrs.items() if known is ptr or known.equal(ptr))
        kind = name if names_nodes(name) else next(alike, name)
        self._ptrs.setdefault(kind, ptr)
        return kind

    def _batch(self, index: Tensor, joined: dict[str, Selection]) -> Batch:
        one_each = Selection(index, index, index)  # only its source is read
        selections = {n: joined[kind] if kind else one_each for n, kind in self._kinds.items()}
        # PyG's metaclass would make a class and read a signature for every batch.
        batch = type.__call__(_DATA_BATCH)
        for name, values in collate(self._fields, selections, self._convert).items():
            batch[name] = values
        batch._num_graphs = index.shape[0]
        return batch

    @staticmethod
    def _convert(array: Tensor) -> Tensor:
        return array


def check_batch(batch: Any) -> None:
    """Refuse a batch from PyG's loader in which an edge has strayed into another graph."""
    if type(batch) is _DATA_BATCH and "ptr" in batch and "edge_index" in batch:
        edge_ptr = getattr(batch, "_slice_dict", {}).get("edge_index", batch.ptr.new_zeros(1))
        edges, ptr = batch.edge_index, batch.ptr
        if type(edges) is Tensor and edges.is_cpu and 0 < int(edge_ptr[-1]) == edges.shape[-1]:
            shift = ptr[:-1].repeat_interleave(edge_ptr.diff())
            check_edges_within_graphs(edges - shift, edge_ptr, ptr)


def _shared_copy(array: Tensor, device: torch.device) -> Tensor:
    if array.device == device:
        return array
    if (copy := _copies.get(_key(array, device))) is None:
        copy = _copies[_key(array, device)] = array.to(device)
    return copy


def _key(array: Tensor, device: torch.device) -> tuple[object, ...]:
    """A loader holds both an array and its copy, so no `id` is reused while the entry lasts."""
    return id(array), None if array.is_inference() else array._version, device


def _inherits(dataset: InMemoryDataset, name: str) -> bool:
    return getattr(type(dataset), name) is getattr(InMemoryDataset, name)


def _is_plain(data: Any) -> bool:
    """A subclass of `Data` may have rules of its own, as PyG has for fields named "batch"."""
    return (
        type(data) is Data
        and "x" in data
        and all(
            _can_be_indexed(value) and "batch" not in name for name, value in data.stores[0].items()
        )
    )


def _can_be_indexed(value: Any) -> bool:
    dense = type(value) is Tensor and value.layout == torch.strided
    return dense and not value.requires_grad and value.dtype not in _WITHOUT_INDEXING


def _form(graph: Data) -> frozenset[tuple[Any, ...]]:
    """What graphs must share for all of them to be joined."""
    return frozenset(
        (name, v.dtype, v.device, v.dim(), v.shape[:-1] if names_nodes(name) else v.shape[1:])
        for name, v in graph.stores[0].items()
    )
