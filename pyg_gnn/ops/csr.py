"""A sparse matrix in compressed rows: a graph's adjacency, or bag-of-words features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, TypeVar

import torch
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel
from pyg_gnn.ops.spans import spans


@dataclass(eq=False)
class CSR:
    """Row `i` holds the entries `rowptr[i]:rowptr[i + 1]`. Repeated entries each count.

    Nothing here depends on values read back from the device, so a CUDA graph can capture it.
    """

    rowptr: Tensor  # [rows + 1] int64
    col: Tensor  # [entries] int64
    weight: Tensor | None  # [entries]; None means ones
    num_cols: int

    @classmethod
    def from_pairs(
        cls, row: Tensor, col: Tensor, weight: Tensor | None, shape: tuple[int, int]
    ) -> Self:
        """Group entries by row, keeping their order. An index outside `shape` is an error."""
        kernel = find_kernel("group_rows", row, among=("cpu",), dtype=torch.int64)
        group_rows = _group_rows if kernel is None else kernel.group_rows
        rowptr, col, weight = group_rows(row.long(), col.long(), weight, shape)
        return cls(rowptr, col, weight, shape[1])

    @classmethod
    def from_segments(cls, ptr: Tensor, segment: Tensor) -> Self:
        """[graphs, nodes] membership, from a batch's `ptr` and `batch` vectors."""
        steps = torch.arange(len(segment) + 1, device=ptr.device)
        matrix = cls(ptr, steps[:-1], None, len(segment))
        matrix.__dict__.update(row=segment, T=cls(steps, segment, None, len(ptr) - 1))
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
        return torch.repeat_interleave(self.rowptr.diff(), output_size=self.col.shape[0])

    @cached_property
    def T(self) -> "CSR":
        """The transpose, which backward passes reduce over in place of using atomics.

        Its rows are sorted by column, so repeated entries are adjacent.
        """
        weight = self.weight
        plain = weight is None or (weight.dtype == torch.float32 and not weight.requires_grad)
        if plain and (kernel := find_kernel("group_rows", self.col, ("cpu",), torch.int64)):
            rowptr, col, weight = kernel.transpose(self.rowptr, self.col, weight, self.num_cols)
            return CSR(rowptr, col, weight, self.num_rows)
        return CSR.from_pairs(self.col, self.row, weight, (self.num_cols, self.num_rows))

    def with_weight(self, weight: Tensor) -> "CSR":
        """The same entries with other weights. The sort behind `T` is done once for all of them."""
        order = self._transposed_order
        transposed = CSR(
            order.rowptr, order.col, weight.index_select(0, order.values), self.num_rows
        )
        matrix = CSR(self.rowptr, self.col, weight, self.num_cols)
        matrix.__dict__.update(row=self.row, T=transposed)
        return matrix

    def index_select(self, dim: Literal[0], index: Tensor) -> "CSR":
        """Some rows, as a tensor's method gives them. This alone reads a size from the device."""
        rowptr, _, entry = spans(self.rowptr, index)
        weight = None if self.weight is None else self.weight.index_select(0, entry)
        return CSR(rowptr, self.col.index_select(0, entry), weight, self.num_cols)

    def to(self, device: torch.device | str) -> "CSR":
        if self.col.device == torch.device(device):
            return self
        weight = None if self.weight is None else self.weight.to(device)
        return CSR(self.rowptr.to(device), self.col.to(device), weight, self.num_cols)

    @cached_property
    def _transposed_order(self) -> "CSR":
        entry = torch.arange(len(self.col), device=self.col.device)
        return CSR.from_pairs(self.col, self.row, entry, (self.num_cols, self.num_rows))


Rows = TypeVar("Rows", Tensor, CSR)  # features, dense or sparse


def _group_rows(
    row: Tensor, col: Tensor, weight: Tensor | None, shape: tuple[int, int]
) -> tuple[Tensor, Tensor, Tensor | None]:
    inside = (row >= 0) & (row < shape[0]) & (col >= 0) & (col < shape[1])
    torch._assert_async(inside.all(), "an edge names a node that does not exist")
    row, order = row.sort(stable=True)
    rowptr = torch.searchsorted(row, torch.arange(shape[0] + 1, device=row.device))
    return rowptr, col[order], None if weight is None else weight[order]
