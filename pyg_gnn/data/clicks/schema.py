"""Every field of a session. This table drives reading, caching, slicing, encoding and collating.

A log's other columns reach the default model by themselves, as `numbers` and `texts`. To give a
column a role and a name of its own, add a line here and read it from the batch:

    "price": Field("node", "number", usual_names="price unit_price"),  # batch.price
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pyg_gnn.data.splits import SPLIT_COLUMNS

Level = Literal["event", "node", "edge", "session"]


@dataclass(frozen=True)
class Field:
    """
    Attributes:
        level: What has one value. A log holds a "node" field for each click, and an item's node
            takes the latest value that is not missing. A "session" column must not vary within it.
        kind: An "id" is text, which a batch holds as its row in a vocabulary (0 if unknown). A
            "number" is standardised. A field without a kind is computed, and passed on as it is.
        usual_names: Those of the log's column, the best first. They make it a `--column` role.
        in_batch: Whether a batch has it, or the name under which it does.
    """

    level: Level
    kind: Literal["id", "number"] | None = None
    usual_names: str = ""
    in_batch: bool | str = True

    @property
    def missing(self) -> Any:
        """The value of an empty cell in the log."""
        return np.float32("nan") if self.kind == "number" else np.int32(-1)


FIELDS = {
    # Every log has items, and most have times (UTC epoch milliseconds).
    "item": Field("node", "id", in_batch="x"),
    "time": Field("event", in_batch=False),
    "first_row": Field("session", in_batch=False),  # in the file, for a log of clicks alone
    # Further columns.
    "category": Field(
        "node", "id", "category category_id item_category product_category category_code cat"
    ),
    "split": Field("session", "id", SPLIT_COLUMNS, in_batch=False),
    # All else that a log tells: see inputs.py. The encoder turns these into further columns of
    # `features` and `context`, and into `tokens`.
    "event": Field("event", in_batch=False),  # its kind: a position in `ids["event"]`
    "user": Field("session"),  # a position in `ids["user"]`, or -1
    "numbers": Field("node"),  # a column for each of the log's `number_names`
    "texts": Field("node"),  # for each of its `text_names`, a position in `ids["text.NAME"]`
    "history": Field("session"),  # see history.py
    "familiarity": Field("node"),
    "event_counts": Field("node"),  # a column for each kind
    "last_events": Field("session"),  # the kinds of the last two, or -1
    "tokens": Field("node"),
    # What the buys tell. Each is absent from a log in which nothing tells it.
    "bought": Field("session", in_batch="y"),
    "item_bought": Field("node", in_batch="bought"),
    "item_count": Field("session", in_batch=False),  # distinct items bought, clicked or not
    "first_buy_time": Field("session", in_batch=False),  # `NEVER` without a buy
    "clicks_before_buy": Field("session", in_batch=False),  # all of them without a buy
    "covered": Field("session", in_batch=False),  # whether the buys cover the session's time
    # Computed with the graphs: see measurements.py.
    "edge_index": Field("edge"),
    "features": Field("node"),
    "context": Field("session"),
    # Drawn for training: see item_rates.py.
    "fold": Field("session"),
}
NO_ITEM = ""  # the id of the node on which a session's events without an item fall
NEVER = np.iinfo(np.int64).max


def column_fields() -> dict[str, Field]:
    """The fields that are read from a further column of the log."""
    return {name: field for name, field in FIELDS.items() if field.usual_names}


def batch_names() -> dict[str, str]:
    """For each field that a batch has, its name there."""
    names = {name: field.in_batch for name, field in FIELDS.items() if field.in_batch}
    return {name: shown if isinstance(shown, str) else name for name, shown in names.items()}


def batch_levels() -> dict[str, Level]:
    return {shown: FIELDS[name].level for name, shown in batch_names().items()}
