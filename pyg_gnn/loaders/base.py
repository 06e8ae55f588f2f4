"""What `fit` needs from a loader to share, resume and capture its batches."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor

PADDING = -1
DEVIATIONS = 4  # fixed shapes leave this much room above a batch's mean size


class Loader(ABC):
    """Batches as a plan of index tensors, and a way to turn any one of them into a batch."""

    def __init__(self, index: Tensor, batch_size: int, shuffle: bool) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size is {batch_size}; expected 1 or more")
        self.index = index  # [examples] on the host
        self.batch_size, self.shuffle = batch_size, shuffle
        self.device = torch.device("cpu")

    def plan(self) -> Sequence[Tensor]:
        """The examples of each batch of one epoch, drawn from torch's global generator."""
        index = self.index[torch.randperm(len(self.index))] if self.shuffle else self.index
        return index.split(self.batch_size) if len(index) else ()

    @abstractmethod
    def collate(self, index: Tensor) -> Any:
        """The batch of the examples in `index` (a host tensor), on `self.device`."""

    def to(self, device: torch.device | str) -> Self:
        """Deliver batches on `device`."""
        self.device = torch.device(device)
        return self

    def fits_fixed_shape(self, index: Tensor) -> bool:
        """Whether `collate_fixed` can hold these examples. Runs on the host."""
        return False

    def collate_fixed(self, index: Tensor) -> Any:
        """As `collate`, but with the same shapes every time and no host sync.

        `index` is [batch_size] on the device, and ends in `PADDING` if the batch is short.
        """
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return map(self.collate, self.plan())

    def __len__(self) -> int:
        return math.ceil(len(self.index) / self.batch_size)


def has_room(device: torch.device, *tensors: Tensor) -> bool:
    """Whether to keep `tensors` on `device`. Those over half its free memory are streamed."""
    if device.type != "cuda":
        return device.type == "cpu"
    needed = sum(tensor.nbytes for tensor in tensors if not tensor.is_cuda)
    return needed < torch.cuda.mem_get_info(device)[0] // 2


class RowLoader(Loader):
    """Batches of the rows of a named tuple of tensors."""

    def __init__(self, rows: Any, batch_size: int) -> None:
        super().__init__(torch.arange(len(rows[0])), batch_size, shuffle=True)
        self.rows = rows

    def collate(self, index: Tensor) -> Any:
        return type(self.rows)(*(part.index_select(0, index).to(self.device) for part in self.rows))
