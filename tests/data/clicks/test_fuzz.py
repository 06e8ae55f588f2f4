"""The reader against plain Python on generated tables, and on damaged ones."""

import csv
import io
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data.graph.tables import read_edges, read_nodes
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.output import write_table

fuzz = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
numbers = (st.integers(0, 12) | st.integers(0, 2**64)).map(str)
words = st.text("ab07é語,;|\t\n\"' ", min_size=1, max_size=12).map(str.strip).filter(bool)
ids = st.shared(st.sampled_from([numbers, words, numbers | words])).flatmap(lambda kind: kind)


def by_length(text):
    return len(text.encode()), text.encode()


@fuzz
@given(
    clicks=st.lists(st.tuples(ids, st.integers(0, 3), ids, st.booleans()), min_size=1, max_size=20),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_logs_match_plain_python(clicks, delimiter, quoting, saved, tiny_chunks):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerow(["session", "time", "item", "event"])
    for session, second, item, buys in clicks:
        for event in ["view", "buy"][: 1 + buys]:
            writer.writerow([session, 1_400_000_000 + second, item, event])
    log = read_events(saved(text.getvalue()))

    once = dict.fromkeys(click[:3] for click in clicks)
    ordered = sorted(once, key=lambda click: (by_length(click[0]), click[1]))
    sessions = list(dict.fromkeys(click[0] for click in ordered))
    bought = {(session, item) for session, _, item, buys in clicks if buys}
    counts = [sum(buyer == session for buyer, _ in bought) for session in sessions]
    assert log.session_ids.to_pylist() == sessions
    assert log.item_ids.to_pylist() == sorted({click[2] for click in clicks}, key=by_length)
    assert log.item_ids.take(log.item).to_pylist() == [click[2] for click in ordered]
    assert log.fields["item_count"].tolist() == counts
    if bought:
        assert log.fields["item_bought"].tolist() == [(c[0], c[2]) in bought for c in ordered]


@fuzz
@given(
    moment=st.datetimes(datetime(1980, 1, 1), datetime(2100, 1, 1)),
    quarters=st.integers(-48, 56),
    pattern=st.sampled_from(["%Y-%m-%dT%H", "%Y/%m/%d %H", "%d.%m.%Y %H", "%b %d, %Y %H"]),
)
def test_times_match_datetime(moment, quarters, pattern):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=15 * quarters)))
    frame = pd.DataFrame({"session": [1], "item": 1, "time": f"{moment:{pattern}:%M:%S.%f%z}"})
    log = read_events(frame, options=ReadOptions(date_order="day-first"))
    assert log.time[0] == (moment - datetime.fromtimestamp(0, UTC)) // timedelta(milliseconds=1)


@fuzz
@given(rows=st.lists(st.tuples(words, words), min_size=1), name=st.sampled_from(["a.csv", "a.tsv"]))
def test_what_is_written_reads_back(rows, name, tmp_path):
    write_table(pd.DataFrame(rows, columns=["source", "target"]), tmp_path / name)
    edges = read_edges(tmp_path / name)
    ends = (edges.ids.take(codes).to_pylist() for codes in (edges.source, edges.target))
    assert list(zip(*ends, strict=True)) == rows


SAMPLES = [
    (read_events, b"1,2014-04-07T10:51:09.277Z,214536502,0\n2,2014-04-07T10:54:09Z,214536500,S\n"),
    (
        read_events,
        b"session;date;time;item;event\n1;13/04/2014;1:05 PM;5;view\n1;1.1.14;2:00;5;buy",
    ),
    (lambda path: read_events(pd.DataFrame({"session": [1], "item": 5}), path), b"1,1\n2,0\n"),
    (read_nodes, b'id,x,seen,label\na,"1,234.5",2020-01-02,cat\nb,(2),,dog\nc,5%,3 May 2021,\n'),
    (read_edges, b"# links\n1 2\n2 3\n3 1\n"),
]
damage = st.sampled_from([*(bytes([b]) for b in b',;\t\n\r" -.0e#\0\xff'), b"", "٣²".encode()])


@pytest.mark.parametrize(("read", "sample"), SAMPLES)
@fuzz
@given(edits=st.lists(st.tuples(st.integers(0, 90), st.integers(0, 30), damage), max_size=4))
def test_damage_gives_a_table_or_a_message(read, sample, edits, saved):
    for position, length, replacement in edits:
        sample = sample[:position] + replacement + sample[position + length :]
    with suppress(InputError):
        assert all(read(saved(sample)).check.notes.values())
