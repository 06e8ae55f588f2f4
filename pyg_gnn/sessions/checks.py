"""What is said of a log before it is trained on or scored, beyond what its reader found."""

import numpy as np

from pyg_gnn.data.clicks.coarse_times import refuse_coarse_times
from pyg_gnn.data.clicks.encoder import Lookups, SessionEncoder
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.splits import Split
from pyg_gnn.data_check import DataCheck
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.errors import InputError
from pyg_gnn.io.table import quote, thinned
from pyg_gnn.io.times import (
    MINUTE_MS,
    describe_duration,
    time_step,
)
from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.network import Shape

_ENOUGH = 20  # items or sessions, for a share of them to mean something


def check_training(config: SessionConfig, dataset: SessionDataset, split: Split) -> DataCheck:
    """Each part of the split must be empty, or have sessions that buy and sessions that do not."""
    log, flags = dataset.click_log, {"validation": "--val-fraction", "test": "--test-fraction"}
    require_both_classes("sessions", dataset.values("y"), "Check the purchases.")
    for part in (part for part, size in split.sizes.items() if size or part == "train"):
        remedy = f"raise {flags[part]} or set it to 0" if part in flags else "hold out less"
        remedy = f"Bring more sessions, try another --split, or {remedy}."
        require_both_classes(f"{part} sessions", log.fields["bought"][split.rows(part)], remedy)
    check = DataCheck()
    check.notes["a score is"] = (
        "the chance to buy, given the clicks so far (live)"
        if config.live
        else "the chance that a whole session bought (finished)"
    )
    step = 0 if log.time is None or config.model != "purchase" else time_step(log.time)
    if step >= MINUTE_MS:
        check.attention.append(
            f"The clicks' times are exact only to {describe_duration(step)}, so the model "
            "learns little from the time spent on an item. Finer times would help."
        )
    _check_telltale_items(dataset.at(split.rows("train")), check)
    return check


def require_both_classes(name: str, labels: np.ndarray, remedy: str) -> None:
    if labels.all() or not labels.any():
        which = "all buy" if labels.any() else "have no purchases"
        raise InputError(f"The {len(labels):,} {name} {which}; expected both kinds. {remedy}")


def check_inputs(
    log: ClickLog, config: SessionConfig, shape: Shape, encoder: SessionEncoder
) -> None:
    """Refuse clicks that lack what the model was trained with."""
    if shape.needs_time and log.time is None:
        raise InputError(
            "The model was trained with click times, and these clicks have none. Add the "
            "column, or name it with --column time=NAME."
        )
    if shape.needs_time:
        refuse_coarse_times(log, shape.time_step, "train on times like these")
    learned = [*encoder.scalers, *(n for n, v in encoder.vocabularies.items() if len(v.ids) > 1)]
    inputs = encoder.inputs
    learned += ["event"] * (len(inputs.events) > 1) + ["user"] * inputs.to_read.users
    for name in learned if config.model == "purchase" else ():
        if name not in log.fields and config.read.columns.get(name) != "none":
            raise InputError(
                f"The model was trained with {_plural(name)}, and these clicks have none. Name "
                f"them with --column {name}=NAME, or score without them with --column {name}=none."
            )


def check_ids(
    log: ClickLog, lookups: Lookups, config: SessionConfig, encoder: SessionEncoder
) -> DataCheck:
    """Count the items, categories and other values that the model does not know."""
    check = DataCheck()
    for field, rows in lookups.ids.items():
        name, ids, known = _plural(field), log.ids.get(field, ()), encoder.vocabularies[field].ids
        found = rows[len(rows) - len(ids) :]  # without the row of a missing value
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
    for role, rows in lookups.inputs.rows.items():
        lacking = int((rows[:-1] < 0).sum()) - (role == "item" and log.has_itemless_events)
        meaning = f"Their attributes count as missing. Give them with --{role}s."
        notable = (len(rows) - 1) * (lacking > len(rows) / 2 > _ENOUGH)
        check.count(f"{role}s without attributes", lacking, of=notable, meaning=meaning)
    if len(log.session_ids) < _ENOUGH:
        return check
    inputs = encoder.inputs
    if inputs.to_read.users and "user" in log.fields and log.fields["user"].max() < 0:
        check.attention.append("No session has a user, so all are scored as those of strangers.")
    if inputs.columns:
        sample = log.take(thinned(np.arange(len(log.session_ids)), 2000)).other_columns()
        unused = [name for name in inputs.left_out if name in sample.texts]
        check |= inputs.columns.check(sample.without(unused), inputs.to_read.optional)
    return check


def _plural(name: str) -> str:
    return f"{name[:-1]}ies" if name.endswith("y") else f"{name}s"


def _check_telltale_items(train: SessionDataset, check: DataCheck) -> None:
    """An item that only buyers see, and most of them do, is a page of the checkout."""
    buyers = train.at(train.positions[train.values("y")])
    among_buyers = np.bincount(buyers.values("x").ravel())
    among_buyers[: int(train.click_log.has_itemless_events)] = 0
    item = int(among_buyers.argmax())
    if among_buyers[item] < max(len(buyers) / 2, _ENOUGH):
        return
    if among_buyers[item] > 0.95 * np.count_nonzero(train.values("x") == item):
        check.attention.append(
            f"The item {quote(train.click_log.item_ids[item])} is in {among_buyers[item]:,} of the "
            f"{len(buyers):,} training sessions that buy, and in next to no other. If it is a page "
            "of the checkout, it gives the answer away: remove its rows."
        )
