"""What was understood is told before the long work, and what needs attention stands apart."""

from pathlib import Path

import pandas as pd
import pytest

from pyg_gnn import sessions
from pyg_gnn.training import loop


@pytest.mark.parametrize("task", ["sessions", "nodes"])
def test_the_check_comes_before_training_and_tops_the_report(
    task, run, shop, noise, capsys, monkeypatch
):
    pd.concat([shop[0]] * 2).to_csv("c.csv", index=False)
    shop[1].to_csv("b.csv", index=False)
    noise["nodes"].assign(**{"<b>copy": noise["nodes"].label}).to_csv("n.csv", index=False)
    noise["edges"].to_csv("e.csv", index=False)
    flags, facts, warning = {
        "sessions": (
            "--clicks c.csv --buys b.csv",
            [
                "session 'session_id', time 'timestamp'",
                "clicks: period: 2014-04-01",
                "buys: period",
            ],
            "Repeated clicks left out",
        ),
        "nodes": (
            "--nodes n.csv --edges e.csv --set model=linear",
            ["id 'id', label 'label'", "source 'u', target 'v'", "'x' (100)", "as numbers ('a')"],
            "Columns that give the label away",
        ),
    }[task]
    early, train = [], loop._Loop.run
    monkeypatch.setattr(
        loop._Loop, "run", lambda *a: (early.append(capsys.readouterr().out), train(*a))[1]
    )
    assert run(f"{task} train {flags} --set max_steps=1 --out r")[0] == 0
    plain, attention = early[0].split("\n\nAttention: ")
    assert all(fact in plain for fact in [*facts, " split, seed 0: "])
    assert attention.startswith(warning)
    page = Path("r/report.html").read_text(encoding="utf-8")
    assert page.index("Needs your attention") < page.index(warning) < page.index("<h2>Results")
    assert "<b>copy" not in page


def test_the_library_logs_only_what_needs_attention(shop, live_model, caplog):
    live_model.predict(shop[0])
    assert not caplog.records
    live_model.predict(pd.concat([shop[0]] * 2))
    assert caplog.messages == live_model.attention != []


@pytest.mark.parametrize("name", ["yoochoose-sample", "yoochoose-head"])
def test_clean_real_logs_need_no_attention(name, real_data):
    assert sessions.train(data=str(real_data / name), max_steps=1).metrics["attention"] == []
