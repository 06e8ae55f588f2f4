"""What a task tells the loop: a loss, predictions and metrics."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch_geometric.data import HeteroData

Outputs = dict[str, Tensor]
Metrics = dict[str, float]


class Objective(ABC):
    """A model may name its own as the attribute `objective`, which `fit` then takes by default."""

    capturable = True  # False if the loss reads from the device, so that no CUDA graph can hold it

    @abstractmethod
    def loss(self, model: Module, batch: Any) -> Tensor:
        """The mean loss of the batch's examples, which ranks weight by their share of them."""

    @abstractmethod
    def predict(self, model: Module, batch: Any) -> Outputs:
        """Tensors to be joined, along their first dimension, with those of the other batches."""

    @abstractmethod
    def metrics(self, outputs: Outputs) -> Metrics:
        """The metrics of the joined outputs, which are on the host."""

    @abstractmethod
    def quality(self, metrics: Metrics) -> float:
        """The number that early stopping maximises."""


def masked_mean(losses: Tensor, mask: Tensor | None) -> Tensor:
    """The mean over the rows in `mask`, with shapes that do not depend on it."""
    return losses.mean() if mask is None else (losses * mask).sum() / mask.sum().clamp(min=1)


def call_model(model: Module, batch: Any) -> Any:
    """`model(batch)`; or, if `forward` takes `x, edge_index, ...`, those fields of the batch.

    Of a `HeteroData` each is a dict by type, and its name may end in `_dict`.
    """
    names = _parameter_names(type(uncompiled(model)).forward)
    if "edge_index" not in names and "edge_index_dict" not in names:
        return model(batch)
    if isinstance(batch, HeteroData):
        by_type = {n: batch.collect(n.removesuffix("_dict"), allow_empty=True) for n in names}
        return model(**{name: found for name, found in by_type.items() if found and name != "ptr"})
    return model(**{name: batch[name] for name in names if name in batch and name != "ptr"})


def uncompiled(model: Module) -> Module:
    """The module that `torch.compile` has wrapped, or `model` itself."""
    return getattr(model, "_orig_mod", model)


@cache
def _parameter_names(forward: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(forward).parameters)[1:]
