"""The losses of the node task: by labels, and by random walks."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

from pyg_gnn.loaders.inference import infer
from pyg_gnn.training import Objective
from pyg_gnn.training.metrics import f1_scores
from pyg_gnn.training.objective import Metrics, Outputs, masked_mean

_WORST_LOSS = math.log(1e4)  # of a node whose class no training node has


class NodeClassification(Objective):
    """Cross-entropy on full or sampled batches; predictions from an `ExactLoader`."""

    def loss(self, model: Any, batch: Data) -> Tensor:
        logits = model(batch.x, batch.edge_index)
        if "nodes" in batch:
            return F.cross_entropy(logits.index_select(0, batch.nodes), batch.y)
        return masked_mean(
            F.cross_entropy(logits, batch.y, reduction="none"), batch.get("loss_mask")
        )

    def predict(self, model: Any, batch: Data) -> Outputs:
        predicted, confidence, losses, done = [], [], [], 0
        for logits in infer(model, batch.graph, batch.nodes):
            y, last = batch.y[done : done + len(logits)], logits.shape[1] - 1
            log_chances = logits.log_softmax(1)
            loss = F.nll_loss(log_chances, y.clamp(max=last), reduction="none")
            losses.append(loss.masked_fill(y > last, _WORST_LOSS))
            best = log_chances.max(1)
            predicted.append(best.indices)
            confidence.append(best.values)
            done += len(logits)
        found = {"predicted": predicted, "log_confidence": confidence, "loss": losses}
        return {name: torch.cat(parts) for name, parts in found.items()} | {"y": batch.y}

    def metrics(self, outputs: Outputs) -> Metrics:
        scores = f1_scores(outputs["y"].numpy(), outputs["predicted"].numpy())
        return scores | {"log_loss": outputs["loss"].mean().item()}

    def quality(self, metrics: Metrics) -> float:
        """Accuracy on a few hundred nodes is noisy and often tied; the loss steadies it."""
        return metrics["micro_f1"] - 0.2 * metrics["log_loss"]


@dataclass
class Consistency(NodeClassification):
    """GRAND's loss: random `views` of every node, labelled or not, must agree with their mean."""

    weight: float
    views: int
    temperature: float  # sharpens the mean
    warm_up: int  # steps, over which the weight rises

    def loss(self, model: Any, batch: Data) -> Tensor:
        # [views, classes, nodes]: a softmax over a few classes vectorises across the nodes.
        logits = torch.stack([model(batch.x, batch.edge_index).T for _ in range(self.views)])
        by_labels = F.cross_entropy(
            logits.index_select(2, batch.nodes), batch.y.expand(self.views, -1), reduction="none"
        ).mean()  # CUDA has no deterministic kernel for this shape's own mean
        chances = logits.softmax(1)
        target = (chances.detach().mean(0).log() / self.temperature).softmax(0)
        ramp = (model.steps.add_(1) / self.warm_up).clamp(max=1)
        return by_labels + self.weight * ramp * (chances - target).square().sum(1).mean()


class WalkSimilarity(NodeClassification):
    """Unsupervised GraphSAGE: a logistic loss that tells a `WalkLoader`'s pairs from negatives."""

    # Embeddings have length one, so a pair's logit is SHARPNESS * (cosine - MIDPOINT).
    SHARPNESS, MIDPOINT = 8.0, 0.5

    def loss(self, model: Any, batch: Data) -> Tensor:
        z, pairs = model.embed(batch.x, batch.edge_index), batch.num_pairs
        anchors, positives, negatives = z.split([pairs, pairs, len(z) - 2 * pairs])
        together = F.softplus(self.SHARPNESS * (self.MIDPOINT - (anchors * positives).sum(1)))
        apart = F.softplus(self.SHARPNESS * (anchors @ negatives.T - self.MIDPOINT)).mean(1)
        return masked_mean(together + apart, batch.get("loss_mask"))
