import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyg_gnn.nodes import report as of_nodes
from pyg_gnn.nodes.drawing import draw_node
from pyg_gnn.nodes.report import project
from pyg_gnn.report import RunSummary, write_report
from pyg_gnn.report.curves import rank
from pyg_gnn.sessions import report as of_sessions
from pyg_gnn.sessions.drawing import draw_session

pytestmark = pytest.mark.filterwarnings("error")

MARKUP = '"><img src=x><script>document.title="ran"</script>'
NAMES = [MARKUP, "機械学習", "Теория $x^2$ & <b>"]
SUMMARY = RunSummary(
    title=f"Run of {MARKUP}",
    data={"rows read": 42497, NAMES[1]: NAMES[2]},
    split={"train": 80, "validation": 0, "test": 20},
    settings={"model": {"channels": 64}, "read": {"columns": {"item": MARKUP}}},
    history=[{"epoch": e, "loss": 1 / e, "seconds": 1, "validation_auc": 0.8} for e in (1, 2)],
    results={"test": {"auc": 0.87654}, "test, trivial baseline": {"auc": 0.5}},
    plotted="test",
)
BARE = replace(SUMMARY, data={}, split={}, settings={}, history=[], results={})


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source if isinstance(source, str) else source.read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not re.search(r"\b(nan|inf)\b", " ".join(value for _, value in attributes))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "page.html"


def write_session_report(path, summary, *scored):
    lead, charts = of_sessions.describe("test", *scored)
    write_report(path, summary, lead, *charts)


def write_node_report(path, summary, *scored):
    lead, charts = of_nodes.describe_classes("test", *scored)
    write_report(path, summary, lead, *charts)


def node_report(path, summary=SUMMARY):
    labels, predicted = np.array([0, 0, 0, 1, 1, 2]), np.array([0, 0, 1, 1, 1, 1])
    write_node_report(path, summary, labels, predicted, NAMES, np.eye(6))


def test_session_report(path):
    labels = np.isin(np.arange(100), [99, 95, 91, 50])
    write_session_report(path, SUMMARY, labels, np.arange(100) / 100)
    page = Page(path)
    assert "4 of the 100 test sessions bought. The top tenth of the scores holds 75%" in page.text
    assert {"42,497", "0.8765", "model.channels", "test, trivial baseline"} <= set(page.texts)
    assert page.tags.count("svg") == 6


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1))
def test_the_curves_count_exactly_with_ties(sessions):
    bought, scores = map(np.array, zip((True, 2), *sessions, strict=True))
    ranking = rank(bought, scores / 5)
    admitted = [scores >= threshold for threshold in [6, *np.unique(scores)[::-1]]]
    assert ranking.flagged.tolist() == [chosen.sum() for chosen in admitted]
    assert ranking.hits.tolist() == [bought[chosen].sum() for chosen in admitted]


def test_node_report(path):
    node_report(path)
    page = Page(path)
    assert f"{NAMES[1]} 2 0.5000 1.0000 0.6667" in page.text  # nodes, precision, recall, F1
    assert f"{MARKUP} taken for {NAMES[1]}: 1 (33.3%)" in page.texts
    assert not {"script", "img", "b"} & set(page.tags)


@pytest.mark.parametrize("summary", [BARE, replace(BARE, history=[{"epoch": 1, "loss": np.nan}])])
@pytest.mark.parametrize("labels", [[0], [1, 1], [0, 1, 1, 0]])
@pytest.mark.parametrize("value", [0.0, np.nan])
def test_runs_with_little_to_show(summary, labels, value, path):
    labels = np.array(labels, int)
    write_session_report(path, summary, labels, np.full(len(labels), value))
    assert "nothing was measured" in Page(path).text
    write_node_report(path, summary, labels, labels * 0, NAMES, np.full((len(labels), 4), value))
    assert "nothing was measured" in Page(path).text


def test_a_page_stays_small_with_many_nodes_and_classes(path):
    labels = np.arange(100_000) % 5000
    embeddings = np.random.default_rng(0).normal(size=(len(labels), 3))
    write_node_report(path, SUMMARY, labels, labels, [f"c{k}" for k in range(5000)], embeddings)
    assert "The 50 largest of 5,000 classes." in Page(path).texts
    assert path.stat().st_size < 300_000


def test_the_map_keeps_clusters_together():
    random = np.random.default_rng(0)
    cluster = np.arange(200) % 8
    places = project(3 * random.normal(size=(8, 16))[cluster] + random.normal(size=(200, 16)))
    distances = np.linalg.norm(places[:, None] - places, axis=2) + 9 * np.eye(200)
    assert (cluster[distances.argmin(axis=1)] == cluster).mean() > 0.98


@pytest.mark.parametrize("count", [1, 2, 7, 5000])
def test_a_session_is_drawn_with_its_strongest_items(count, path):
    ids = [*map(str, range(count - 1)), MARKUP]
    items = pd.DataFrame(
        {"item_id": ids, "clicks": 2, "score": np.nan, "effect": -np.arange(count)}
    )
    draw_session(path, NAMES[1], 0.25, items, [(0, 0), *((k, k + 1) for k in range(count - 1))])
    page = Page(path)
    assert page.tags.count("circle") == 2 * min(count, 20)
    assert any(text.startswith(f"{MARKUP}: effect") for text in page.texts)
    assert "script" not in page.tags


@pytest.mark.parametrize("count", [0, 3])
def test_a_node_is_drawn_with_its_causes_first(count, path):
    neighbors = pd.DataFrame({"id": NAMES, "label": ["x", None, "y"], "effect": [0.1, -0.5, 0]})
    features = pd.DataFrame({"feature": ["age", "city"], "effect": [0.1, 0.9]})
    draw_node(path, MARKUP, NAMES[2], 0.9, neighbors[:count], features)
    page = Page(path)
    assert "city +0.900 age +0.100" in page.text
    assert (f"{NAMES[1]} -0.500 {MARKUP} x +0.100" in page.text) == bool(count)
    assert not {"script", "img", "b"} & set(page.tags)


def test_in_a_browser_names_stay_text(path, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("chromium is not on PATH")
    node_report(path)
    command = [
        *(browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *("--enable-logging=stderr", "--dump-dom", path.as_uri()),
    ]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    page = Page(result.stdout)
    assert {SUMMARY.title, *NAMES} <= set(page.texts)
    assert page.tags.count("svg") == 4
    assert not {"script", "img", "b"} & set(page.tags)
    assert ":CONSOLE" not in result.stderr  # no malformed shape and no blocked request
