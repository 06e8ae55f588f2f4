"""What a task tells the loop: a loss, predictions and metrics."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from pyg_gnn.errors import InputError
from pyg_gnn.ops.checks import is_capturing
from pyg_gnn.training import metrics
from pyg_gnn.training.guards import check_labels, check_logits

Outputs = dict[str, Tensor]
Metrics = dict[str, float]


class Objective(ABC):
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


class Classification(Objective):
    """Predicts `batch.y` from logits: one a row gives BCE and AUC; more, cross-entropy and F1.

    If the batch has a boolean `loss_mask`, only those rows count.
    """

    def loss(self, model: Module, batch: Any) -> Tensor:
        logits = self._logits(model, batch)
        target = self._labels(logits, batch)
        mask = getattr(batch, "loss_mask", None)
        if not is_capturing(logits):
            check_labels(logits, target if mask is None else target[mask != 0])
        if mask is not None:
            target = target.masked_fill(mask == 0, 0)  # rows that do not count may hold any label
        if logits.dim() == 1:
            losses = F.binary_cross_entropy_with_logits(logits, target.float(), reduction="none")
        else:
            losses = F.cross_entropy(logits, target.long(), reduction="none")
        return masked_mean(losses, mask)

    def predict(self, model: Module, batch: Any) -> Outputs:
        outputs = {"logits": self._logits(model, batch)}
        if getattr(batch, "y", None) is not None:
            outputs["y"] = self._labels(outputs["logits"], batch)
        mask = getattr(batch, "loss_mask", None)
        return outputs if mask is None else {key: rows[mask] for key, rows in outputs.items()}

    def metrics(self, outputs: Outputs) -> Metrics:
        check_labels(outputs["logits"], outputs["y"])
        logits, labels = outputs["logits"].float(), outputs["y"].long()
        if logits.dim() == 1:
            loss = F.binary_cross_entropy_with_logits(logits, labels.float())
            return {"auc": metrics.auc(labels.numpy(), logits.numpy()), "log_loss": loss.item()}
        scores = metrics.f1_scores(labels.numpy(), logits.argmax(1).numpy())
        return {**scores, "log_loss": F.cross_entropy(logits, labels).item()}

    def quality(self, metrics: Metrics) -> float:
        return metrics["auc"] if "auc" in metrics else metrics["micro_f1"]

    @staticmethod
    def _logits(model: Module, batch: Any) -> Tensor:
        logits = call_model(model, batch)
        if not isinstance(logits, Tensor):
            raise InputError(
                f"The model returns a {type(logits).__name__}, expected a tensor of logits. "
                "Return those alone, or pass an objective= of your own."
            )
        if not is_capturing(logits):
            check_logits(logits, lambda: call_model(uncompiled(model), batch))
        return logits.squeeze(1) if logits.dim() == 2 else torch.atleast_1d(logits)

    @staticmethod
    def _labels(logits: Tensor, batch: Any) -> Tensor:
        labels = getattr(batch, "y", None)
        if labels is None or labels.numel() != len(logits):
            found = "no y" if labels is None else f"a y of shape {list(labels.shape)}"
            raise InputError(
                f"The model gives {len(logits):,} rows of logits, but the batch has {found}. Give "
                "each row one class, or pass an objective= of your own."
            )
        return labels.reshape(-1)


def masked_mean(losses: Tensor, mask: Tensor | None) -> Tensor:
    """The mean over the rows in `mask`, with shapes that do not depend on it."""
    return losses.mean() if mask is None else (losses * mask).sum() / mask.sum().clamp(min=1)


def call_model(model: Module, batch: Any) -> Any:
    """`model(batch)`; or, if `forward` takes `x, edge_index, ...`, those fields of the batch."""
    names = _parameter_names(type(uncompiled(model)).forward)
    if "edge_index" not in names:
        return model(batch)
    return model(**{name: batch[name] for name in names if name in batch and name != "ptr"})


def uncompiled(model: Module) -> Module:
    """The module that `torch.compile` has wrapped, or `model` itself."""
    return getattr(model, "_orig_mod", model)


@cache
def _parameter_names(forward: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(forward).parameters)[1:]
