import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pyg_gnn.errors import InputError
from pyg_gnn.io.output import table_writer, write_table

FRAME = pd.DataFrame({"id": ["007", 'a,"b"', "-5"], "score": np.float32([0.1, np.nan, 1])})
CSV = 'id,score\n007,0.1\n"a,""b""",\n-5,1\n'


def test_formats(tmp_path):
    for name in ("out.csv", "out.csv.gz", "out.parquet"):
        write_table(FRAME, tmp_path / "new" / name)
    assert (tmp_path / "new/out.csv").read_text() == CSV
    assert gzip.decompress((tmp_path / "new/out.csv.gz").read_bytes()).decode() == CSV
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "new/out.parquet"), FRAME)
    for name in ("out.xlsx", "out.parquet.gz", "out.jsonl.gz"):
        with pytest.raises(InputError, match="suffix"):
            write_table(FRAME, tmp_path / name)


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_chunks_appear_together_or_not_at_all(name, read, tmp_path):
    def write(*chunks):
        with table_writer(tmp_path / name) as append:
            for chunk in chunks:
                append(pa.table({"n": pa.array(chunk, pa.int64())}))

    write([], [1, 2], [3])
    with pytest.raises(pa.ArrowInvalid):
        write([4], ["five"])
    assert read(tmp_path / name).n.tolist() == [1, 2, 3]
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_spreadsheet_runs_no_id(tmp_path):
    harmless = ["-5", "+4917", "@ann", "-Nx_3a", "YWJj==", "a(b)"]
    formulas = ["=1+1", "@SUM(A1)", "-2+3+cmd|x!A0"]
    write_table(pd.DataFrame({"id": harmless + formulas}), tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["id", *harmless, *(f"'{formula}" for formula in formulas)]
