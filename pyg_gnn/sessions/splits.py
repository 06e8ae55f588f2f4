"""Which sessions train, validate and test, and which of their prefixes a live model sees."""

import numpy as np

from pyg_gnn.datasets import SessionDataset
from pyg_gnn.datasets.logs import spans, take_sessions
from pyg_gnn.errors import InputError
from pyg_gnn.io.click_log import ClickLog
from pyg_gnn.sessions.config import SessionConfig

# 1, 2, 3, 4, 5, 6, 8, 10, 13, ...: the same for every session, so that a prefix's length says
# nothing of what follows it, and sparse, so that a long session's prefixes cost linear time.
PREFIX_LENGTHS = np.union1d(np.arange(1, 7), (1.3 ** np.arange(54)).astype(np.int64))
ALL_PREFIXES = 2_000_000  # beyond this many, a random sample of them is as good

Prefixes = tuple[ClickLog, np.ndarray]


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
        order = np.random.default_rng(config.seed).permutation(positions)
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


def checked_prefixes(
    dataset: SessionDataset, split: dict[str, np.ndarray], seed: int
) -> dict[str, Prefixes]:
    prefixes = {n: live_prefixes(dataset.click_log, at, seed) for n, at in split.items() if len(at)}
    remedy = "Check that the buys' times come after the clicks', in the same time zone."
    for name, (_, parent) in prefixes.items():
        require_both_classes(f"{name} prefixes", dataset.fields["y"].numpy()[parent], remedy)
    return prefixes


def live_prefixes(log: ClickLog, sessions: np.ndarray, seed: int = 0) -> Prefixes:
    """The beginnings of `sessions` that end before their first buy, and the session of each."""
    if log.time is None or log.purchases is None or log.purchases.first_time is None:
        lacking, role = ("click", "time") if log.time is None else ("buy", "buy_time")
        raise InputError(
            f"--live needs the time of each {lacking}. Add that column, name it with "
            f"--column {role}=NAME, or drop --live."
        )
    start = log.click_ptr[sessions]
    seen = log.click_ptr[sessions + 1] - start
    if len(buyers := np.flatnonzero(log.purchases.bought[sessions])):
        rows, ptr = spans(start[buyers], seen[buyers])
        early = log.time[rows] < np.repeat(log.purchases.first_time[sessions[buyers]], seen[buyers])
        seen[buyers] = np.add.reduceat(early, ptr[:-1])
    count = np.searchsorted(PREFIX_LENGTHS, seen, side="right")
    parent, clicks = np.repeat(sessions, count), PREFIX_LENGTHS[spans(0 * count, count)[0]]
    if len(parent) > (limit := max(ALL_PREFIXES, len(sessions))):
        kept = np.random.default_rng(seed).random(len(parent)) < limit / len(parent)
        parent, clicks = parent[kept], clicks[kept]
    return take_sessions(log, parent, clicks), parent
