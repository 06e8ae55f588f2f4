"""Reading a later log as the log of training was read."""

from dataclasses import replace
from typing import Any

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.io.headers import TrainedOptions
from pyg_gnn.io.options import ReadOptions


def as_in_training(
    asked: ReadOptions, inferred: dict[str, Any], rounded: bool, *, splitting: bool = False
) -> ReadOptions:
    """With what the tables of training showed, as one session alone cannot.

    That is whether times are `rounded`, and what the reader has `inferred`: the tables' `headers`,
    a compound key in `columns`, a `session_gap`, and the `event_names` of numbered events.
    """
    columns = inferred.get("columns", {}) | asked.columns | ({} if splitting else {"split": "none"})
    headers = inferred.get("headers", {})
    user = headers.get("clicks", {}).get("asked", {}).get("user")
    if "columns" in inferred and "session" not in asked.columns and columns.get("user") == user:
        columns.pop("user", None)  # That column is now a part of the session's key.
    gap = inferred.get("session_gap") if asked.session_gap is None else asked.session_gap
    rounded = rounded or asked.rounded_times
    changes = {"columns": columns, "session_gap": gap, "rounded_times": rounded}
    names = inferred.get("event_names", {})
    return TrainedOptions(**dict(asked) | changes, headers=headers, event_names=names)


def unlabelled(options: ReadOptions) -> ReadOptions:
    """Options that are so already stay the same object, with all that it remembers."""
    if options.columns.get("label") == "none":
        return options
    return options.replace(columns=options.columns | {"label": "none"})


def after_training(earlier: dict[str, Any], log: ClickLog) -> ClickLog:
    """A log that an `earlier` model's `inferred` has helped to read, with all that either shows."""
    headers = earlier.get("headers", {}) | log.inferred.get("headers", {})
    if before := earlier.get("headers", {}).get("clicks"):  # `as_in_training` may drop its user.
        now = headers["clicks"]
        headers["clicks"] = now | {"asked": before["asked"] | now["asked"]}
    return replace(log, inferred=earlier | log.inferred | {"headers": headers})
