"""The service in this process, and once as a real server on loopback."""

import asyncio
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import httpx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.next_logs import wandering
from pyg_gnn import next_item, nodes, sessions
from pyg_gnn.datasets import demo_events
from pyg_gnn.serving import app, batching, reloading
from pyg_gnn.serving.endpoints import SessionEndpoint, SessionRequest


def rows_of(frame):
    return json.loads(frame.to_json(orient="records"))


@pytest.fixture(scope="module")
def events():
    return pd.read_csv(demo_events(1500, items=100)[0], dtype={"item_id": "Int64"})


@pytest.fixture(scope="module")
def model(events, tmp_path_factory):
    return sessions.train(events, epochs=1, hidden=8, out=tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def served(model):
    return reloading.WatchedRun(model.path, {})


@pytest.fixture(scope="module")
def served_next(events, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served_next")
    return reloading.WatchedRun(next_item.train(events, epochs=1, hidden=8, out=folder).path, {})


@pytest.fixture(scope="module")
def bodies(events):
    """Later visits of a few users, so that a request could be another's history."""
    visits = events[(events.user_id < 6) & (events.event_type != "purchase")]
    visits = visits.assign(timestamp=visits.timestamp.str.replace("2024", "2025"))
    return [{"clicks": rows_of(rows)} for _, rows in visits.groupby("session_id")]


def talk(run, conversation, token=None):
    async def main():
        service = app.create_app(run, token)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(service), base_url="http://test")
        async with service.router.lifespan_context(service), client:
            return await conversation(client)

    return asyncio.run(main())


def post(run, *bodies):
    """All at once."""
    return talk(
        run, lambda client: asyncio.gather(*(client.post("/predict", json=b) for b in bodies))
    )


def scores(response):
    return [session["score"] for session in response.json()["sessions"]]


SPOILERS = [
    lambda row: row,
    lambda row: row,
    lambda row: row | {"session_id": 1},
    lambda row: row | {"session_id": str(row["session_id"])},
    lambda row: row | {"session_id": None},
    lambda row: row | {"timestamp": "01/02/2025 10:00:00"},
    lambda row: row | {"timestamp": "13/02/2025 10:00:00"},
    lambda row: row | {"timestamp": "soon"},
    lambda row: row | {"discount": "much"},
    lambda row: row | {"event_type": "unheard of"},
    lambda row: row | {"item_id": None, "user_id": None},
    lambda row: row | {"item_id": 10**9},
    lambda row: row | {"device": {"a": [1]}},
]


@given(st.lists(st.tuples(st.integers(0, 99), st.sampled_from(SPOILERS)), min_size=2, max_size=8))
def test_requests_together_get_what_each_would_alone(served, bodies, picks):
    sent = [{"clicks": [*map(spoil, bodies[k % len(bodies)]["clicks"])]} for k, spoil in picks]
    alone = talk(served, lambda client: _in_turn(client, sent))
    for together, own in zip(post(served, *sent), alone, strict=True):
        assert together.status_code == own.status_code in (200, 422)
        if own.status_code == 200:
            assert scores(together) == pytest.approx(scores(own), abs=1e-5)


async def _in_turn(client, bodies):
    return [await client.post("/predict", json=body) for body in bodies]


def test_scores_are_predicts_and_a_batch_is_shared(served, model, events):
    visits = events[events.event_type != "purchase"].groupby("session_id").head(5)
    visits = visits[visits.session_id.isin(visits.drop_duplicates("user_id").session_id[:12])]
    sent = [{"clicks": rows_of(rows)} for _, rows in visits.groupby("session_id")]

    async def conversation(client):
        answers = await asyncio.gather(*(client.post("/predict", json=body) for body in sent))
        return (
            answers,
            (await client.get("/metrics")).text,
            (await client.get("/openapi.json")).text,
        )

    answers, metrics, documented = talk(served, conversation)
    assert [scores(answer)[0] for answer in answers] == pytest.approx(
        model.predict(visits).score, abs=1e-5
    )
    assert 'pyg_gnn_requests_total{status="200"} 12' in metrics
    assert float(re.search(r"batch_requests_count (\S+)", metrics)[1]) < 4
    assert float(re.search(r"batch_requests_sum (\S+)", metrics)[1]) >= 6
    assert "clicks" in documented
    whole = post(served, {"clicks": rows_of(events[:500])})[0]
    assert scores(whole) == pytest.approx(model.predict(events[:500]).score, abs=1e-5)


def test_bad_requests_are_refused_with_their_cause(served, bodies, monkeypatch, events, tmp_path):
    events.to_csv(path := tmp_path / "events.csv", index=False)
    row = bodies[0]["clicks"][0]
    causes = {
        "clicks: Input should be a valid array": {"clicks": str(path)},
        "clicks.1: Input should be an object": {"clicks": [row, str(path)]},
        "items: Input": {"clicks": [row], "items": str(path)},
        "click: Extra inputs": {"clicks": [row], "click": 1},
        "session": {"clicks": [{"item_id": 1}]},
        "The limits are": {"clicks": [{str(k): 1} for k in range(3000)]},
    }
    for cause, answer in zip(causes, post(served, *causes.values()), strict=True):
        assert (answer.status_code, cause in answer.json()["detail"]) == (422, True)
    assert post(served, {"clicks": []})[0].json() == {"sessions": []}

    async def chunks():
        while True:
            yield b" " * 1000

    monkeypatch.setattr(app, "MAX_BODY_BYTES", 50_000)
    for content, status in ((b"{", 422), (b" " * 50_001, 413), (chunks(), 413)):
        assert (
            talk(served, lambda client, c=content: client.post("/predict", content=c)).status_code
            == status
        )
    monkeypatch.setattr(batching, "MAX_SLOW", 1)
    assert [a.status_code for a in post(served, *[{"clicks": rows_of(events[:60])}] * 2)] == [
        200,
        503,
    ]
    monkeypatch.setattr(app, "MAX_REQUESTS", 2)
    assert [a.status_code for a in post(served, *bodies[:3])] == [200, 200, 503]


def test_an_answer_says_if_it_knew_no_item_or_left_events_out(served, served_next, events):
    views = events[events.event_type == "view"].dropna(subset="item_id")
    first, second = rows_of(views.drop_duplicates("user_id").dropna()[:2])
    later = first | {"timestamp": "2025" + first["timestamp"][4:], "session_id": 10**7}
    for run in (served, served_next):
        known, unknown = post(run, {"clicks": [first]}, {"clicks": [second | {"item_id": 10**9}]})
        assert known.json().keys() == {"sessions"}
        assert "knows none of these items, such as '1000000000'" in unknown.json()["attention"][-1]
        some = [first | {"item_id": float(first["item_id"])}, later | {"item_id": 10**9}]
        zoomed = [first, later | {"event_type": "zoom"}]
        some, zoomed = post(run, {"clicks": some}, {"clicks": zoomed})
        assert "knows none" not in some.text
        assert zoomed.json()["notes"] == {"clicks: 'zoom' events left out": 1}


def test_an_empty_only_is_refused_without_talk_of_files(served_next, bodies):
    (answer,) = post(served_next, bodies[0] | {"only": []})
    assert (answer.status_code, answer.json()["detail"][:13]) == (422, "only is empty")


@pytest.mark.parametrize("shape", ["ga4", "otto", "visitors"])
def test_compound_keys_and_cut_sessions_share_a_batch(events, shape):
    events = events[:1500].dropna(subset="item_id")
    ms = pd.to_datetime(events.timestamp).dt.as_unit("ms").astype("int64")
    keys = {
        "ga4": {"user_pseudo_id": events.user_id.map("{}.170".format), "event_date": "20240101"}
        | {"ga_session_id": events.session_id},
        "otto": {"session": events.user_id},
        "visitors": {"visitor_id": events.user_id + 1},
    }[shape]
    log = pd.DataFrame(keys | {"aid": events.item_id, "ts": ms, "type": events.event_type})
    read = {"session_gap": 30} if shape == "otto" else {}
    endpoint = SessionEndpoint(sessions.train(log, epochs=1, hidden=4, read=read))
    row, key = rows_of(log[log.type == "view"])[0], next(iter(keys))
    later = [row["ts"] + step for step in (0, 5001, 3_600_001)]
    requests = [
        SessionRequest(clicks=[row | {key: type(row[key])(user), "ts": ts} for ts in later[:size]])
        for user, size in ((11, 3), (9, 1), (10, 2), (9, 2))
    ]
    together = endpoint.answer_together(requests)
    assert together.keys() == {0, 1, 2}
    assert len(together[0]["sessions"]) == (1 if shape == "ga4" else 2)
    for place, answer in together.items():
        alone = endpoint.answer(requests[place])
        assert alone == {"sessions": [pytest.approx(s, abs=1e-5) for s in answer["sessions"]]}


def test_a_token_guards_all_but_health(served, bodies):
    async def conversation(client):
        asked = [
            client.get("/health"),
            client.get("/metrics"),
            client.post("/predict", json=bodies[0]),
        ]
        for token in (b"Bearer s\xe9", b"Bearer secret"):
            asked.append(client.post("/predict", json=bodies[0], headers={"Authorization": token}))
        return [(await answer).status_code for answer in asked]

    assert talk(served, conversation, "secret") == [200, 401, 401, 401, 200]


def test_a_new_run_is_taken_up_and_a_damaged_one_is_not(
    model, events, bodies, tmp_path, monkeypatch
):
    monkeypatch.setattr(reloading, "LOOK_SECONDS", 0.01)
    shutil.copytree(model.path, path := tmp_path / "run")

    async def score_after(client, outcome):
        while f'reloads_total{{outcome="{outcome}"}}' not in (await client.get("/metrics")).text:
            await asyncio.sleep(0.01)
        return scores(await client.post("/predict", json=bodies[0]))

    async def conversation(client):
        (path / "model.safetensors").write_bytes(b"damaged")
        kept = await score_after(client, "failed")
        new = sessions.train(events, epochs=1, hidden=4, out=path, overwrite=True)
        return new, [*kept, *await score_after(client, "done")]

    new, found = talk(
        reloading.WatchedRun(path, {}), lambda c: asyncio.wait_for(conversation(c), 60)
    )
    assert found == pytest.approx([m.predict(bodies[0]["clicks"]).score[0] for m in (model, new)])


def test_a_column_may_have_the_name_of_a_role(events, tmp_path):
    events = events.assign(category=events.session_id % 3, dept=events.item_id % 5)
    model = sessions.train(
        events, epochs=1, hidden=4, read={"columns": {"category": "dept"}}, out=tmp_path
    )
    (answer,) = post(reloading.WatchedRun(tmp_path, {}), {"clicks": rows_of(events[:9])})
    assert scores(answer) == pytest.approx(model.predict(events[:9]).score, abs=1e-5)


def test_the_other_tasks(tables, tmp_path):
    clicks = wandering(60, items=20)
    model = next_item.train(clicks, epochs=1, hidden=8, out=tmp_path / "next")
    sent = [{"clicks": rows_of(clicks[clicks.session_id == k]), "top": 3} for k in (1, 2)]
    answers = post(reloading.WatchedRun(model.path, {}), *sent)
    listed = [item for answer in answers for item in answer.json()["sessions"][0]["items"]]
    expected = model.predict(clicks[clicks.session_id.isin([1, 2])], top=3)
    pd.testing.assert_frame_equal(
        pd.DataFrame(listed), expected[["item_id", "score"]], check_dtype=False
    )
    tables["edges"] = tables["edges"].set_axis(["a", "b"], axis=1).assign(weight=range(1200))
    read = {"columns": {"source": "b", "target": "a"}}
    model = nodes.train(
        **tables, model="deep", epochs=2, hidden=8, read=read, out=tmp_path / "nodes"
    )
    body = {name: rows_of(table) for name, table in tables.items()} | {"probabilities": True}
    answers = post(reloading.WatchedRun(model.path, {}), body, body | {"edges": []})
    found, unlinked = (pd.DataFrame(answer.json()["nodes"]) for answer in answers)
    assert unlinked.id.equals(found.id)
    pd.testing.assert_frame_equal(
        found, model.predict_proba(**tables), check_dtype=False, atol=1e-5
    )


def test_the_command_serves_on_loopback_and_drains(model, bodies):
    command = [sys.executable, "-m", "pyg_gnn", "serve", model.path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            lines = (re.search(r"http://(127\.0\.0\.1):(\d+)", line) for line in server.stderr)
            host, port = next(filter(None, lines)).groups()
            body = json.dumps(bodies[0]).encode()
            with socket.create_connection((host, int(port)), timeout=30) as connection:
                head = f"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: {len(body)}\r\n"
                connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
                assert b"100 Continue" in connection.recv(1000)
                server.send_signal(signal.SIGTERM)
                time.sleep(0.3)
                connection.sendall(body)
                assert b'"score"' in connection.makefile("rb").read()
            assert server.wait(30) == 0
        finally:
            server.kill()
