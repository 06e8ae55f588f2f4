"""What `train` prints."""

import pandas as pd


def test_a_refit_is_told_once_and_a_group_without_targets_has_no_metrics(run):
    views = [(session, (session + step) % 30) for session in range(100) for step in range(3)]
    pd.DataFrame(views, columns=["session_id", "item_id"]).to_csv("c.csv", index=False)
    code, text = run("next train --clicks c.csv --epochs 1 --set hidden=8 --refit --out r")
    assert (code, text.count("The metrics are of the first fit")) == (0, 1)
    cells = {name: rest for name, *rest in map(str.split, filter(None, text.splitlines()))}
    assert set(cells["coverage_20_repeated"]) == set(cells["mrr_20_repeated"]) == {"-"}
    assert "-" not in cells["coverage_20_new"]
