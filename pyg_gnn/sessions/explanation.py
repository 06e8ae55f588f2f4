"""A session as it would have been without each of its items."""

from pathlib import Path

import numpy as np
import pandas as pd

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import as_given
from pyg_gnn.sessions.drawing import draw_session
from pyg_gnn.sessions.scoring import Scorer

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
    ids = as_given(log.item_ids.take(items), log.item_type).to_pandas()
    frame = pd.DataFrame({"item_id": ids, "clicks": clicks, "score": item_score, "effect": effect})
    frame.attrs["score"] = score
    if out is not None:
        draw_session(out, session, score, frame, whole.graphs["edge_index"].T.tolist())
    return frame


def _without_each(session: ClickLog, items: np.ndarray) -> ClickLog:
    """A copy of one session for each of `items`, which lacks its clicks and the time they took."""
    kept = session.item != items[:, None]  # [items, clicks]
    ptr = np.append(0, np.cumsum(kept.sum(1)))
    copies = session.take_clicks(np.zeros(len(items), np.int64), kept.nonzero()[1], ptr)
    if session.time is None:
        return copies
    dwell = np.diff(session.time, append=session.time[-1]) * kept
    return copies.with_fields(time=(session.time[0] + dwell.cumsum(1) - dwell)[kept])
