"""How `NextItemNet` learns, at a cost that does not grow with the catalogue."""

import math
from typing import Any

import torch
from torch import Tensor

from pyg_gnn.loaders.sequence_loader import ClickBatch
from pyg_gnn.ops import linear
from pyg_gnn.training.objective import Metrics, Objective, Outputs, masked_mean

_CHUNK_SCORES = 1 << 22


class SampledSoftmax(Objective):
    """A batch shares its `negatives`, drawn by the root of items' `clicks`, and weighted back."""

    def __init__(self, clicks: Tensor, negatives: int, device: torch.device) -> None:
        chance = clicks.double().sqrt() / clicks.double().sqrt().sum()
        self.negatives, self.cumulative = negatives, chance.cumsum(0).to(device)
        self.log_weight = -(chance * negatives).clamp(min=1e-9).log().float().to(device)

    def loss(self, model: Any, batch: Any) -> Tensor:
        count, device = self.negatives, batch.item.device
        # One draw from each of equal stretches varies less than independent draws.
        places = torch.arange(count, device=device) + torch.rand(count, device=device).double()
        drawn = torch.searchsorted(self.cumulative[:-1], places / count)
        vectors = model.items(torch.cat([batch.item, batch.target, drawn]))
        x, target, negative = vectors.split([len(batch.item), len(batch.target), count])
        query = model(batch, x)
        # The logits are bounded, so their exponentials need no shift.
        others = linear(query, negative, self.log_weight[drawn]).exp().sum(1)
        return masked_mean((others * (-(query * target).sum(1)).exp()).log1p(), batch.loss_mask)

    def predict(self, model: Any, batch: ClickBatch) -> Outputs:
        """The rank of each target among all items."""
        items = model.items(torch.arange(len(self.cumulative), device=batch.item.device))
        query, ranks = model(batch, items[batch.item]), []
        step = max(_CHUNK_SCORES // len(items), 16)
        for rows, target in zip(query.split(step), batch.target.split(step), strict=True):  # type: ignore[union-attr]
            scores = rows @ items.T
            ranks.append(scores.gt_(scores.gather(1, target[:, None])).sum(1) + 1)
        return {"rank": torch.cat(ranks)[batch.loss_mask]}

    def metrics(self, outputs: Outputs) -> Metrics:
        hit = outputs["rank"] <= 20
        mrr = (hit / outputs["rank"]).mean()
        return {"hit_rate_20": hit.float().mean().item(), "mrr_20": mrr.item()}

    def quality(self, metrics: Metrics) -> float:
        """A logarithm, so that `tolerance` is a share, however hard the log is."""
        return math.log(metrics["hit_rate_20"] + metrics["mrr_20"] + 1e-9)
