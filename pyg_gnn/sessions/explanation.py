"""A session's score event by event, and as it would have been without each item or input."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.schema import NO_ITEM
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import as_given
from pyg_gnn.sessions.drawing import draw_session
from pyg_gnn.sessions.importance import added_inputs
from pyg_gnn.sessions.scoring import Scorer

MAX_EVENTS = 100  # that are listed
CLICK_BUDGET = 2_000_000  # each item tried costs a copy of the session


def explain_session(
    log: ClickLog, session: str, scorer: Scorer, purchase_rate: float, out: str | Path | None
) -> pd.DataFrame:
    if (position := log.session_ids.index(session).as_py()) < 0:
        if log.clickless_ids.index(session).as_py() >= 0 or not len(log.session_ids):
            raise InputError(f"The session {session!r} has no click to explain its score by.")
        raise InputError(f"The clicks have no session {session!r}; one is {log.session_ids[0]}.")
    log = log.take(np.array([position]))
    (whole,) = scorer(log)
    score, items = float(whole.outputs["score"]), whole.graphs["x"].ravel()
    clicks, effect = np.bincount(log.item)[items], np.full(len(items), np.nan)
    if len(items) == 1:  # Without its item, all that is known is that there is a session.
        effect[0] = score - purchase_rate
    else:  # In a session too long to try all items, those with the most clicks are tried.
        tried = np.argsort(-clicks, kind="stable")[: max(CLICK_BUDGET // len(log.item), 1)]
        others = scorer(_without_each(log, items[tried]), items=False)
        effect[tried] = score - np.concatenate([part.outputs["score"].numpy() for part in others])
    item_score = whole.outputs["item_score"].numpy() if "item_score" in whole.outputs else np.nan
    names = log.item_ids.take(items)
    ids = as_given(pc.if_else(pc.equal(names, NO_ITEM), None, names), log.item_type).to_pandas()
    frame = pd.DataFrame({"item_id": ids, "clicks": clicks, "score": item_score, "effect": effect})
    if log.has_itemless_events:
        frame["score"] = frame["score"].where(items > 0)
    frame.attrs = {"score": score, "events": _events(log, scorer)}
    frame.attrs["inputs"] = _effects_of_inputs(whole.graphs, scorer, score)
    if out is not None:
        draw_session(out, session, score, frame, whole.graphs["edge_index"].T.tolist())
    return frame


def _events(session: ClickLog, scorer: Scorer) -> list[dict[str, Any]]:
    """The latest ones, each with its columns and with the score that the session then had."""
    rows = np.arange(len(session.item))[-MAX_EVENTS:]
    prefixes = scorer(session.take(np.zeros(len(rows), np.int64), rows + 1), items=False)
    columns: dict[str, Any] = {}
    if session.time is not None:
        columns["time"] = np.datetime_as_string(session.time[rows].astype("datetime64[ms]"), "s")
    for name in ("event", "item", "category"):
        if name in session.fields:
            columns[name] = _values(session.ids[name], session.fields[name][rows])
    columns |= {
        name: session.fields["numbers"][rows, k] for k, name in enumerate(session.number_names)
    }
    for k, name in enumerate(session.text_names):
        columns[name] = _values(session.ids[f"text.{name}"], session.fields["texts"][rows, k])
    columns["score so far"] = np.concatenate([part.outputs["score"].numpy() for part in prefixes])
    return pa.table(columns).to_pylist()


def _values(ids: pa.Array, codes: np.ndarray) -> pa.Array:
    return ids.take(pa.array(codes, mask=codes < 0))


def _effects_of_inputs(
    graphs: dict[str, np.ndarray], scorer: Scorer, score: float
) -> dict[str, float]:
    """The score less that with the input at zero: no such event, or the average value."""
    encoded, effects = scorer.encoded(graphs), {}
    for name, group in added_inputs(scorer).items():
        changed = {field: encoded[field].copy() for field in group}
        for field, columns in group.items():
            changed[field][:, columns] = 0
        effects[name] = score - float(scorer.run(encoded | changed)["score"])
    return effects


def _without_each(session: ClickLog, items: np.ndarray) -> ClickLog:
    """A copy of one session for each of `items`, which lacks its clicks and the time they took."""
    kept = session.item != items[:, None]  # [items, clicks]
    ptr = np.append(0, np.cumsum(kept.sum(1)))
    copies = session.take_clicks(np.zeros(len(items), np.int64), kept.nonzero()[1], ptr)
    if session.time is None:
        return copies
    dwell = np.diff(session.time, append=session.time[-1]) * kept
    return copies.with_fields(time=(session.time[0] + dwell.cumsum(1) - dwell)[kept])
