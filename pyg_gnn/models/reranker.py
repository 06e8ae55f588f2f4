"""A small network that corrects the logits of a shortlist of items by the evidence of counts."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module

from pyg_gnn.nn import Linear
from pyg_gnn.ops import linear
from pyg_gnn.training.objective import Metrics, Objective, Outputs


class Shortlists(NamedTuple):
    """P lists of K items."""

    features: Tensor  # [P, K, F]
    log_chance: Tensor  # [P, K + 1] before the correction; the last is that of all other items
    place: Tensor  # [P] of the target; K if it is not listed


class Reranker(Module):
    """It corrects nothing until it is trained."""

    centre: Tensor
    spread: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.first, self.second, self.out = Linear(features, 64), Linear(64, 32), Linear(32, 1)
        self.out.weight.data.zero_()
        self.out.bias.data.zero_()

    def standardise(self, sample: Tensor) -> None:
        """For features like those of `sample` [rows, F]."""
        spread, centre = torch.std_mean(sample.float(), 0, correction=0)
        self.centre.copy_(centre)
        self.spread.copy_(spread.clamp(min=0.2).where(spread > 0, torch.inf))

    def forward(self, features: Tensor) -> Tensor:
        """[P, K] what to add to the logits."""
        weight = self.first.weight / self.spread  # cheaper than to standardise every row
        x = linear(
            features.flatten(0, 1), weight, self.first.bias - weight @ self.centre, relu=True
        )
        x = linear(x, self.second.weight, self.second.bias, relu=True)
        return self.out(x).view(features.shape[:2]).clamp(-30, 30)


class RerankObjective(Objective):
    """The softmax over all items, of which those that are not listed make one class."""

    def loss(self, model: Module, batch: Any) -> Tensor:
        return self.predict(model, batch)["loss"].mean()

    def predict(self, model: Module, batch: Shortlists) -> Outputs:
        logits = batch.log_chance + F.pad(model(batch.features.float()), (0, 1))
        return {"loss": F.cross_entropy(logits, batch.place, reduction="none")}

    def metrics(self, outputs: Outputs) -> Metrics:
        return {"loss": outputs["loss"].mean().item()}

    def quality(self, metrics: Metrics) -> float:
        return -metrics["loss"]
