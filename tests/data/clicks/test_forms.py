"""However a log is saved, it gives the same arrays as the clean file."""

import bz2
import gzip
import io
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data.clicks.schema import NEVER
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions

HEADER = "session_id,timestamp,item_id,category\n"
ROWS = """\
10,2014-04-13T10:51:09.000Z,214536502,S
10,2014-04-13T10:54:09.000Z,77,2053060736
9,2014-04-07T13:56:37.000Z,214536502,0
10,2014-04-13T10:50:00.000Z,77,12
2,2014-04-02T00:17:46.000Z,5,0
"""
CLICKS = HEADER + ROWS
BUYS = """\
10,2014-04-13T11:04:11.000Z,77,0,0
10,2014-04-13T11:00:00.000Z,88,1046,1
10,2014-04-13T11:05:00.000Z,77,0,0
44,2014-04-13T11:04:11.000Z,77,1046,1
"""


def ms(text):
    return pd.Timestamp(text).value // 10**6


def clicks_of(log):
    items, categories = (
        log.item_ids.to_pylist(),
        [*log.ids.get("category", pa.array([])).to_pylist(), None],
    )
    return {
        "sessions": log.session_ids.to_pylist(),
        "ptr": log.click_ptr.tolist(),
        "items": [items[code] for code in log.item],
        "categories": [categories[code] for code in log.column("category")],
        "times": None if log.time is None else log.time.tolist(),
    }


EXPECTED = {
    "sessions": ["2", "9", "10"],
    "ptr": [0, 1, 2, 5],
    "items": ["5", "214536502", "77", "214536502", "77"],
    "categories": ["0", "0", "12", "S", "2053060736"],
    "times": [
        ms(f"2014-04-{day}")
        for day in ("02 00:17:46", "07 13:56:37", "13 10:50:00", "13 10:51:09", "13 10:54:09")
    ],
}


@pytest.fixture
def frame():
    return pd.read_csv(io.StringIO(CLICKS))


SPELLINGS = {
    "clean": CLICKS,
    "no header": ROWS,
    "no header, trailing comma": ROWS.replace("\n", ",\n"),
    "no header, title": "Shop export\n\n" + ROWS,
    "semicolons": CLICKS.replace(",", ";"),
    "tabs": CLICKS.replace(",", "\t"),
    "bars": ROWS.replace(",", "|"),
    "spaces": ROWS.replace(",", "  "),
    "windows": "\ufeff" + CLICKS.replace("\n", "\r\n"),
    "old mac": CLICKS.replace("\n", "\r"),
    "no last line end": CLICKS.rstrip(),
    "blank rows": "\n" + CLICKS.replace("S\n", "S\n\n  \n,,,\n") + "\n,,,\n",
    "title": "Clicks, April 2014\nDate,2014-05-01\n\n" + CLICKS,
    "padded title": "Clicks,,,\n,,,\n" + CLICKS,
    "sep line": "sep=;\n" + CLICKS.replace(",", ";"),
    "code fence": f"```csv\n{CLICKS}```\n",
    "camel case": "sessionId,Timestamp,itemId,CATEGORY\n" + ROWS,
    "words": "Session ID, Event Time, Product ID, Category\n" + ROWS.replace(",", ", "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLICKS.splitlines()),
    "quotes and spaces": "".join('"' + x.replace(",", '", "') + '"\n' for x in CLICKS.split()),
    "extra column": HEADER[:-1] + ",note\n" + ROWS.replace("\n", ',"a, ""b""\nc"\n'),
    "comma after the rows only": HEADER + ROWS.replace("\n", ",\n"),
    "joined files": CLICKS.replace("S\n", "S\n" + HEADER),
    "ids as floats": CLICKS.replace(",2014", ".0,2014"),
}


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings(text, chunked, saved, request):
    if chunked:
        request.getfixturevalue("tiny_chunks")
    assert clicks_of(read_events(saved(text))) == EXPECTED


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/clicks.csv", data)
        archive.writestr("__MACOSX/._clicks.csv", "")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("GZ", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("zip", zipped),
    ],
)
def test_compressed(suffix, compress, saved):
    assert clicks_of(read_events(saved(compress(CLICKS.encode()), f"c.csv.{suffix}"))) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_encodings(encoding, saved):
    path = saved(CLICKS.replace(",S\n", ",Küche\n").encode(encoding))
    assert (
        "Küche" in read_events(path, None, ReadOptions(encoding=encoding)).ids["category"].tolist()
    )


FRAMES = {
    "as read": lambda f: f,
    "reversed": lambda f: f.iloc[::-1, ::-1],
    "objects": lambda f: f.astype(object),
    "mixed objects": lambda f: f.assign(item_id=[214536502, "77", "214536502", 77, 5]),
    "categoricals": lambda f: f.astype("category"),
    "floats": lambda f: f.astype({"session_id": float, "item_id": float}),
    "nullable": lambda f: f.convert_dtypes(),
    "arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "indexed": lambda f: f.set_index(["session_id", "timestamp"]),
    "no names": lambda f: f.set_axis(range(4), axis=1),
    "zoned": lambda f: f.assign(timestamp=pd.to_datetime(f.timestamp).dt.tz_convert("Asia/Tokyo")),
    "naive": lambda f: f.assign(timestamp=pd.to_datetime(f.timestamp).dt.tz_localize(None)),
}


@pytest.mark.parametrize("change", FRAMES.values(), ids=FRAMES)
def test_data_frames(change, frame):
    assert clicks_of(read_events(change(frame))) == EXPECTED


def test_parquet_files_and_folders(frame, tmp_path, tiny_chunks):
    frame = FRAMES["zoned"](frame)
    frame.to_parquet(tmp_path / "one.parquet")
    frame.to_parquet(tmp_path / "parts", partition_cols=["session_id"])
    for name in ("one.parquet", "parts"):
        assert clicks_of(read_events(tmp_path / name)) == EXPECTED


@pytest.mark.parametrize("change", [str.upper, str])
def test_parquet_files_of_a_folder_may_differ_in_their_columns(change, frame, tmp_path):
    save_part(frame[:2].drop(columns="session_id"), tmp_path / "session_id=10" / "a.parquet")
    later = frame[2:].assign(item_id=frame.item_id.astype(str), note="new")
    for session, rows in later.groupby("session_id"):
        rows = rows.drop(columns="session_id").rename(columns=change)
        save_part(rows, tmp_path / f"session_id={session}" / "b.parquet")
    log = read_events(tmp_path)
    assert clicks_of(log) == EXPECTED
    assert log.check.notes[f"clicks: columns not used ({change('note')!r})"] == 1


def test_a_parquet_file_that_lacks_a_column_of_its_folder_is_named(frame, tmp_path):
    frame[:2].to_parquet(tmp_path / "a.parquet")
    frame[2:].assign(event="purchase").to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"a\.parquet does not fit .* no column 'event'"):
        read_events(tmp_path)


def save_part(frame, path):
    path.parent.mkdir(exist_ok=True)
    frame.to_parquet(path, index=False)


TIMES = {
    "naive": lambda t: t.strftime("%Y-%m-%d %H:%M:%S"),
    "offset": lambda t: t.tz_convert("Asia/Kolkata").isoformat(),
    "offset without colon": lambda t: t.tz_convert("US/Eastern").strftime("%Y-%m-%d %H:%M:%S %z"),
    "mixed zones": lambda t: (t.tz_localize(None) if t.day == 7 else t).isoformat(),
    "warehouse": lambda t: t.strftime("%Y-%m-%d %H:%M:%S.%f UTC"),
    "compact": lambda t: t.strftime("%Y%m%dT%H%M%SZ"),
    "slashes": lambda t: t.strftime("%Y/%m/%d %H:%M:%S"),
    "day first, settled by the 13th": lambda t: t.strftime("%d.%m.%Y %H:%M:%S"),
    "month first, twelve hours": lambda t: t.strftime("%m/%d/%y %I:%M:%S %p"),
    "month name": lambda t: t.strftime("%a, %d %b %Y %H:%M:%S GMT"),
    "seconds": lambda t: t.value // 10**9,
    "float seconds": lambda t: t.value / 10**9,
    "milliseconds": lambda t: t.value // 10**6,
    "nanoseconds": lambda t: t.value,
}


@pytest.mark.parametrize("write", TIMES.values(), ids=TIMES)
def test_times(write, frame, saved, tiny_chunks):
    frame["timestamp"] = [write(pd.Timestamp(time)) for time in frame.timestamp]
    for source in (frame, saved(frame.to_csv(index=False))):
        assert clicks_of(read_events(source)) == EXPECTED


def test_date_and_time_in_two_columns(frame):
    stamps = frame.pop("timestamp")
    frame = frame.assign(Date=stamps.str[:10], Time=stamps.str[11:19])
    assert clicks_of(read_events(frame)) == EXPECTED


@pytest.mark.parametrize(("order", "day"), [("day-first", "02-01"), ("month-first", "01-02")])
def test_date_order(order, day, saved):
    path = saved("session,time,item\n1,01/02/2024 10:00,5\n")
    log = read_events(path, options=ReadOptions(date_order=order))
    assert log.time.tolist() == [ms(f"2024-{day} 10:00")]


@pytest.mark.parametrize("names", [("visitor", "when", "thing", "aisle"), ("1", "2", "3", "4")])
def test_columns_by_option(names, saved):
    columns = dict(zip(("session", "time", "item", "category"), names, strict=True))
    path = saved("Visitor,When,Thing,Aisle\n" + ROWS)
    assert clicks_of(read_events(path, options=ReadOptions(columns=columns))) == EXPECTED


def test_ids_are_text(saved, tiny_chunks):
    ids = ["7", "NA", "007", "7.0", "7.10", "9007199254740993123", "99999999999999999999"]
    log = read_events(saved("session,item\n" + "".join(f"{i},{i}\n" for i in reversed(ids))))
    assert log.session_ids.to_pylist() == log.item_ids.to_pylist() == ids


def test_a_parquet_integer_matches_the_same_id_in_a_csv(saved, tmp_path):
    pd.DataFrame({"session": [2**62 + 1, 2**62], "item": 1}).to_parquet(tmp_path / "c.parquet")
    log = read_events(tmp_path / "c.parquet", saved(f"{2**62 + 1}\n"))
    assert log.fields["bought"].tolist() == [False, True]


def test_without_times_the_rows_keep_their_order(frame):
    log = read_events(frame[["session_id", "item_id"]])
    assert clicks_of(log)["items"] == ["5", "214536502", "214536502", "77", "77"]
    assert list(log.fields) == ["item"]


def check_purchases(log):
    assert clicks_of(log) == EXPECTED
    assert log.fields["bought"].tolist() == [False, False, True]
    assert log.fields["first_buy_time"].tolist() == [NEVER, NEVER, ms("2014-04-13 11:00")]
    assert log.fields["item_count"].tolist() == [0, 0, 2]
    assert log.fields["item_bought"].tolist() == [False, False, True, False, True]
    assert log.check.notes["buys in sessions without a click"] == 1
    assert log.check.notes["buys of items without a click in their session"] == 1


def test_official_files(saved):
    check_purchases(read_events(saved(ROWS, "clicks.dat"), saved(BUYS, "buys.dat")))


@pytest.mark.parametrize("header", ["", HEADER[:-1] + ",type\n"])
def test_one_event_table(header, saved, tiny_chunks):
    buys = "".join(",".join(line.split(",")[:3]) + ",,Purchase\n" for line in BUYS.splitlines())
    cart = "9,2014-04-07T14:00:00Z,,,add_to_cart\n"
    log = read_events(saved(header + buys + ROWS.replace("\n", ",view\n") + cart))
    check_purchases(log)
    assert log.check.notes["clicks: 'add_to_cart' events left out"] == 1


def test_purchase_events_never_count_as_clicks(saved):
    events = saved("session,item,event\n1,a,seen\n1,b,paid\n2,a,seen\n")
    options = ReadOptions(click_events=("seen",), purchase_events=("paid",))
    for buys in (None, events):
        log = read_events(events, buys, options)
        assert log.item_ids.to_pylist() == ["a"]
        assert log.fields["bought"].tolist() == [True, False]


@pytest.mark.parametrize(
    "buys", ["10\n", "Session ID\n10\n", "session,label\n2,0\n9,no\n10,TRUE\n", "2,0\n9,0\n10,1\n"]
)
def test_labels_per_session(buys, frame, saved):
    for log in (
        read_events(frame, saved(buys)),
        read_events(frame.assign(bought=frame.session_id > 9)),
    ):
        assert log.fields["bought"].tolist() == [False, False, True]
        assert log.fields.get("item_bought") is log.fields.get("first_buy_time") is None


def test_columns_that_only_share_a_name_with_a_role_are_left_out(frame):
    log = read_events(frame.assign(type="shoes", label="spring sale"))
    assert (clicks_of(log), "bought" in log.fields) == (EXPECTED, False)
    assert log.check.notes["clicks: columns not used ('type', 'label')"] == 2


def test_every_row_is_accounted_for(saved):
    assert read_events(saved("Export\n" + CLICKS + "\n,,,\n" + CLICKS)).check.notes == {
        "clicks: columns": "session 'session_id', time 'timestamp', item 'item_id', category "
        "'category'",
        "clicks: period": "2014-04-02 00:17 to 2014-04-13 10:54 UTC",
        "repeated clicks left out": 5,
        "clicks: rows read": 10,
        "clicks: rows above the table": 1,
        "clicks: blank rows": 2,
        "clicks: repeated headers": 1,
    }


def test_real_sessions(real_data):
    folder = real_data / "yoochoose-sample"
    log = read_events(folder / "yoochoose-clicks.dat", folder / "yoochoose-buys.dat")
    assert (len(log.session_ids), len(log.item), log.fields["bought"].sum()) == (10695, 42497, 805)
