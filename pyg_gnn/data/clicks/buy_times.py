"""How the purchases fit the clicks in time: which sessions they cover, and what preceded them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.times import HOUR_MS, MINUTE_MS, are_rounded, describe_duration, describe_period

# So many purchases, expected at the log's own rate, are not all absent by chance.
_EXPECTED_BUYERS = 12
_LONG_NIGHT_MS = 20 * HOUR_MS
_ZONE_STEP_MS = 30 * MINUTE_MS
_STRETCH = 40  # buyers in a row


def covered_sessions(
    time: np.ndarray, ptr: np.ndarray, purchases: dict[str, np.ndarray], check: DataCheck
) -> np.ndarray:
    """[S] False where the buys begin late, end early or skip a day."""
    bought, first, last = purchases["bought"], time[ptr[:-1]], time[ptr[1:] - 1]
    if bought.sum() < _EXPECTED_BUYERS:
        return np.ones(len(bought), bool)
    # When each buyer was there. A buy's own time may be a date alone, or in another zone.
    moments = last[bought]
    if "first_buy_time" in purchases:
        moments = purchases["first_buy_time"][bought].clip(first[bought], moments)
    moments = np.sort(moments)
    holes = np.flatnonzero(np.diff(moments) > _LONG_NIGHT_MS)
    edges = [(first.min() - 1, moments[0]), (moments[-1], last.max() + 1)]
    covered = np.ones(len(bought), bool)
    starts = np.sort(first) if len(holes) else None  # spares a pass for each hole of a sparse log
    for start, end in [*edges, *zip(moments[holes], moments[holes + 1], strict=True)]:
        # The more places are searched, the more it takes to rule out chance.
        enough = (_EXPECTED_BUYERS + np.log1p(len(holes))) / bought.mean()
        if starts is not None and np.diff(starts.searchsorted([start, end]))[0] <= enough:
            continue
        if (inside := (first > start) & (last < end)).sum() > enough:
            covered &= ~inside
            check.attention.append(
                f"The buys have nothing from {describe_period(start + 1, end - 1)}, though the "
                f"clicks have {inside.sum():,} sessions then. Nobody knows whether those bought, "
                "so they are left out. To use them, export the buys for the whole period."
            )
    check.count("sessions left out as the buys do not cover them", (~covered).sum())
    return covered


def before_purchases(log: ClickLog, options: ReadOptions) -> ClickLog:
    """The log without the clicks at or after each session's first purchase, if that is known."""
    if "bought" not in log.fields or not log.fields["bought"].any():
        return log
    check, before = _check_clocks(log, options), log.fields.get("clicks_before_buy")
    if before is None or before.sum() == len(log.item):
        return replace(log, check=log.check | check)
    check.count("clicks at or after a purchase left out", len(log.item) - before.sum())
    check.count(
        "buying sessions without a click before the purchase",
        (before == 0).sum(),
        of=int(log.fields["bought"].sum()),
        meaning="Nothing is learned from them, and they get the shop's purchase rate as a score.",
    )
    kept, emptied = np.flatnonzero(before), log.session_ids.filter(before == 0)
    return replace(
        log.take(kept, before[kept]),
        clickless_ids=pa.concat_arrays([emptied, log.clickless_ids]),
        check=log.check | check,
    )


def _check_clocks(log: ClickLog, options: ReadOptions) -> DataCheck:
    """Refuse buys on another clock than the clicks', which would cut sessions in wrong places."""
    if "clicks_before_buy" not in log.fields:
        untimed = log.time is None or are_rounded(log.time, HOUR_MS)
        lacking, role = ("clicks", "time") if untimed else ("buys", "buy_time")
        return DataCheck(
            attention=[
                f"There is no time of day for the {lacking}, so clicks made after a purchase "
                "cannot be cut off. The model still learns from the beginnings of sessions, but "
                "its figures may flatter it. Add the times, or name their column with --column "
                f"{role}=NAME."
            ]
        )
    if log.time is None or "first_buy_time" not in log.fields or options.buy_time_shift == 0:
        return DataCheck()
    buyers = np.flatnonzero(log.fields["bought"])
    bought_at = log.fields["first_buy_time"][buyers]
    starts = log.time[log.click_ptr[buyers]]
    early = int((bought_at < starts).sum())
    # People pay within minutes of their last click.
    lags = bought_at - log.time[log.click_ptr[buyers + 1] - 1]
    soonest, low, usual, high = np.quantile(lags, [0.1, 0.25, 0.5, 0.75])
    offset = round(usual / _ZONE_STEP_MS) * _ZONE_STEP_MS
    late = len(buyers) >= 20 and soonest > 20 * MINUTE_MS
    if offset and early > max(len(buyers) / 2, 9):
        evidence = f"{early:,} of the {len(buyers):,} buying sessions buy before their first click"
    elif late and high - low < _ZONE_STEP_MS and offset <= 26 * HOUR_MS:
        evidence = f"Sessions buy about {describe_duration(usual)} after their last click"
    else:
        _refuse_clock_change(starts, bought_at)
        slow = (
            f"Purchases are logged about {describe_duration(usual)} after the last click. "
            "If they were made earlier, clicks that followed them are among the inputs."
        )
        return DataCheck(attention=[slow] if late else [])
    raise InputError(
        f"{evidence}: the buys' times seem to be {describe_duration(abs(offset))} "
        f"{'behind' if offset < 0 else 'ahead of'} the clicks', as in another time zone. Shift "
        f"them with --set read.buy_time_shift={(options.buy_time_shift or 0) - offset / HOUR_MS:g} "
        "(hours; 0 says that they are right), or do without with --column buy_time=none."
    )


def _refuse_clock_change(starts: np.ndarray, bought_at: np.ndarray) -> None:
    """Summer time, say, puts the buys behind the clicks for a part of the log only."""
    order = np.argsort(starts)
    early = np.cumsum(np.append(0, bought_at[order] < starts[order] - 10 * MINUTE_MS))
    if len(wrong := np.flatnonzero(early[_STRETCH:] - early[:-_STRETCH] > 0.8 * _STRETCH)):
        period = describe_period(*starts[order[[wrong[0], wrong[-1] + _STRETCH - 1]]])
        raise InputError(
            f"From {period}, nearly all buying sessions buy long before their first click, as if "
            "a clock had changed. Export clicks and buys in UTC, or pass "
            "--set read.buy_time_shift=0 if they are right."
        )
