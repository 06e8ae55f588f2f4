"""From a shop's tables to sessions that can be split and ranked."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyg_gnn.data.clicks.attributes import read_attributes
from pyg_gnn.data.clicks.demo_events import demo_events
from pyg_gnn.data.clicks.event_names import CLICK, event_meaning
from pyg_gnn.data.clicks.input_encoder import kinds_of
from pyg_gnn.data.clicks.inputs import Inputs
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data.clicks.trained_reading import after_training, as_in_training, unlabelled
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data.features.reading import TrainedColumns
from pyg_gnn.data.splits import TRAIN
from pyg_gnn.datasets.named_logs import files_named
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import quote_some
from pyg_gnn.next_item.config import NextItemConfig
from pyg_gnn.storage.cache import fingerprint
from pyg_gnn.storage.files import Source


class Shop(NamedTuple):
    log: ClickLog
    views: list[str]  # the kinds of event that are predicted, as `kinds_of` spells them
    items: Columns | None


def read_shop(
    config: NextItemConfig, data: str | None, clicks: Any, items: Any, earlier: Any = None
) -> Examples:
    """For training, with an `earlier` model's kinds of event if any. Its data is a `Shop`."""
    if data is not None:
        clicks = files_named(data)[0]
        items = demo_events()[1] if data == "demo-events" and items is None else items
    if clicks is None:
        raise InputError("--items needs --clicks: the table of what the sessions looked at.")
    options = config.read
    if earlier is None:
        log = read_log(clicks, options, None)
        examples = examples_of(log, views := _views(log, config.read))
    else:
        options = as_in_training(options, earlier.inferred, False, splitting=True)
        log = after_training(earlier.inferred, read_log(clicks, options, earlier.encoder.kinds))
        examples = _not_counted_yet(examples_of(log, views := earlier.encoder.views), earlier)
    table = None
    if items is not None:
        table = read_attributes(items, "item", options, log.check, inferred=log.inferred)
    return replace(
        examples,
        data=Shop(log, views, table),
        fingerprints=lambda: {"clicks": fingerprint(clicks), "items": fingerprint(items)},
    )


def _not_counted_yet(examples: Examples, earlier: Any) -> Examples:
    """The earlier item graph holds the targets of its own training sessions."""
    counted = earlier.seen.among(examples, examples.check) == TRAIN
    examples.check.count("sessions left out as the earlier run has counted them", counted.sum())
    return replace(examples, labels=np.where(counted, np.int8(-1), examples.labels))


def read_log(clicks: Source, options: ReadOptions, kinds: list[str] | None) -> ClickLog:
    """A trained model gives its `kinds` of event. No purchases, users or columns are sought."""
    inputs = Inputs(events=kinds, columns=TrainedColumns(), users=False, purchases=False)
    return read_events(clicks, None, unlabelled(options), scoring=kinds is not None, inputs=inputs)


def examples_of(log: ClickLog, views: list[str]) -> Examples:
    """A session counts if it has something to predict."""
    targets = are_views(log, views)
    targets[log.click_ptr[:-1]] = False
    if not targets.any():
        raise InputError(
            "No session has a view after another click, so there is no next item. Check --column "
            "session=NAME, and name the events that are views with --set read.click_events=NAME."
        )
    counts = np.logical_or.reduceat(targets, log.click_ptr[:-1])
    log.check.notes |= {"sessions": int(counts.sum()), "next items": int(targets.sum())}
    log.check.count("sessions without a next item left out", (~counts).sum())
    return log.examples(counts.astype(np.int8) - 1, ["session"])


def are_views(log: ClickLog, views: list[str]) -> np.ndarray:
    """[C] the clicks on an item that are of those kinds. Without kinds, all are."""
    on_item = log.item >= log.has_itemless_events
    if "event" not in log.fields or not views:
        return on_item
    return on_item & np.array([kind in views for kind in kinds_of(log)], bool)[log.fields["event"]]


def _views(log: ClickLog, options: ReadOptions) -> list[str]:
    """If no event is called like a view, the commonest on an item is taken for it."""
    if "event" not in log.fields:
        return []
    names = log.ids["event"].to_pylist()
    counts = np.bincount(log.fields["event"][are_views(log, [])], minlength=len(names))
    views = [
        k for k, name in enumerate(names) if counts[k] and event_meaning(name, options) == CLICK
    ]
    if not views:
        views = [int(counts.argmax())]
        log.check.attention.append(
            f"The model predicts the next {quote_some([names[views[0]]])}, as that is the "
            "commonest event. To predict others, name them with --set read.click_events=NAME."
        )
    log.check.notes["events that are predicted"] = quote_some([names[k] for k in views], 10)
    return sorted({kinds_of(log)[k] for k in views})
