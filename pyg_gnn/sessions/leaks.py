"""Columns that are filled in after the fact: with the outcome, or with the rest of the session."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.training.metrics import auc

_ENOUGH = 20  # sessions of each kind
_SAME_ORDER = 0.9  # a rank correlation
_FEW_VALUES = 20
_FLAGGED_VALUES = 2  # of a column of text, the commonest
TELLS_OUTCOME = "They tell the sessions that buy from the others."
TELLS_FUTURE = "They describe the whole session, or what follows an event."


def leaking_columns(log: ClickLog, live: bool) -> dict[str, str]:
    """Why each column of these training sessions must be left out."""
    columns = {name: log.fields["numbers"][:, k] for k, name in enumerate(log.number_names)}
    texts = {name: log.fields["texts"][:, k] for k, name in enumerate(log.text_names)}
    found = dict.fromkeys(_telling_the_future(log, columns, texts) if live else (), TELLS_FUTURE)
    columns |= texts
    first, bought = log.click_ptr[:-1], log.fields["bought"]
    for name, values in columns.items():
        # What a live session shows later on, such as the way of paying, it has earned by then.
        views = [values[first]] if live else [values[first], np.fmax.reduceat(values, first)]
        if any(tells_outcome(view, bought) for view in views):
            found[name] = TELLS_OUTCOME
    return found


def tells_outcome(values: np.ndarray, bought: np.ndarray, *, of_users: bool = False) -> bool:
    """`values` are numbers or codes of text, one for each session.

    A total of a user's orders is never zero for a buyer, though others may have one too.
    """
    if min(bought.sum(), (~bought).sum()) < _ENOUGH:
        return False
    is_text = values.dtype.kind == "i"
    filled = values >= 0 if is_text else np.nan_to_num(values) != 0
    if of_users and filled[bought].mean() > 0.99 and filled[~bought].mean() < 0.7:
        return True
    if _only_buyers_have(filled, bought) or (is_text and _only_buyers_have(values + 1, bought)):
        return True
    scores = np.nan_to_num(values, nan=-np.inf)
    if is_text:
        distinct, codes = np.unique(values, return_inverse=True)
        rates = np.bincount(codes, bought) / np.bincount(codes)
        scores = rates[codes] if len(distinct) <= _FEW_VALUES else filled
    return any(abs(auc(bought, s.astype(float)) - 0.5) > 0.48 for s in (scores, filled))


def _only_buyers_have(codes: np.ndarray, bought: np.ndarray) -> bool:
    """Whether values that next to nobody else has, such as `/thank-you`, mark many buyers."""
    sessions, buyers = np.bincount(codes), np.bincount(codes, bought)
    sure = (buyers >= _ENOUGH / 2) & (sessions - buyers <= 0.02 * sessions * (~bought).mean())
    return bool(buyers[sure].sum() >= max(bought.sum() / 4, _ENOUGH))


def _flags(codes: np.ndarray) -> list[np.ndarray]:
    """A column of text as numbers: where it is filled, and where it has each common value."""
    common = np.argsort(-np.bincount(codes[codes >= 0]))[:_FLAGGED_VALUES]
    return [flag for flag in (codes >= 0, *(codes == code for code in common)) if not flag.all()]


def _telling_the_future(
    log: ClickLog, numbers: Mapping[str, np.ndarray], texts: Mapping[str, np.ndarray]
) -> Iterator[str]:
    """Among the sessions that did not buy, since no purchase has cut those short."""
    sizes = np.diff(log.click_ptr)
    session, others = np.arange(len(sizes)).repeat(sizes), ~log.fields["bought"]
    if not (columns := {**numbers, **texts}) or (sizes[others] > 1).sum() < _ENOUGH:
        return
    first, last, kept = log.click_ptr[:-1], log.click_ptr[1:] - 1, others[session]
    left = last[session] - np.arange(len(session))
    ahead = {"events": left, "is last": left == 0, "share": left / sizes[session]}
    totals = {"events": sizes, "bounced": sizes == 1}
    totals["items"] = pd.Series(log.item).groupby(session).nunique().to_numpy()
    if log.time is not None:
        ahead["time"] = log.time[last][session] - log.time
        ahead["dwell"] = np.where(left > 0, np.diff(log.time, append=0), np.nan)
        totals["time"] = log.time[last] - log.time[first]
    for kind in range(len(log.ids.get("event", ()))):
        totals[f"kind {kind}"] = np.bincount(session, log.fields["event"] == kind)
    varies = {
        n: np.fmax.reduceat(v, first) > np.fmin.reduceat(v, first) for n, v in columns.items()
    }
    steady = {name for name, differs in varies.items() if differs[sizes > 1].mean() < 0.01}
    for name in numbers.keys() - steady:
        totals[f"sum of {name}"] = np.bincount(session, np.nan_to_num(columns[name]))
    of_sessions, of_events = pd.DataFrame(totals)[others].rank(), pd.DataFrame(ahead)[kept].rank()
    for name, values in columns.items():
        # A column of the time on a page is empty or zero at the last one.
        forms = _flags(values) if name in texts else [values, np.nan_to_num(values) != 0]
        ranks, rows = (of_sessions, first[others]) if name in steady else (of_events, kept)
        if any(_follows(form[rows], ranks) for form in forms):
            yield name


def _follows(values: np.ndarray, ranks: pd.DataFrame) -> bool:
    own = pd.Series(values, ranks.index)
    with np.errstate(invalid="ignore", divide="ignore"):  # A column may be constant.
        alike = ranks.corrwith(own.astype(float) if values.dtype == bool else own.rank())
    return bool(alike.abs().max() > _SAME_ORDER)
