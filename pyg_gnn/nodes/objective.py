"""The losses of the node task: by labels, and by random walks."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data

from pyg_gnn.loaders.inference import infer
from pyg_gnn.loaders.node_loader import hide
from pyg_gnn.nodes.targets import ClassTarget, NodeTarget
from pyg_gnn.training import Objective
from pyg_gnn.training.objective import Metrics, Outputs, masked_mean

_LEAST_SHOWN, _MOST_SHOWN = 0.4, 0.8  # of the training labels, in a step on the whole graph
_NONE_SHOWN = 0.1  # of the steps, so that the network can also do without labels


@dataclass
class NodeObjective(Objective):
    """The `target`'s loss on full or sampled batches; predictions from an `ExactLoader`."""

    target: NodeTarget = field(default_factory=ClassTarget)
    capturable: bool = True

    def loss(self, model: Any, batch: Data) -> Tensor:
        """Of a network that reads labels, only the nodes whose own is hidden are asked."""
        whole, labels, asked = "nodes" in batch, None, batch.get("loss_mask")
        if model.takes_labels:
            hidden = _hidden_at_random(batch.labels, _MOST_SHOWN if whole else 1.0)
            labels = hide(batch.labels, hidden)
            asked = hidden[batch.nodes] if whole else asked  # A sampled batch hides its own.
        output = model(batch.x, batch.edge_index, labels)
        output = output.index_select(0, batch.nodes) if whole else output
        return masked_mean(self.target.losses(output, batch.y), asked)

    def predict(self, model: Any, batch: Data) -> Outputs:
        return self.answers(infer(model, batch.graph, batch.nodes), batch.y)

    def answers(self, chunks: Iterable[Tensor], y: Tensor) -> Outputs:
        """From the network's outputs, which may be too wide to hold all at once."""
        parts, done = [], 0
        for output in chunks:
            loss = self.target.losses(output, y[done : done + len(output)])
            parts.append(self.target.answers(output) | {"loss": loss})
            done += len(output)
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]} | {"y": y}

    def metrics(self, outputs: Outputs) -> Metrics:
        return self.target.metrics(outputs)

    def quality(self, metrics: Metrics) -> float:
        return self.target.quality(metrics)


class ByAccuracy(NodeObjective):
    """Chooses the epoch by accuracy, as the published recipes do."""

    def metrics(self, outputs: Outputs) -> Metrics:
        return super().metrics({k: v for k, v in outputs.items() if k != "chances"})

    def quality(self, metrics: Metrics) -> float:
        """Accuracy on a few hundred nodes is noisy and often tied; the loss steadies it."""
        return metrics["micro_f1"] - 0.2 * metrics["log_loss"]


def _hidden_at_random(labels: Tensor, most_shown: float) -> Tensor:
    draws = torch.rand(len(labels) + 2, device=labels.device)
    shown = (_LEAST_SHOWN + (most_shown - _LEAST_SHOWN) * draws[0]) * (draws[1] > _NONE_SHOWN)
    return draws[2:] >= shown


@dataclass(kw_only=True)
class Consistency(ByAccuracy):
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


class WalkSimilarity(NodeObjective):
    """Unsupervised GraphSAGE: a logistic loss that tells a `WalkLoader`'s pairs from negatives."""

    # Embeddings have length one, so a pair's logit is SHARPNESS * (cosine - MIDPOINT).
    SHARPNESS, MIDPOINT = 8.0, 0.5

    def loss(self, model: Any, batch: Data) -> Tensor:
        z, pairs = model.embed(batch.x, batch.edge_index), batch.num_pairs
        anchors, positives, negatives = z.split([pairs, pairs, len(z) - 2 * pairs])
        together = F.softplus(self.SHARPNESS * (self.MIDPOINT - (anchors * positives).sum(1)))
        apart = F.softplus(self.SHARPNESS * (anchors @ negatives.T - self.MIDPOINT)).mean(1)
        return masked_mean(together + apart, batch.get("loss_mask"))
