"""A sparse matrix in compressed rows: a graph's adjacency, or bag-of-words features."""

import warnings
from dataclasses import KW_ONLY, InitVar, dataclass
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

import torch
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel
from pyg_gnn.ops.checks import check_indices, check_offsets
from pyg_gnn.ops.spans import spans
from pyg_gnn.ops.take_rows import take_rows


@dataclass(eq=False)
class CSR:
    """Row `i` holds the entries `rowptr[i]:rowptr[i + 1]`. Repeated entries each count.

    Nothing here depends on values read back from the device, so a CUDA graph can capture it.
    The indices are checked once, here: do not change them afterwards. `check=False` is for
    contiguous int64 indices that are known to be right.
    """

    rowptr: Tensor  # [rows + 1] int64
    col: Tensor  # [entries] int64
    weight: Tensor | None  # [entries]; None means ones
    num_cols: int
    _: KW_ONLY
    check: InitVar[bool] = True

    def __post_init__(self, check: bool) -> None:
        if check:
            _check_entries(self.col, self.weight)
            check_offsets("rowptr", self.rowptr, self.col.shape[0])
            check_indices("col", self.col, self.num_cols)
            self.rowptr, self.col = self.rowptr.long().contiguous(), self.col.long().contiguous()
            self.weight = None if self.weight is None else self.weight.contiguous()

    @classmethod
    def from_pairs(
        cls, row: Tensor, col: Tensor, weight: Tensor | None, shape: tuple[int, int]
    ) -> Self:
        """Group entries by row, keeping their order. An index outside `shape` is an error."""
        _check_entries(col, row, weight)
        kernel = find_kernel("group_rows", row, among=("cpu",), dtype=torch.int64)
        group_rows = _group_rows if kernel is None else kernel.group_rows
        rowptr, col, weight = group_rows(row.long(), col.long(), weight, shape)
        return cls(rowptr, col, weight, shape[1], check=False)

    @classmethod
    def from_segments(cls, ptr: Tensor, segment: Tensor) -> Self:
        """[graphs, nodes] membership, from a batch's `ptr` and `batch` vectors."""
        _check_entries(segment)
        check_offsets("ptr", ptr, len(segment))
        check_indices("batch", segment, len(ptr) - 1)
        ptr, segment = ptr.long().contiguous(), segment.long().contiguous()
        steps = torch.arange(len(segment) + 1, device=ptr.device)
        matrix = cls(ptr, steps[:-1], None, len(segment), check=False)
        transposed = cls(steps, segment, None, len(ptr) - 1, check=False)
        matrix.__dict__.update(row=segment, T=transposed)
        return matrix

    @classmethod
    def from_torch(cls, x: Tensor) -> Self:
        """A matrix in any of torch's sparse layouts."""
        x = x.to_sparse_coo().coalesce()
        row, col = x.indices()
        return cls.from_pairs(row, col, x.values(), (x.shape[0], x.shape[1]))

    @property
    def num_rows(self) -> int:
        return self.rowptr.shape[0] - 1

    @property
    def shape(self) -> tuple[int, int]:
        return self.num_rows, self.num_cols

    @property
    def values(self) -> Tensor:
        return torch.ones_like(self.col, dtype=torch.float) if self.weight is None else self.weight

    @cached_property
    def row(self) -> Tensor:
        """[entries] the row of each entry."""
        if pattern := self.__dict__.get("_pattern"):
            return pattern.row
        return torch.repeat_interleave(self.rowptr.diff(), output_size=self.col.shape[0])

    @cached_property
    def T(self) -> "CSR":
        """The transpose, which backward passes reduce over in place of using atomics.

        Its rows are sorted by column, so repeated entries are adjacent.
        """
        weight = self.weight
        if pattern := self.__dict__.get("_pattern"):  # from `with_weight`
            order = pattern.transposed_order
            return order.with_weight(take_rows(self.values, order.values))
        plain = weight is None or (weight.dtype == torch.float32 and not weight.requires_grad)
        if plain and (kernel := find_kernel("group_rows", self.col, ("cpu",), torch.int64)):
            rowptr, col, weight = kernel.transpose(self.rowptr, self.col, weight, self.num_cols)
            return CSR(rowptr, col, weight, self.num_rows, check=False)
        return CSR.from_pairs(self.col, self.row, weight, (self.num_cols, self.num_rows))

    def with_weight(self, weight: Tensor) -> "CSR":
        """The same entries with other weights. The sort behind `T` is done once for all of them.

        For `spmm` alone, `weight` may be [entries, heads].
        """
        _check_entries(self.col, weight[:, 0] if weight.dim() == 2 else weight)
        matrix = CSR(self.rowptr, self.col, weight.contiguous(), self.num_cols, check=False)
        matrix.__dict__["_pattern"] = self.__dict__.get("_pattern", self)
        return matrix

    def index_select(self, dim: Literal[0], index: Tensor) -> "CSR":
        """Some rows, as a tensor's method gives them. This alone reads a size from the device."""
        rowptr, _, entry = spans(self.rowptr, index)
        weight = None if self.weight is None else self.weight.index_select(0, entry)
        return CSR(rowptr, self.col.index_select(0, entry), weight, self.num_cols, check=False)

    def find(self, row: Tensor, col: Tensor) -> Tensor:
        """The places of some entries that exist. Each row's columns must be in order."""
        if kernel := find_kernel("group_rows", self.col, ("cpu",), torch.int64):
            check_indices("row", row, self.num_rows)
            return kernel.find(self.rowptr, self.col, row, col)
        return torch.searchsorted(self._keys, row.long() * self.num_cols + col)

    @cached_property
    def _keys(self) -> Tensor:
        return self.row * self.num_cols + self.col

    def to(self, device: torch.device | str) -> "CSR":
        if self.col.device == torch.device(device):
            return self
        weight = None if self.weight is None else self.weight.to(device)
        return CSR(self.rowptr.to(device), self.col.to(device), weight, self.num_cols, check=False)

    @cached_property
    def transposed_order(self) -> "CSR":
        """The transpose, whose weights are the places of its entries here."""
        entry = torch.arange(len(self.col), device=self.col.device)
        return CSR.from_pairs(self.col, self.row, entry, (self.num_cols, self.num_rows))


Features = TypeVar("Features", Tensor, CSR)  # features, dense or sparse


def as_features(x: Tensor | CSR | None) -> Any:
    """`x`, as a `CSR` if it is in one of torch's sparse layouts."""
    return CSR.from_torch(x) if isinstance(x, Tensor) and x.layout != torch.strided else x


def as_tensor(x: Tensor | CSR) -> Tensor:
    """The inverse of `as_features`."""
    if isinstance(x, Tensor):
        return x
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        return torch.sparse_csr_tensor(x.rowptr, x.col, x.values, x.shape, check_invariants=False)


def _check_entries(col: Tensor, *others: Tensor | None) -> None:
    for vector in (col, *others):
        if vector is not None and (vector.dim() != 1 or vector.shape != col.shape):
            raise ValueError(
                f"expected vectors with a value for each entry, got {list(vector.shape)} beside "
                f"{list(col.shape)}"
            )


def _group_rows(
    row: Tensor, col: Tensor, weight: Tensor | None, shape: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor | None]:
    inside = (row >= 0) & (row < shape[0]) & (col >= 0) & (col < shape[1])
    torch._assert_async(inside.all(), "an edge names a node that does not exist")
    row, order = row.sort(stable=True)
    rowptr = torch.searchsorted(row, torch.arange(shape[0] + 1, device=row.device))
    return rowptr, col[order], None if weight is None else weight[order]
