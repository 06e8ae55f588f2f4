"""Predictions and metrics over a whole data set, shared among the ranks."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.nn import Module

from pyg_gnn.errors import InputError
from pyg_gnn.loaders.base import Loader
from pyg_gnn.progress import progress
from pyg_gnn.training import ranks
from pyg_gnn.training.batches import as_batches
from pyg_gnn.training.objective import Classification, Metrics, Objective, Outputs

BATCH_SIZE = 4096


def evaluate(model: Module, data: Any, objective: Objective | None = None) -> Metrics:
    """The metrics of `model` on a data set, a loader, or the `test_mask` of one graph."""
    objective = objective or Classification()
    return objective.metrics(predict(model, data, objective))


@torch.no_grad()
def predict(model: Module, data: Any, objective: Objective | None = None) -> Outputs:
    """The objective's outputs for all of `data`, in order, on the host."""
    objective, device = objective or Classification(), next(model.parameters()).device
    batches = as_batches(data, BATCH_SIZE, device, mask="test_mask")
    if isinstance(batches, Loader):
        plan, rank, world = batches.plan(), ranks.rank(), ranks.world_size()
        share = plan[len(plan) * rank // world : len(plan) * (rank + 1) // world]
        shown = progress(share, description="Scoring") if len(share) > 1 else share
        stream: Iterable[Any] = map(batches.collate, shown)
    else:
        stream = batches
    was_training = model.training
    model.eval()
    try:
        outputs = join_outputs([objective.predict(model, batch) for batch in stream])
    finally:
        model.train(was_training)
    outputs = join_outputs([part for part in ranks.gather(outputs) if part])
    if not outputs:
        raise InputError("There is nothing to score: the data has no examples.")
    return outputs


def join_outputs(parts: Sequence[Outputs]) -> Outputs:
    if len(parts) == 1:
        return {key: tensor.cpu() for key, tensor in parts[0].items()}
    return {key: torch.cat([part[key] for part in parts]).cpu() for key in (parts or [{}])[0]}
