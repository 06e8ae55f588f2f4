"""Which sessions train, validate and test."""

import numpy as np

from pyg_gnn.data.splits import stratified_order
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.errors import InputError
from pyg_gnn.sessions.config import SessionConfig


def checked_split(dataset: SessionDataset, config: SessionConfig) -> dict[str, np.ndarray]:
    """Positions in the log. Each split is empty, or has sessions that buy and that do not."""
    split, labels = _split(dataset, config), dataset.fields["y"].numpy()
    require_both_classes("sessions", labels[dataset.positions], "Check the purchases.")
    flags = {"validation": "--val-fraction", "test": "--test-fraction"}
    for name, positions in split.items():
        remedy = f"raise {flags[name]} or set it to 0" if name in flags else "hold out less"
        if len(positions) or name == "train":
            remedy = f"Bring more sessions, try another --split, or {remedy}."
            require_both_classes(f"{name} sessions", labels[positions], remedy)
    return split


def _split(dataset: SessionDataset, config: SessionConfig) -> dict[str, np.ndarray]:
    """A time split trains on the first sessions and tests on the last."""
    log, positions = dataset.click_log, dataset.positions
    if config.split == "random":
        order = positions[stratified_order(dataset.y.numpy(), config.seed)[::-1]]
    elif log.time is None:
        raise InputError("--split time needs a time column in the clicks. Use --split random.")
    else:
        order = positions[np.argsort(log.time[log.click_ptr[positions]], kind="stable")]
    test, validation = (round(f * len(order)) for f in (config.test_fraction, config.val_fraction))
    parts = np.split(order, [max(len(order) - test - validation, 0), len(order) - test])
    return dict(zip(("train", "validation", "test"), map(np.sort, parts), strict=True))


def require_both_classes(name: str, labels: np.ndarray, remedy: str) -> None:
    if labels.all() or not labels.any():
        which = "all buy" if labels.any() else "have no purchases"
        raise InputError(f"The {len(labels):,} {name} {which}; expected both kinds. {remedy}")
