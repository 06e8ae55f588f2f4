"""What is asked of a node: a class, a number, or several labels.

`y` is [nodes] classes with -1 for none, or [nodes, outputs] values with NaN for none.
"""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.data.graph.classes import (
    Classes,
    LabelKind,
    amounts_of,
    check_classes,
    check_label_sets,
    label_sets,
    labels_in,
)
from pyg_gnn.data.graph.node_graph import NodeGraph
from pyg_gnn.data.splits import TRAIN
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import as_given
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import TEXT
from pyg_gnn.nodes.decisions import RARE, best_threshold, class_offsets
from pyg_gnn.training.metrics import f1_scores, label_f1_scores, ranking_scores
from pyg_gnn.training.objective import Metrics, Outputs

MAX_RANKED_CLASSES = 64  # With more, the probabilities of held-out nodes are not kept.
_LOSS_WEIGHT = 0.2  # in a model's quality, of its loss as a share of that without a model
_WORST_LOSS = math.log(1e4)  # of a node whose class no training node has


@dataclass(frozen=True, kw_only=True)
class NodeTarget(ABC):
    """All of it is fitted on the training nodes, but for the `offsets`, which validation sets."""

    kind: ClassVar[LabelKind]
    names: list[str] = field(default_factory=list)  # of the network's outputs
    means: list[float] = field(default_factory=list)  # each one's share, or the mean of a number
    offsets: list[float] = field(default_factory=list)  # added to the outputs to decide
    label_type: str | None = None  # the integer type that the labels came in, if any

    @classmethod
    @abstractmethod
    def fit(cls, graph: NodeGraph, parts: np.ndarray, read: ReadOptions) -> tuple[Self, DataCheck]:
        """Refuses labels that nothing could be learned from."""

    @abstractmethod
    def y(self, graph: NodeGraph, read: ReadOptions) -> Tensor: ...

    @abstractmethod
    def losses(self, output: Tensor, y: Tensor) -> Tensor:
        """[nodes]"""

    @abstractmethod
    def answers(self, output: Tensor) -> Outputs:
        """What is `predicted` for each node, and whatever else `columns` and `metrics` read."""

    @abstractmethod
    def columns(self, answers: Outputs) -> dict[str, pa.Array]:
        """The `answers` in the user's terms."""

    @abstractmethod
    def actual(self, graph: NodeGraph, nodes: np.ndarray, read: ReadOptions) -> pa.Array:
        """The true labels of `nodes`, written as `columns` writes the predicted ones."""

    @abstractmethod
    def metrics(self, answers: Outputs) -> Metrics:
        """The `answers` also hold `y`, and each node's `loss`."""

    @abstractmethod
    def quality(self, metrics: Metrics) -> float:
        """What chooses the epoch and the model. At best it is one."""

    @abstractmethod
    def baseline(self) -> tuple[str, Tensor]:
        """The name and the output of the best model that ignores the node."""

    def evidence(self, output: Tensor, original: Tensor) -> Tensor:
        """The number that explains a node whose `original` output has become `output`."""
        return output[original.argmax()]

    def chances(self, output: Tensor) -> Tensor:
        raise InputError("This model predicts a number, so it has no probabilities.")

    @property
    def has_rare_class(self) -> bool:
        return False

    def decided(self, output: Tensor, y: Tensor) -> Self:
        """With the `offsets` that suit these validation nodes best."""
        return self

    def _shifted(self, output: Tensor) -> Tensor:
        return output + output.new_tensor(self.offsets) if self.offsets else output


class ClassTarget(NodeTarget):
    kind = "class"

    @classmethod
    def fit(cls, graph: NodeGraph, parts: np.ndarray, read: ReadOptions) -> tuple[Self, DataCheck]:
        classes = Classes.of_training(graph, parts)
        check, sizes = check_classes(classes, parts), np.bincount(classes.labels[parts == TRAIN])
        names, shares = classes.names[: classes.num_known], (sizes / sizes.sum()).tolist()
        return cls(names=names, means=shares, label_type=graph.label_type), check

    def y(self, graph: NodeGraph, read: ReadOptions) -> Tensor:
        """Classes that the model does not know come after its own."""
        return torch.from_numpy(Classes.of(graph, self.names).labels)

    def losses(self, output: Tensor, y: Tensor) -> Tensor:
        if output.requires_grad:  # Every class of a training node is known.
            return F.cross_entropy(output, y, reduction="none")
        last = output.shape[1] - 1
        losses = F.cross_entropy(output, y.clamp(max=last), reduction="none")
        return losses.masked_fill(y > last, _WORST_LOSS)

    def answers(self, output: Tensor) -> Outputs:
        chances, predicted = self.chances(output), self._shifted(output).argmax(1)
        found = {"predicted": predicted, "confidence": chances.gather(1, predicted[:, None])[:, 0]}
        return found | ({"chances": chances} if output.shape[1] <= MAX_RANKED_CLASSES else {})

    def columns(self, answers: Outputs) -> dict[str, pa.Array]:
        names = as_given(pa.array(self.names, TEXT), self.label_type)
        confidence = pa.array(answers["confidence"].numpy())
        return {"label": names.take(answers["predicted"].numpy()), "confidence": confidence}

    def actual(self, graph: NodeGraph, nodes: np.ndarray, read: ReadOptions) -> pa.Array:
        names = pa.array(graph.classes, TEXT)
        with suppress(pa.ArrowInvalid):  # Other data may have classes that are no numbers.
            names = as_given(names, self.label_type)
        return names.take(graph.labels[nodes])

    def metrics(self, answers: Outputs) -> Metrics:
        """Of two classes, the rarer is the one to find. Of more, each is, and the mean is taken."""
        y = answers["y"].numpy()
        found = f1_scores(y, answers["predicted"].numpy())
        found["log_loss"] = answers["loss"].mean().item()
        if "chances" not in answers:
            return found
        chances = answers["chances"].numpy()
        sought = [self.rarest] if chances.shape[1] == 2 else np.arange(chances.shape[1])
        return found | ranking_scores(y[:, None] == sought, chances[:, sought])

    def quality(self, metrics: Metrics) -> float:
        """Average precision sees a rare class that is never the likeliest. The loss steadies it."""
        overall = metrics.get("auc", math.nan) if len(self.names) == 2 else math.nan
        by_class = metrics.get("average_precision", math.nan)
        overall = metrics["micro_f1"] if math.isnan(overall) else overall
        by_class = metrics["macro_f1"] if math.isnan(by_class) else by_class
        return (overall + by_class) / 2 - _LOSS_WEIGHT * metrics["log_loss"] / _entropy(self.means)

    def baseline(self) -> tuple[str, Tensor]:
        return "the commonest class", torch.tensor(self.means).log()

    def evidence(self, output: Tensor, original: Tensor) -> Tensor:
        """The log-odds of the predicted class."""
        chosen = self._shifted(original).argmax()
        return output[chosen] - output[torch.arange(len(output)) != chosen].logsumexp(0)

    def chances(self, output: Tensor) -> Tensor:
        return output.softmax(1)

    @property
    def rarest(self) -> int:
        return len(self.names) - 1 - int(np.argmin(self.means[::-1] or [0]))

    @property
    def has_rare_class(self) -> bool:
        return min(self.means, default=1) < RARE

    def decided(self, output: Tensor, y: Tensor) -> Self:
        offsets = class_offsets(y.numpy(), output.numpy(), np.array(self.means))
        return replace(self, offsets=offsets.tolist() if offsets.any() else [])


@dataclass(frozen=True, kw_only=True)
class NumberTarget(NodeTarget):
    """The network learns the standardised number."""

    kind = "number"
    spread: float = 1.0

    @classmethod
    def fit(cls, graph: NodeGraph, parts: np.ndarray, read: ReadOptions) -> tuple[Self, DataCheck]:
        amounts = amounts_of(graph, read)
        known = amounts[parts == TRAIN]
        if len(np.unique(known)) < 2:
            raise InputError(f"The labels of the {len(known):,} training nodes do not differ.")
        span = f"numbers from {np.nanmin(amounts):.6g} to {np.nanmax(amounts):.6g}"
        check = DataCheck({"labelled nodes": int((graph.labels >= 0).sum()), "labels": span})
        return cls(names=["label"], means=[float(known.mean())], spread=float(known.std())), check

    def y(self, graph: NodeGraph, read: ReadOptions) -> Tensor:
        standardised = (amounts_of(graph, read) - self.means[0]) / self.spread
        return torch.from_numpy(standardised).float()[:, None]

    def losses(self, output: Tensor, y: Tensor) -> Tensor:
        return (output - y)[:, 0].square()

    def answers(self, output: Tensor) -> Outputs:
        return {"predicted": output[:, 0]}

    def columns(self, answers: Outputs) -> dict[str, pa.Array]:
        return {"label": pa.array(self.in_units(answers["predicted"]))}

    def actual(self, graph: NodeGraph, nodes: np.ndarray, read: ReadOptions) -> pa.Array:
        return pa.array(amounts_of(graph, read)[nodes])

    def metrics(self, answers: Outputs) -> Metrics:
        y = self.in_units(answers["y"][:, 0])
        errors = self.in_units(answers["predicted"]) - y
        squared = float(np.mean(errors**2))
        r2 = 1 - squared / float(y.var()) if np.ptp(y) else math.nan
        return {"rmse": math.sqrt(squared), "mae": float(np.abs(errors).mean()), "r2": r2}

    def quality(self, metrics: Metrics) -> float:
        return 1 - metrics["rmse"] / self.spread

    def baseline(self) -> tuple[str, Tensor]:
        return "the mean", torch.zeros(1)

    def evidence(self, output: Tensor, original: Tensor) -> Tensor:
        return output[0] * self.spread

    def in_units(self, standardised: Tensor) -> np.ndarray:
        return standardised.double().numpy() * self.spread + self.means[0]


class LabelSetTarget(NodeTarget):
    """Each label is a question of its own, with the answer yes or no."""

    kind = "labels"

    @classmethod
    def fit(cls, graph: NodeGraph, parts: np.ndarray, read: ReadOptions) -> tuple[Self, DataCheck]:
        cells, counts = np.unique(graph.labels[parts == TRAIN], return_counts=True)
        sets = [graph.classes[cell] for cell in cells]
        names = sorted({label for own in sets for label in labels_in(own)})
        shares = counts @ label_sets(sets, names) / counts.sum()
        return cls(names=names, means=shares.tolist()), check_label_sets(graph, names)

    def y(self, graph: NodeGraph, read: ReadOptions) -> Tensor:
        none = np.full((1, len(self.names)), np.nan, np.float32)
        return torch.from_numpy(
            np.vstack([label_sets(graph.classes, self.names), none])[graph.labels]
        )

    def losses(self, output: Tensor, y: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(output, y, reduction="none").mean(1)

    def answers(self, output: Tensor) -> Outputs:
        return {"predicted": self._shifted(output) > 0, "chances": self.chances(output)}

    def columns(self, answers: Outputs) -> dict[str, pa.Array]:
        """The confidence is that of the whole set."""
        said, chances = answers["predicted"], answers["chances"]
        sets, place = np.unique(said.numpy(), axis=0, return_inverse=True)
        written = pa.array(["|".join(np.array(self.names)[own]) for own in sets], TEXT)
        confidence = chances.where(said, 1 - chances).prod(1).numpy()
        return {"label": written.take(place.ravel()), "confidence": pa.array(confidence)}

    def actual(self, graph: NodeGraph, nodes: np.ndarray, read: ReadOptions) -> pa.Array:
        written = ["|".join(sorted(labels_in(cell))) for cell in graph.classes]
        return pa.array(written, TEXT).take(graph.labels[nodes])

    def metrics(self, answers: Outputs) -> Metrics:
        y, loss = answers["y"].numpy() > 0, {"log_loss": answers["loss"].mean().item()}
        found = label_f1_scores(y, answers["predicted"].numpy()) | loss
        return found | ranking_scores(y, answers["chances"].numpy())

    def quality(self, metrics: Metrics) -> float:
        without_model = _entropy([*self.means, *(1 - p for p in self.means)]) / len(self.means)
        loss = _LOSS_WEIGHT * metrics["log_loss"] / without_model
        return np.nan_to_num(metrics["average_precision"]) - loss

    def baseline(self) -> tuple[str, Tensor]:
        return "the commonest labels", torch.tensor(self.means).logit(1e-6)

    def chances(self, output: Tensor) -> Tensor:
        return output.sigmoid()

    @property
    def has_rare_class(self) -> bool:
        return min(self.means) < RARE

    def decided(self, output: Tensor, y: Tensor) -> Self:
        columns = zip(y.T.numpy() > 0, output.T.numpy(), self.means, strict=True)
        lines = [best_threshold(t, z, macro=False) * (share < RARE) for t, z, share in columns]
        return replace(self, offsets=[-line for line in lines])


def _entropy(shares: list[float]) -> float:
    return -sum(share * math.log(share) for share in shares if share) or 1.0


TARGETS: dict[str, type[NodeTarget]] = {
    target.kind: target for target in (ClassTarget, NumberTarget, LabelSetTarget)
}
