"""How popular each item is and how often it is bought, counted on training sessions only."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.launch import serial

FOLDS = 5  # a training session's `fold` is below this; every other session's equals it
RATES = ("popularity", "bought", "in a buying session", "bought, in a buying session")
PRIOR_SESSIONS = 20  # an item's rates start from the shop's, with the weight of this many sessions


def assign_folds(num_sessions: int, train: np.ndarray) -> Tensor:
    """[sessions] a fold for each position in `train`, drawn from torch's global generator."""
    fold = torch.full((num_sessions,), FOLDS, dtype=torch.uint8)
    fold[train] = torch.randint(FOLDS, (len(train),), dtype=torch.uint8)
    return fold


def item_rates(graphs: Mapping[str, Tensor], node_ptr: Tensor, num_items: int) -> Tensor:
    """[FOLDS + 1, items, RATES] logs: table `f` counts the training sessions outside fold `f`.

    A rate is relative to the shop's, so an item that was never seen gets zeros.
    """
    fields = {name: array.numpy() for name, array in graphs.items()}
    counts = np.zeros((FOLDS + 1, num_items, 3), np.int32)
    bought = fields.get("bought", np.zeros(0, bool))
    _count(node_ptr.numpy(), fields["fold"], fields["y"], fields["x"], bought, counts)
    tables, overall = torch.empty(FOLDS + 1, num_items, len(RATES)), counts.sum(0)
    for fold in range(FOLDS + 1):
        seen, buying, bought = torch.from_numpy(overall - counts[fold]).float().T
        popularity = (seen * (overall[:, 0].sum() / seen.sum().clamp(min=1))).log1p()
        rates = _lift(bought, seen, 1), _lift(buying, seen, 1), _lift(bought, buying, 0.2)
        tables[fold] = torch.stack([popularity, *rates], dim=1)
    return tables


def _lift(hits: Tensor, trials: Tensor, weight: float) -> Tensor:
    if not hits.any():
        return torch.zeros_like(hits)
    prior, usual = weight * PRIOR_SESSIONS, hits.sum() / trials.sum()
    return ((hits / usual + prior) / (trials + prior)).log()


@serial
def _count(
    ptr: np.ndarray,
    fold: np.ndarray,
    y: np.ndarray,
    item: np.ndarray,
    bought: np.ndarray,
    counts: np.ndarray,
) -> None:
    for s in range(len(fold)):
        if fold[s] < FOLDS:
            for n in range(ptr[s], ptr[s + 1]):
                counts[fold[s], item[n, 0], 0] += 1
                counts[fold[s], item[n, 0], 1] += y[s]
                if len(bought):
                    counts[fold[s], item[n, 0], 2] += bought[n]
