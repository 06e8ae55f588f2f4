import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from pyg_gnn.datasets import demo_shop


def test_with_no_data_named_it_trains_on_a_shop_that_it_calls_generated(run, tmp_path):
    code, printed = run("sessions train --epochs 1 --set sample=3000")
    assert code == 0
    assert "generated" in printed
    assert "train  validation        test\nauc " in printed
    (folder,) = (tmp_path / "runs").iterdir()
    assert f"Next: pyg-gnn sessions predict runs/{folder.name} " in printed
    assert "Wrote scores.csv" in run(printed.split("Next: pyg-gnn ")[1])[1]


def test_the_version_is_the_packages(run):
    assert run("--version") == (0, f"{version('pyg-gnn')}\n")


def test_every_command_on_a_users_own_files(run, shop, tmp_path):
    names = {"session_id": "Besuch", "item_id": "Artikel"}
    for table, name in zip(shop, ("c.csv", "b.csv"), strict=True):
        table.rename(columns=names).to_csv(name, sep=";", index=False)
    columns = "--column session=Besuch --column item=Artikel"
    assert run(f"sessions train --clicks c.csv --buys b.csv {columns} --epochs 1 --out r")[0] == 0
    code, printed = run("sessions predict r --clicks c.csv --out s.csv --items-out i.csv")
    assert (code, "sessions scored: 3,000" in printed) == (0, True)
    assert (tmp_path / "i.csv").read_text().startswith("session_id,item_id,score\n")
    assert run("sessions predict r --clicks c.csv --out s.csv")[0] == 1
    assert "item_auc" in run("sessions evaluate r --clicks c.csv --buys b.csv")[1]
    assert "Wrote session-7.html" in run("sessions explain r --clicks c.csv --session 7")[1]


def test_ctrl_c_prints_a_command_that_resumes(run, interrupt_once):
    code, printed = run(f"sessions train --data {demo_shop(3000, items=300)[0].parent} --epochs 1")
    assert code == 130
    code, printed = run(printed.partition("Go on with: pyg-gnn ")[2])
    assert (code, "2,400 train" in printed) == (0, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sessions train --set epoch=2", "Did you mean epochs?"),
        ("sessions train --set epochs", "has no '='"),
        ("sessions train --clicks missing.csv", "missing.csv does not exist"),
        ("sessions train --data nowhere", "is no folder"),
        ("sessions train --device cuda:99", "no device cuda:99"),
        ("sessions train --resume", "needs --out"),
        ("sessions predict . --clicks c.csv --out s.csv", "is no run folder"),
    ],
)
def test_a_mistake_gets_one_message(run, line, message):
    code, printed = run(line)
    assert (code, printed.count("\n")) == (1, 1)
    assert message in printed


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "pyg_gnn", "sessions", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Examples:" in result.stdout
    assert not {"torch", "numpy", "pandas", "pyarrow"} & set(result.stderr.split())


def test_a_process_ends_with_its_status_its_output_and_no_temporary_cache(files, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    env = os.environ | {"PYG_GNN_CACHE": str(files / "nodes.csv"), "TMPDIR": str(temporary)}
    command = [
        sys.executable,
        "-m",
        "pyg_gnn",
        "nodes",
        "train",
        "--data",
        files,
        "--split",
        "time",
    ]
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    assert (result.returncode, "needs a time column" in result.stderr) == (1, True)
    assert "Nothing is cached" in result.stderr
    assert not list(temporary.glob("pyg-gnn-*"))
