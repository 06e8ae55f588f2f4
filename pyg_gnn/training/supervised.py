"""The objective of `fit` for a user's own model: predicting `batch.y`."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from pyg_gnn.errors import InputError
from pyg_gnn.ops.checks import is_capturing
from pyg_gnn.training.batches import labelled_part
from pyg_gnn.training.objective import (
    Metrics,
    Objective,
    Outputs,
    call_model,
    masked_mean,
    uncompiled,
)
from pyg_gnn.training.targets import Regression, Target, target_of

Measure = Callable[[Tensor, Tensor], Any]  # of the model's output and the truth
Measures = Mapping[str, Measure] | Sequence[Measure]

_SQUASHING = ("SigmoidBackward", "SoftmaxBackward", "ExpBackward")
_KEEPING = (  # steps after which a probability is still one
    *("View", "Squeeze", "Unsqueeze", "Reshape", "Select", "Slice", "Index"),
    *("Clone", "Clamp", "ToCopy"),
)


class Supervised(Objective):
    """The first batch tells the kind of target. If it has a `loss_mask`, only those rows count.

    Args:
        loss: In place of the target's usual one. The lowest validation loss then chooses the epoch.
        metrics: Beside the usual ones, by name or as functions that have one.
    """

    def __init__(self, loss: Measure | None = None, metrics: Measures = ()) -> None:
        if not isinstance(metrics, Mapping):
            functions: Any = metrics if isinstance(metrics, list | tuple) else [metrics]
            metrics = {_name_of(function): function for function in functions}
            if len(metrics) < len(functions):
                raise InputError("Two metrics have one name. Pass a dict that names each.")
        for function in (*metrics.values(), *filter(None, [loss])):
            if not callable(function) or isinstance(function, type):
                raise InputError(f"Got {function!r}, expected a function of the output and y.")
        self.own_loss, self.own_metrics, self.capturable = loss, metrics, loss is None
        self.target: Target | None = None
        self.device: torch.device | str = "cpu"

    def loss(self, model: Module, batch: Any) -> Tensor:
        output, y, mask = self._forward(model, batch)
        if y is None:
            raise InputError("The batch has no y. Add it, or pass an objective= of your own.")
        if not is_capturing(output):
            counted = (output, y) if mask is None else (output[mask], y[mask])
            if not _is_labelled(counted[1]).any():
                return output.sum() * 0
            if self.own_loss is None:
                self._learn_target(*counted)
        return self._mean_loss(output, y, mask)

    def predict(self, model: Module, batch: Any) -> Outputs:
        output, y, mask = self._forward(model, batch)
        outputs = {"logits": output} | ({} if y is None else {"y": y})
        return outputs if mask is None else {key: rows[mask] for key, rows in outputs.items()}

    def metrics(self, outputs: Outputs) -> Metrics:
        labelled = _is_labelled(outputs["y"])
        output, y = outputs["logits"][labelled].float(), outputs["y"][labelled]
        target = target_of(output, y) if self.own_loss else self._learn_target(output, y)
        # With another loss than a distance, an output may be a margin or a log-rate, not y itself.
        unlike_y = self.own_loss and not re.search("(?i)mse|l1|huber", _name_of(self.own_loss))
        applies = target.fits(output, y) and not (unlike_y and isinstance(target, Regression))
        found = target.metrics(output.numpy(), y.numpy()) if applies else {}
        with torch.no_grad():
            loss = self._mean_loss(output.to(self.device), y.to(self.device), None)
        found["loss" if self.own_loss else target.loss_name] = loss.item()
        return found | {name: float(f(output, y)) for name, f in self.own_metrics.items()}

    def quality(self, metrics: Metrics) -> float:
        if self.own_loss or self.target is None:
            return -metrics["loss"]
        name = self.target.maximized
        return metrics[name] if name else -metrics[self.target.loss_name]

    def _forward(self, model: Module, batch: Any) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The output, the truth in a shape that suits it, and the mask."""
        node_type, part = labelled_part(batch)

        def run(model: Module) -> Any:
            output = call_model(model, batch)
            return output.get(node_type, output) if isinstance(output, dict) else output

        if not isinstance(output := run(model), Tensor):
            raise InputError(
                f"The model returns a {type(output).__name__}, expected a tensor. Return that "
                "alone, or pass an objective= of your own."
            )
        raw, output = output, output.squeeze(1) if output.dim() == 2 else torch.atleast_1d(output)
        if (y := getattr(part, "y", None)) is not None:
            if y.numel() not in (output.numel(), len(output)):
                raise InputError(
                    f"The model gives {list(output.shape)}, but y is {list(y.shape)}. Give each "
                    "row one class or a value for each output, or pass an objective= of your own."
                )
            y = y.reshape(output.shape if y.numel() == output.numel() else -1)
        if (mask := getattr(part, "loss_mask", None)) is not None:
            mask = mask.bool()
        doubtful = not (self.own_loss or is_capturing(output)) and _is_within_unit_range(raw)
        if doubtful and y is not None and not self._has_amounts(y):
            _refuse_probabilities(raw, lambda: run(uncompiled(model)))
        self.device = output.device if self.own_loss else "cpu"  # A loss may hold class weights.
        return output, y, mask

    def _learn_target(self, output: Tensor, y: Tensor) -> Target:
        """Refuse the labels that the usual loss would take in silence."""
        target = self.target or target_of(output, y)
        doubtful = isinstance(target, Regression) and not self._has_amounts(y)
        if doubtful or not target.fits(output, y):
            raise _unusable_labels(output, y)
        self.target = target
        return target

    def _has_amounts(self, y: Tensor) -> bool:
        """Whole numbers such as -1 and 1 may well be classes, so it takes a fraction to tell."""
        if self.target is not None:
            return isinstance(self.target, Regression)
        return y.is_floating_point() and bool(y.nan_to_num().frac().any())

    def _mean_loss(self, output: Tensor, y: Tensor, mask: Tensor | None) -> Tensor:
        if self.own_loss is not None:
            are_classes = y.shape != output.shape and not y.is_floating_point()
            y = y.long() if are_classes else y.to(output.dtype)
            rows = _is_labelled(y) if mask is None else mask & _is_labelled(y)
            return self.own_loss(output[rows], y[rows]).mean()
        if mask is not None:
            mask = mask.view(-1, *[1] * (y.dim() - 1)).expand(y.shape)
        if y.is_floating_point():  # NaN is a missing value.
            mask = ~y.isnan() if mask is None else mask & ~y.isnan()
        y = y if mask is None else y.masked_fill(~mask, 0)  # Such rows may hold any label.
        return masked_mean(self.target.losses(output, y), mask)  # type: ignore[union-attr]


def _is_labelled(y: Tensor) -> Tensor:
    """[rows] whether any value is there. NaN differs from itself."""
    return y == y if y.dim() == 1 else (y == y).flatten(1).any(1)


def _name_of(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _unusable_labels(output: Tensor, y: Tensor) -> InputError:
    values = y[y == y].float()
    return InputError(
        f"y runs from {values.min():g} to {values.max():g}, and the model gives "
        f"{output[0].numel()} output(s) a row. Number the classes from 0, and leave unlabelled "
        "rows out with a mask. For amounts, pass loss=torch.nn.functional.mse_loss."
    )


def _is_within_unit_range(output: Tensor) -> bool:
    return output.numel() > 0 and output.min().item() >= 0 and output.max().item() <= 1


def _refuse_probabilities(output: Tensor, run_again: Callable[[], Tensor]) -> None:
    """Refuse a model that ends in a sigmoid or a softmax, which autograd's record shows.

    `run_again` calls the model, uncompiled, if `output` has no such record to read.
    """
    step = output.grad_fn
    if step is None or "Compiled" in step.name():
        with torch.enable_grad(), suppress(RuntimeError):  # Not every model runs with gradients.
            step = run_again().grad_fn
    while step is not None and step.name().startswith(_KEEPING):
        step = step.next_functions[0][0]
    if step is not None and step.name().startswith(_SQUASHING):
        raise InputError(
            "The model returns probabilities, expected logits. Remove the last sigmoid or softmax "
            "from its forward: the loss applies one itself."
        )
