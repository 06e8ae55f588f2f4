"""From a shop's tables to sessions that can be split and scored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyg_gnn.data.clicks.attributes import read_attributes
from pyg_gnn.data.clicks.buy_times import before_purchases
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data.clicks.trained_reading import after_training, as_in_training
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data_check import DataCheck
from pyg_gnn.datasets import SessionDataset, demo_events
from pyg_gnn.datasets.named_logs import files_named
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.times import MINUTE_MS
from pyg_gnn.sessions.checks import check_inputs
from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.storage.cache import fingerprint


class Shop(NamedTuple):
    sessions: SessionDataset
    tables: dict[str, Columns]  # of the roles "item" and "user"


def read_sessions(
    config: SessionConfig,
    data: str | None,
    clicks: Any,
    buys: Any,
    items: Any,
    users: Any,
    earlier: Any = None,
) -> Examples:
    """For training, with the inputs of an `earlier` model if any. Its data is a `Shop`."""
    if data is not None:
        clicks, buys = files_named(data)
    if data == "demo-events" and config.reads_all:
        items = demo_events()[1] if items is None else items
        users = demo_events()[2] if users is None else users
    if clicks is None:
        raise InputError("--buys needs --clicks: the table of what the sessions looked at.")
    names = {"live", "min_clicks", "sample", "seed"}
    options: dict[str, Any] = config.model_dump(include=names) | {"all_inputs": config.reads_all}
    read, source = config.read, clicks
    if earlier is not None:
        rounded = earlier.shape.time_step >= MINUTE_MS
        read = as_in_training(read, earlier.inferred, rounded, splitting=True)
        source = _read_for(earlier, config, read, clicks, buys)
    dataset = SessionDataset(source, buys, options=config.read, **options)
    if earlier is not None:
        dataset.fingerprints = {"clicks": fingerprint(clicks), "buys": fingerprint(buys)}
    log, chosen = dataset.click_log, np.zeros(dataset.len(), bool)
    chosen[dataset.positions] = True
    examples, check = examples_of(log, chosen), DataCheck()
    if not len(dataset):
        when = " before its purchase (with --finished, all count)" * config.live
        raise InputError(f"No session has {config.min_clicks} click(s){when}. Lower min_clicks.")
    covered = log.fields.get("covered", np.ones_like(chosen))
    check.count("sessions left out by min_clicks or sample", covered.sum() - len(dataset))
    check.notes |= {"sessions": len(dataset), "sessions that buy": int((examples.labels > 0).sum())}
    sources = {
        role: table for role, table in {"item": items, "user": users}.items() if table is not None
    }
    if sources and not config.reads_all:
        raise InputError("items and users need inputs=all, and the default model.")
    known = earlier.encoder.inputs.tables if earlier else {}
    trained = {role: table.encoder.features.columns for role, table in known.items()}
    tables = {
        role: read_attributes(table, role, read, check, trained.get(role), log.inferred)
        for role, table in sources.items()
    }
    return replace(
        examples,
        data=Shop(dataset, tables),
        check=log.check | check,
        fingerprints=lambda: (
            dataset.fingerprints
            | {f"{role}s": fingerprint(table) for role, table in sources.items()}
        ),
    )


def _read_for(
    earlier: Any, config: SessionConfig, options: ReadOptions, clicks: Any, buys: Any
) -> ClickLog:
    log = read_events(clicks, buys, options, inputs=earlier.inputs)
    check_inputs(log, config, earlier.shape, earlier.encoder)
    return after_training(earlier.inferred, before_purchases(log, options) if config.live else log)


def examples_of(log: ClickLog, chosen: np.ndarray) -> Examples:
    """The `chosen` sessions [S] have labels."""
    if "bought" not in log.fields:
        raise InputError(
            "The clicks do not say who bought. Give the purchases with --buys, or name a column "
            "with --column event=NAME or --column label=NAME."
        )
    return log.examples(np.where(chosen, log.fields["bought"], np.int8(-1)), ("0", "1"))
