"""The loss of both heads, and the metrics that choose the best epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from pyg_gnn.training.metrics import auc, log_loss
from pyg_gnn.training.objective import Metrics, Objective, Outputs, masked_mean


@dataclass(frozen=True)
class SessionObjective(Objective):
    """For a model that gives [sessions] logits, or those and [nodes] logits for the items.

    An item's score is the chance that it is bought given that its session buys, so only the items
    of buying sessions count.
    """

    monitor: str = "log_loss"

    def loss(self, model: Module, batch: Any) -> Tensor:
        sessions, items = _logits(model, batch)
        losses = F.binary_cross_entropy_with_logits(sessions, batch.y, reduction="none")
        if items is not None and hasattr(batch, "bought"):
            item_losses = F.binary_cross_entropy_with_logits(items, batch.bought, reduction="none")
            losses = losses + batch.y * losses.new_zeros(losses.shape).index_add(
                0, batch.batch, item_losses
            )
        return masked_mean(losses, getattr(batch, "loss_mask", None))

    def predict(self, model: Callable[..., Any], batch: Any) -> Outputs:
        sessions, items = _logits(model, batch)
        outputs = {"score": sessions.sigmoid()}
        outputs |= {} if items is None else {"item_score": items.sigmoid()}
        outputs |= {"y": batch.y > 0} if getattr(batch, "y", None) is not None else {}
        if items is not None and hasattr(batch, "bought"):
            outputs |= {"bought": batch.bought > 0, "buying": outputs["y"][batch.batch]}
        return outputs

    def metrics(self, outputs: Outputs) -> Metrics:
        sessions = outputs["y"].numpy(), outputs["score"].numpy()
        metrics = {"auc": auc(*sessions), "log_loss": log_loss(*sessions)}
        if "bought" in outputs:
            items = [outputs[name][outputs["buying"]].numpy() for name in ("bought", "item_score")]
            metrics |= {"item_auc": auc(*items), "item_log_loss": log_loss(*items)}
        return metrics

    def quality(self, metrics: Metrics) -> float:
        return metrics["auc"] if self.monitor == "auc" else -metrics["log_loss"]


def _logits(model: Callable[..., Any], batch: Any) -> tuple[Tensor, Tensor | None]:
    logits = model(batch)
    return logits if isinstance(logits, tuple) else (logits, None)
