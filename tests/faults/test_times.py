"""Times are read as they were meant, and clicks and buys must fit each other."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pyg_gnn import nodes, sessions
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data.graph.tables import read_nodes
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions


def times_of(*written, **options):
    clicks = pd.DataFrame({"session": range(len(written)), "time": written, "item": 5})
    times = read_events(clicks, options=ReadOptions(**options)).time
    return [f"{time:%Y-%m-%d %H:%M}" for time in pd.to_datetime(times, unit="ms")]


def test_a_short_year_that_may_come_first_is_asked_about():
    written = "24/03/31 23:59", "24/04/01 00:01"
    with pytest.raises(InputError, match="--date-order year-first"):
        times_of(*written)
    assert times_of(*written, date_order="year-first") == ["2024-03-31 23:59", "2024-04-01 00:01"]
    assert times_of("13/04/14 10:00", "20/04/14 10:00") == ["2014-04-13 10:00", "2014-04-20 10:00"]


@pytest.mark.parametrize(
    ("written", "years"),
    [(["14/03/65"], [1965]), (["14/03/85", "15/03/35", "16/03/04"], [1985, 1935, 2004])],
)
def test_a_short_year_of_birth_is_in_the_past(written, years):
    days = read_nodes(pd.DataFrame({"id": years, "born": written})).features["born"].to_numpy()
    assert pd.to_datetime(days, unit="D").year.tolist() == years


def test_short_years_of_expiry_are_ahead_and_a_last_year_settles_any():
    def years(written, **options):
        table = pd.DataFrame({"id": written, "day": written})
        days = read_nodes(table, ReadOptions(date_order="day-first", **options)).features["day"]
        return pd.to_datetime(days.to_numpy(), unit="D").year.tolist()

    assert years(["14/03/24", "15/03/45", "15/03/55"]) == [2024, 2045, 2055]
    assert years(["14/03/65"], last_year=2068) == [2065]
    old = nodes.load(Path(__file__).parents[1] / "nodes" / "format-1" / "sage")
    assert old.config.read.last_year == 2068


@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize(
    ("number", "clock"),
    [
        (20240314, "00:00"),
        (2024031409, "09:00"),
        (202403140930, "09:30"),
        (20240314093000, "09:30"),
    ],
)
def test_a_date_without_marks_is_no_epoch_time(number, clock, kind):
    assert times_of(kind(number)) == [f"2024-03-14 {clock}"]


COARSE = {
    "exponent": lambda t: [f"{time.value // 10**6:.5E}" for time in t],
    "dates": lambda t: t.dt.date,
    "minutes": lambda t: t.dt.floor("min"),
}


@pytest.mark.parametrize("blur", COARSE.values(), ids=COARSE)
def test_times_coarser_than_trainings_are_refused(blur, timed, live_model):
    with pytest.raises(InputError, match="trained on finer ones"):
        live_model.predict(timed[0].assign(timestamp=blur(timed[0].timestamp)))


def test_seconds_and_a_few_round_times_are_fine_enough(timed, live_model):
    exact = live_model.predict(timed[0]).score
    rounded = live_model.predict(timed[0].assign(timestamp=timed[0].timestamp.dt.floor("s")))
    assert rounded.score.mean() == pytest.approx(exact.mean(), rel=0.01)
    typed = timed[0][:3].assign(
        session_id=1, timestamp=["2024-01-31 10:00"] * 2 + ["2024-01-31 11:00"]
    )
    assert len(live_model.predict(typed)) == 1


def test_a_model_of_dates_alone_says_so_and_scores_them(timed):
    clicks = timed[0].assign(timestamp=timed[0].timestamp.dt.date)
    model = sessions.train(clicks, timed[1], live=False, epochs=1, batch_size=512)
    assert "exact only to 1 day" in model.metrics["attention"][0]
    assert len(model.predict(clicks)) == 3000


def test_a_timeframe_gives_order_and_dwell(saved):
    rows = ["1;b;9000;2016-05-10", "2;c;5;2016-05-11", "1;a;500;2016-05-09", "1;c;2000;2016-05-09"]
    header = "session_id;item_id;timeframe;eventdate\n"
    log = read_events(
        saved(header + "\n".join(rows)), saved(f"{header}1;c;3000;2016-05-10", "b.csv")
    )
    assert log.item_ids.take(log.item).to_pylist() == [*"acbc"]
    assert np.diff(log.time[:3]).tolist() == [1500, 7000]
    assert log.fields["clicks_before_buy"].tolist() == [2, 1]


def test_a_step_orders_clicks_that_have_no_time_of_their_own(saved):
    log = read_events(saved("session,step,item\n1,10,c\n1,2,b\n1,1,a\n1,2,b\n"))
    assert log.item_ids.take(log.item).to_pylist() == [*"abc"]


@pytest.mark.parametrize("unit", [10**9, 10**6])
def test_epoch_times_under_another_name_are_asked_about_or_used(unit, timed):
    clicks, buys = (
        t.assign(created=[time.value // unit for time in t.timestamp]).drop(columns="timestamp")
        for t in timed
    )
    with pytest.raises(InputError, match=r"'created'.*--column time=4"):
        read_events(clicks)
    assert read_events(timed[0], buys).fields.get("first_buy_time") is not None
    assert read_events(clicks.rename(columns={"created": "user_id"})).time is None


@pytest.mark.parametrize(("hours", "word"), [(-1, "1 hour behind"), (5.5, "5.5 hours ahead")])
def test_buys_in_another_zone_are_refused_with_the_offset(hours, word, timed):
    shifted = timed[1].assign(timestamp=timed[1].timestamp + pd.Timedelta(hours=hours))
    with pytest.raises(InputError, match=f"{word}.*read.buy_time_shift={-hours:g} "):
        sessions.train(timed[0], shifted)
    mended = SessionDataset(
        timed[0], shifted, live=True, options=ReadOptions(buy_time_shift=-hours)
    )
    assert mended.features.equal(SessionDataset(*timed, live=True).features)
    assert len(SessionDataset(timed[0], shifted)) == 3000  # Whole sessions need no buy times.


@pytest.mark.parametrize("with_times", [True, False])
@pytest.mark.parametrize(
    "hole", [("2014-01", "2014-05-15"), ("2014-08-20", "2015"), ("2014-06", "2014-07-10")]
)
def test_sessions_that_the_buys_do_not_cover_are_left_out(hole, with_times, timed):
    clicks, buys = timed
    start, end = (pd.Timestamp(day, tz="UTC") for day in hole)
    buys = buys[~buys.timestamp.between(start, end)]
    dataset = SessionDataset(clicks, buys if with_times else buys.drop(columns="timestamp"))
    inside = clicks.groupby("session_id").timestamp.min().between(start, end)
    left_out = inside.drop(dataset.session_ids.to_pylist())
    assert inside.sum() == left_out.sum() > 0.85 * len(left_out)
    check = dataset.click_log.check
    assert check.notes["sessions left out as the buys do not cover them"] == len(left_out)
    assert ("clicks: period" in check.notes, "buys: period" in check.notes) == (True, with_times)
    assert "The buys have nothing from" in check.attention[0]


def test_evaluate_leaves_uncovered_sessions_out_too(timed, live_model):
    later = [table.assign(timestamp=table.timestamp + pd.Timedelta("700D")) for table in timed]
    buys = later[1][later[1].timestamp < later[1].timestamp.median()]
    live_model.evaluate(later[0], buys)
    assert 1300 < live_model.notes["sessions scored"] < 1700
    events = pd.concat([later[0].assign(event="view"), buys.assign(event="purchase")])
    assert_frame_equal(
        live_model.predict(events)[["session_id"]], live_model.predict(timed[0])[["session_id"]]
    )


def test_finer_times_beside_the_dates_are_asked_about(timed):
    clicks = (
        timed[0].rename(columns={"timestamp": "created"}).assign(date=timed[0].timestamp.dt.date)
    )
    with pytest.raises(InputError, match=r"'date' holds dates alone.*--column time=2"):
        read_events(clicks)
    signed_up = clicks.assign(created=clicks.created - pd.Timedelta("90D"))
    assert len(read_events(signed_up).item) == len(clicks)


def test_an_order_number_is_no_time(timed):
    buys = timed[1].drop(columns="timestamp").assign(order_no=1_000_000_001 + timed[1].index)
    assert read_events(timed[0], buys).fields.get("first_buy_time") is None


def test_a_shift_that_no_longer_fits_and_a_clock_that_changes_are_refused(timed):
    clicks, buys = timed
    with pytest.raises(InputError, match=r"ahead.*buy_time_shift=0 "):
        SessionDataset(clicks, buys, live=True, options=ReadOptions(buy_time_shift=1))
    summer = buys.timestamp > buys.timestamp.quantile(0.65)
    changed = buys.assign(timestamp=buys.timestamp - pd.to_timedelta(2 * summer, "h"))
    with pytest.raises(InputError, match="as if a clock had changed"):
        SessionDataset(clicks, changed, live=True)


def test_within_a_minute_a_repeat_is_a_click_unless_whole_sessions_repeat(timed):
    clicks = timed[0].assign(timestamp=timed[0].timestamp.dt.floor("min"))
    assert (
        len(read_events(clicks).item)
        == len(read_events(pd.concat([clicks] * 2)).item)
        == len(clicks)
    )
    model = sessions.train(clicks, timed[1], live=False, max_steps=3)
    repeating = clicks.session_id[clicks.duplicated(["session_id", "timestamp", "item_id"])].iloc[0]
    alone = model.predict(clicks[clicks.session_id == repeating]).score[0]
    assert alone == pytest.approx(model.predict(clicks).set_index("session_id").score[repeating])
