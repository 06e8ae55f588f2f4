"""What is said of a log before it is trained on or scored, beyond what its reader found."""

import numpy as np

from pyg_gnn.data.clicks.encoder import Encoder, Rows
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data_check import DataCheck
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.errors import InputError
from pyg_gnn.io.table import quote
from pyg_gnn.io.times import (
    DAY_MS,
    MINUTE_MS,
    SECOND_MS,
    describe_duration,
    describe_period,
    time_step,
)
from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.network import Shape

_ENOUGH = 20  # items or sessions, for a share of them to mean something


def check_training(
    config: SessionConfig, dataset: SessionDataset, split: dict[str, np.ndarray]
) -> DataCheck:
    log, source = dataset.click_log, config.data or config.clicks or "DataFrames"
    named = source if isinstance(source, str) else ", ".join(source)
    check = DataCheck({"data": "a generated demo shop" if source == "demo" else named}) | log.check
    covered = log.purchases.covered if log.purchases else None
    usable = dataset.len() if covered is None else covered.sum()
    check.count("sessions left out by min_clicks or sample", usable - len(dataset))
    check.notes |= {"sessions": len(dataset), "sessions that buy": int(dataset.y.count_nonzero())}
    check.notes["a score is"] = (
        "the chance to buy, given the clicks so far (live)"
        if config.live
        else "the chance that a whole session bought (finished)"
    )
    sizes = ", ".join(f"{len(positions):,} {name}" for name, positions in split.items())
    check.notes[f"{config.split} split, seed {config.seed}"] = sizes
    if log.time is not None:
        for name, positions in split.items():
            if config.split == "time" and len(starts := log.time[log.click_ptr[positions]]):
                check.notes[f"{name} sessions begin"] = describe_period(starts.min(), starts.max())
        if (step := time_step(log.time)) >= MINUTE_MS and config.model == "purchase":
            check.attention.append(
                f"The clicks' times are exact only to {describe_duration(step)}, so the model "
                "learns little from the time spent on an item. Finer times would help."
            )
    _check_telltale_items(dataset.at(split["train"]), check)
    return check


def check_inputs(log: ClickLog, config: SessionConfig, shape: Shape, encoder: Encoder) -> None:
    """Refuse clicks that lack what the model was trained with."""
    if shape.needs_time and log.time is None:
        raise InputError(
            "The model was trained with click times, and these clicks have none. Add the "
            "column, or name it with --column time=NAME."
        )
    if shape.needs_time and log.time is not None:
        _refuse_coarse_times(log, log.time, shape.time_step)
    needs_category = config.model == "purchase" and len(encoder.categories.ids) > 1
    waived = config.read.columns.get("category") == "none"
    if needs_category and not (log.has_category_column or waived):
        raise InputError(
            "The model was trained with categories, and these clicks have none. Name them with "
            "--column category=NAME, or score without them with --column category=none."
        )


def check_ids(log: ClickLog, rows: Rows, config: SessionConfig, encoder: Encoder) -> DataCheck:
    """Count the items and categories that the model does not know."""
    check = DataCheck()
    for name, ids, found, known in (
        ("items", log.item_ids, rows.items, encoder.items.ids),
        ("categories", log.category_ids, rows.categories[1:], encoder.categories.ids),
    ):
        unknown = check.notes[f"{name} not seen in training"] = int((found == 0).sum())
        if len(ids) < _ENOUGH or not len(known) or unknown < 0.95 * len(ids):
            continue
        problem = (
            f"The model knows next to none of these {name}: it was trained on ones such as "
            f"{quote(known[0])}, and these are such as {quote(ids[int(found.argmin())])}."
        )
        if config.model == "purchase":
            check.attention.append(f"{problem} They are scored as the shop's average ones.")
        elif name == "items":
            raise InputError(f"{problem} It goes by items alone: spell them alike, or train anew.")
    return check


def _refuse_coarse_times(log: ClickLog, time: np.ndarray, trained_step: int) -> None:
    """Rounding makes dwell times zero, which the model has learned to take for a robot's."""
    step = time_step(time)
    if step < 5 * max(trained_step, 2 * SECOND_MS):
        return
    instant = np.diff(time) == 0
    instant[log.click_ptr[1:-1] - 1] = False  # from one session to the next
    # A few clicks typed by hand may well fall on the hour.
    if instant.sum() >= (1 if step == DAY_MS else 10) or (step == DAY_MS and len(time) >= _ENOUGH):
        raise InputError(
            f"These clicks' times are rounded to {describe_duration(step)} or more, and the model "
            "was trained on finer ones, so every score would be wrong. Export the times in full "
            "(a spreadsheet rounds them to such as 1.39641E+12), name a finer column with "
            "--column time=NAME, or train on times like these."
        )


def _check_telltale_items(train: SessionDataset, check: DataCheck) -> None:
    """An item that only buyers see, and most of them do, is a page of the checkout."""
    items, bought = train.fields["x"].numpy().ravel(), train.fields["y"].numpy()
    buyers = train.at(train.positions[bought[train.positions]])
    among_buyers = np.bincount(items[buyers.node_positions])
    item = int(among_buyers.argmax())
    if among_buyers[item] < max(len(buyers) / 2, _ENOUGH):
        return
    if among_buyers[item] > 0.95 * np.count_nonzero(items[train.node_mask] == item):
        check.attention.append(
            f"The item {quote(train.click_log.item_ids[item])} is in {among_buyers[item]:,} of the "
            f"{len(buyers):,} training sessions that buy, and in next to no other. If it is a page "
            "of the checkout, it gives the answer away: remove its rows."
        )
