"""What cannot be read gets one message that names the place and the remedy."""

import gzip

import pandas as pd
import pytest

from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions

TIME = "2014-04-07T10:51:09Z"
GOOD = f"session_id,timestamp,item_id\n1,{TIME},5\n\n2,{TIME},6\n"  # The next row is row 5.

BROKEN = {
    "empty": ("", "is empty"),
    "header only": ("session_id,item_id\n", "no rows"),
    "cut off": (GOOD + "3,2014-04", "row 5, column 'item_id': '3,2014-04' has 2 cells"),
    "first row cut off": (f"1\n1,{TIME},5\n2,{TIME},5\n3,{TIME},5\n", "row 1, .* cut off"),
    "too many cells": (GOOD + f"3,{TIME},6,7\n", "row 5: .* 4 cells, expected 3"),
    "no id": (GOOD + f" ,{TIME},6\n", "row 5, column 'session_id': .* missing an id"),
    "no time": (GOOD + "3,,6\n", "row 5, column 'timestamp': .* missing a time"),
    "bad time": (GOOD + "3,soon,6\n", "row 5, column 'timestamp': 'soon' is not a time"),
    "no such day": (GOOD + "3,2014-02-30 10:00,6\n", "row 5.* not a time"),
    "day number": (GOOD + "3,41736.45,6\n", "row 5.*'41736.45' is not an epoch time"),
    "ambiguous": (GOOD + "3,01/02/2014 10:00,6\n", "row 5.*'01/02/2014 10:00'.*--date-order"),
    "both orders": (GOOD + "3,13/02/2014,6\n3,02/13/2014,6\n", "row 6.*'02/13/2014'"),
    "rounded id": (GOOD + f"3,{TIME},2.14537E+08\n", "row 5, column 'item_id'.*exponent"),
    "failed lookup": (GOOD + f"#REF!,{TIME},6\n", "row 5.*spreadsheet's error"),
    "long id": (GOOD + f"3,{TIME},{'x' * 5000}\n", "row 5.*limit of 4,096 bytes"),
    "open quote": (GOOD + f'3,{TIME},"6\n4,{TIME},7\n', "row 5: a quote opens"),
    "two stray quotes": (GOOD + f'3,{TIME},"6\n4,{TIME},"7"\n', "row 5: a quote opens"),
    "totals": (GOOD + f"Total,{TIME},11\n", "row 5.*row of totals"),
    "latin-1": (GOOD.encode() + b"\xe9,x,6\n", r"is not utf-8 text .*xe9,x,6.*--encoding"),
    "utf-16": (GOOD.encode("utf-16"), "--encoding utf-16"),
    "no item column": ("session_id,thing\n1,2\n", "no item column.*'thing'.*--column item="),
    "unknown header": (f"who,when,what\n1,{TIME},5\n", "no session column.*--column session="),
    "unknown time column": (f"session,seen,item\n1,{TIME},5\n", "'seen'.*--column time=2"),
    "twin columns": ("session,item,Item\n1,2,3\n", "columns 2 and 3"),
    "buys as clicks": (f"1,{TIME},5,1046,1\n", "swapped"),
    "unknown event": ("session,item,event\n1,5,view\n1,5,paid\n", "row 3.*'paid'.*purchase_events"),
    "only purchases": ("session,item,event\n1,5,buy\n", "no clicks"),
    "bad label": ("session,item,label\n1,5,1\n2,5,maybe\n", "row 3.*'maybe' is not a label"),
    "two labels": ("session,item,label\n1,5,1\n1,6,0\n", "'1' is labelled both"),
    "json": ('[{"session": 1, "item": 2}]\n', "holds JSON"),
    "broken parquet": (b"PAR1\0\0\0", "cannot be read as Parquet"),
}


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("content", "message"), BROKEN.values(), ids=BROKEN)
def test_broken_clicks(content, message, chunked, saved, request):
    if chunked:
        request.getfixturevalue("tiny_chunks")
    with pytest.raises(InputError, match=rf"clicks\.csv.*{message}"):
        read_events(saved(content, "clicks.csv"))


@pytest.mark.parametrize(
    ("buys", "message"),
    [
        ("session_id\n001\n", "No purchases match.*'001'.*'1'"),
        ("session_id,label\n1,1\n3,0\n", "no label for 1 session.*'2'"),
        ('session_id,item_id\n1,"1,005"\n', "marks between thousands"),
    ],
)
def test_buys_that_do_not_fit(buys, message, saved):
    with pytest.raises(InputError, match=message):
        read_events(saved(GOOD), saved(buys, "buys.csv"))


def test_swapped_tables_with_headers():
    clicks = pd.DataFrame({"session": range(100), "time": TIME, "item": 5})
    for buys in (clicks[:10], clicks[:2].assign(price=3, quantity=1)):
        with pytest.raises(InputError, match="swapped"):
            read_events(buys, clicks)


def test_files_that_are_no_tables(saved, tmp_path):
    (tmp_path / "empty").mkdir()
    for source, message in (
        (tmp_path / "absent.csv", "does not exist"),
        (tmp_path / "empty", "no file of clicks"),
        (saved(gzip.compress(GOOD.encode())[:-12], "c.csv.gz"), "damaged or cut off"),
        (saved(b"PK", "c.xlsx"), "cannot be read as a workbook"),
        ([1, 2], "expected a path or a pandas DataFrame"),
    ):
        with pytest.raises(InputError, match=message):
            read_events(source)


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("item", [5, None], "row 1, column 'item': the empty cell"),
        ("item", [5.0, 2.0**53], "row 1.*lost digits"),
        ("item", [[1], [2]], "expected text or a number"),
        ("time", pd.to_datetime([TIME, None]), "row 1.*missing a time"),
        ("time", pd.array([1.4e9, 1.4e9], "float32"), "too coarse"),
    ],
)
def test_broken_frames(column, values, message):
    with pytest.raises(InputError, match=f"The clicks DataFrame.*{message}"):
        read_events(pd.DataFrame({"session": [1, 2], "item": 5} | {column: values}))


def test_a_named_column_must_exist(saved):
    with pytest.raises(InputError, match=r"no column 'sku'.*'item_id'"):
        read_events(saved(GOOD), options=ReadOptions(columns={"item": "sku"}))


@pytest.mark.parametrize(
    "options", [{"columns": {"sesion": "a"}}, {"encoding": "utf-9"}, {"date_order": "dmy"}]
)
def test_bad_options(options, saved):
    with pytest.raises(InputError, match=r"Use|should be"):
        read_events(saved(GOOD), options=ReadOptions(**options))


def test_limits(saved, monkeypatch):
    monkeypatch.setattr("pyg_gnn.data.clicks.sessions.MAX_SESSION_CLICKS", 3)
    assert len(read_events(saved("session,item\n" + "1,5\n" * 3)).item) == 3
    with pytest.raises(InputError, match="'1' has 4 clicks, and the limit is 3"):
        read_events(saved("session,item\n" + "1,5\n" * 4))
    with pytest.raises(InputError, match="row 5: the line is longer than the limit"):
        read_events(saved(GOOD + "x" * (2**24 + 2)))
