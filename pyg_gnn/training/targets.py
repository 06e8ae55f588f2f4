"""The kinds of target that `fit` knows, each with its usual loss and metrics."""

from abc import ABC, abstractmethod

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.training import metrics
from pyg_gnn.training.objective import Metrics


class Target(ABC):
    """`output` is the model's and `y` the truth. Both are [rows] or [rows, columns]."""

    loss_name = "log_loss"
    maximized: str | None = None  # the metric that chooses the epoch; else the loss does

    @abstractmethod
    def losses(self, output: Tensor, y: Tensor) -> Tensor:
        """A loss for each value of `y`."""

    @abstractmethod
    def metrics(self, output: np.ndarray, y: np.ndarray) -> Metrics: ...

    @abstractmethod
    def fits(self, output: Tensor, y: Tensor) -> bool: ...


class Binary(Target):
    maximized = "auc"

    def losses(self, output: Tensor, y: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(output, y.float(), reduction="none")

    def metrics(self, output: np.ndarray, y: np.ndarray) -> Metrics:
        return {"auc": metrics.auc(y, output)}

    def fits(self, output: Tensor, y: Tensor) -> bool:
        return output.dim() == 1 and _are_classes(y, 2)


class Multiclass(Target):
    maximized = "micro_f1"

    def losses(self, output: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(output, y.long(), reduction="none")

    def metrics(self, output: np.ndarray, y: np.ndarray) -> Metrics:
        return metrics.f1_scores(y.astype(np.int64), output.argmax(1))

    def fits(self, output: Tensor, y: Tensor) -> bool:
        return output.dim() > y.dim() and _are_classes(y, output.shape[1])


class MultiLabel(Binary):
    def metrics(self, output: np.ndarray, y: np.ndarray) -> Metrics:
        """The AUC is the mean over the labels that some rows have and others lack."""
        from sklearn.metrics import f1_score

        known = ~np.isnan(y)
        areas = [metrics.auc(y[rows, k], output[rows, k]) for k, rows in enumerate(known.T)]
        threshold = 0.5 if 0 <= output.min() <= output.max() <= 1 else 0  # for a `loss=` of chances
        f1 = f1_score(y[known], output[known] > threshold, zero_division=0)
        auc = np.nan if np.isnan(areas).all() else np.nanmean(areas)
        return {"auc": float(auc), "micro_f1": float(f1)}

    def fits(self, output: Tensor, y: Tensor) -> bool:
        return y.dim() == 2 and _are_classes(y, 2)


class Regression(Target):
    loss_name = "mse"

    def losses(self, output: Tensor, y: Tensor) -> Tensor:
        return F.mse_loss(output, y.to(output.dtype), reduction="none")

    def metrics(self, output: np.ndarray, y: np.ndarray) -> Metrics:
        """The means over the targets, each where it is known."""
        from sklearn.metrics import mean_absolute_error, r2_score

        columns = zip(y.reshape(len(y), -1).T, output.reshape(len(y), -1).T, strict=True)
        pairs = [
            (true[known], said[known])
            for true, said in columns
            if (known := true == true).sum() > 1
        ]
        if not pairs or not np.isfinite(output).all():
            return {"mae": np.nan, "r2": np.nan}
        measures = {"mae": mean_absolute_error, "r2": r2_score}
        return {name: float(np.mean([f(*pair) for pair in pairs])) for name, f in measures.items()}

    def fits(self, output: Tensor, y: Tensor) -> bool:
        return output.shape == y.shape


def target_of(output: Tensor, y: Tensor) -> Target:
    """Classes if `y` can be; else numbers, if the model gives as many."""
    kinds = Binary(), Multiclass(), MultiLabel(), Regression()
    return next((kind for kind in kinds if kind.fits(output, y)), kinds[1])


def _are_classes(y: Tensor, count: int) -> bool:
    """NaN stands for a missing value."""
    if y.is_floating_point() and (y := y.nan_to_num()).frac().any():
        return False
    low, high = (y.byte() if y.dtype == torch.bool else y).aminmax() if y.numel() else (0, 0)
    return bool(low >= 0) and bool(high < count)
