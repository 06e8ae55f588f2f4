"""Refusing labels and model outputs that a classification loss would take without complaint."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

from pyg_gnn.errors import InputError

_SQUASHING = ("SigmoidBackward", "SoftmaxBackward", "ExpBackward")
_KEEPING = (  # steps after which a probability is still one
    *("View", "Squeeze", "Unsqueeze", "Reshape", "Select", "Slice", "Index"),
    *("Clone", "Clamp", "ToCopy"),
)


def check_labels(logits: Tensor, labels: Tensor) -> None:
    """`logits` are [rows] for two classes or [rows, classes], and `labels` [rows]."""
    classes = 2 if logits.dim() == 1 else logits.shape[1]
    if not len(labels):
        return
    low, high = (labels.byte() if labels.dtype == torch.bool else labels).aminmax()
    whole = not labels.is_floating_point() or not labels.frac().any()
    if not (whole and low.item() >= 0 and high.item() < classes):
        outputs = "one logit" if logits.dim() == 1 else f"{classes} logits"
        raise InputError(
            f"y runs from {low.item():g} to {high.item():g}{'' if whole else ' with fractions'}, "
            f"but the model gives {outputs} a row, for whole labels from 0 to {classes - 1}. "
            "Number the classes from 0, and leave unlabelled rows out with a mask. For another "
            "kind of target, pass an objective= of your own."
        )


def check_logits(output: Tensor, run_again: Callable[[], Tensor]) -> None:
    """Refuse a model that ends in a sigmoid or a softmax, which autograd's record shows.

    `run_again` calls the model, uncompiled, if `output` has no such record to read.
    """
    if not output.numel() or not 0 <= output.min().item() <= output.max().item() <= 1:
        return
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
