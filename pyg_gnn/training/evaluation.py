"""Predictions and metrics over a whole data set, shared among the ranks."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.nn import Module

from pyg_gnn.errors import InputError
from pyg_gnn.loaders.base import Loader
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.progress import progress
from pyg_gnn.training import ranks
from pyg_gnn.training.batches import Batches, as_batches
from pyg_gnn.training.objective import Metrics, Objective, Outputs
from pyg_gnn.training.supervised import Measure, Measures, Supervised

BATCH_SIZE = 4096


def evaluate(
    model: Module,
    data: Any,
    objective: Objective | None = None,
    *,
    loss: Measure | None = None,
    metrics: Measures = (),
) -> Metrics:
    """The metrics of `model` on a data set, a loader, or the `test_mask` of one graph."""
    objective = choose_objective(model, objective, loss, metrics)
    return objective.metrics(predict(model, data, objective))


@sharing_cores()
@torch.no_grad()
def predict(model: Module, data: Any, objective: Objective | None = None) -> Outputs:
    """The objective's outputs for all of `data`, in order, on the host."""
    objective, device = choose_objective(model, objective), next(model.parameters()).device
    stream, shared = _own_share(as_batches(data, BATCH_SIZE, device, mask="test_mask"))
    was_training = model.training
    model.eval()
    try:
        outputs = join_outputs([objective.predict(model, batch) for batch in stream])
    finally:
        model.train(was_training)
    parts = ranks.gather(outputs)
    if not shared and all(_same_rows(parts[0], part) for part in parts[1:]):
        parts = parts[:1]  # every rank was given the whole, such as one graph
    outputs = join_outputs([part for part in parts if part])
    if not outputs:
        raise InputError("There is nothing to score: the data has no examples.")
    return outputs


def choose_objective(
    model: Module, objective: Objective | None, loss: Measure | None = None, metrics: Measures = ()
) -> Objective:
    if objective is None and isinstance(own := getattr(model, "objective", None), Objective):
        objective = own
    if objective is not None and (loss is not None or metrics):
        raise InputError("An objective has its own loss and metrics. Pass it or them, not both.")
    return objective or Supervised(loss, metrics)


def _own_share(batches: Batches) -> tuple[Iterable[Any], bool]:
    """This rank's batches, and whether they were divided here."""
    rank, world = ranks.rank(), ranks.world_size()
    if isinstance(batches, Loader):
        plan = batches.plan()
        share = plan[len(plan) * rank // world : len(plan) * (rank + 1) // world]
        shown = progress(share, description="Scoring") if len(share) > 1 else share
        return map(batches.collate, shown), True
    if world > 1 and (part := batches.share(rank, world)) is not None:
        return part, True
    return batches, False


def _same_rows(first: Outputs, second: Outputs) -> bool:
    """In any order, and nearly: loaders may shuffle, and two GPUs differ in the last bits."""

    def values(outputs: Outputs) -> list[torch.Tensor]:
        return [rows.double().flatten().sort().values for rows in outputs.values()]

    return first.keys() == second.keys() and all(
        a.shape == b.shape and torch.allclose(a, b, rtol=1e-3, atol=1e-4, equal_nan=True)
        for a, b in zip(values(first), values(second), strict=True)
    )


def join_outputs(parts: Sequence[Outputs]) -> Outputs:
    if len(parts) == 1:
        return {key: tensor.cpu() for key, tensor in parts[0].items()}
    return {key: torch.cat([part[key] for part in parts]).cpu() for key in (parts or [{}])[0]}
