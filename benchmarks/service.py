"""`pyg-gnn serve` on loopback, with a client on the same cores, on a generated shop.

python -m benchmarks.service
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import hardware, print_table
from pyg_gnn import sessions
from pyg_gnn.datasets import demo_shop

HEAD = b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n"
BAD = {HEAD % 1 + b"{": 422, HEAD % 22 + b'{"clicks": [{"a": 1}]}': 422, HEAD % 10**9: 413}


class Reply(NamedTuple):
    request: bytes
    status: int  # 0 if the connection broke
    body: bytes
    seconds: float


async def converse(port: int, requests: Iterator[bytes], replies: list[Reply]) -> None:
    writer = None
    for request in requests:
        started, status, body = time.perf_counter(), 0, b""
        with suppress(OSError, asyncio.IncompleteReadError):
            if writer is None:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            status = int(head[9:12])
        replies.append(Reply(request, status, body, time.perf_counter() - started))
        if writer and status in (0, 413):
            writer.close()
            writer = None


def load(
    port: int, requests: list[bytes], count: int, connections: int
) -> tuple[list[Reply], float]:
    """The replies, and how many came a second."""
    replies, stream = list[Reply](), itertools.islice(itertools.cycle(requests), count)

    async def main() -> None:
        await asyncio.gather(*(converse(port, stream, replies) for _ in range(connections)))

    started = time.perf_counter()
    asyncio.run(main())
    return replies, count / (time.perf_counter() - started)


@contextmanager
def server(first: bytes, *words: Any, **env: str) -> Iterator[tuple[int, int, float]]:
    """Its port, its process, and the seconds until it answered."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command, started = (
        [sys.executable, "-m", *map(str, words), "--port", str(port)],
        time.perf_counter(),
    )
    with subprocess.Popen(command, env=os.environ | env, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and load(port, [first], 1, 1)[0][0].status != 200:
                time.sleep(0.05)
            yield port, process.pid, time.perf_counter() - started
        finally:
            process.terminate()


def speed_row(name: str, requests: list[bytes], count: int, *words: Any, **env: str) -> list[Any]:
    with server(requests[0], *words, **env) as (port, _, start):
        alone = [reply.seconds for reply in load(port, requests, count // 4, 1)[0]]
        replies, rate = load(port, requests, count, 16)
    assert {reply.status for reply in replies} == {200}
    return [
        name,
        start,
        1e3 * np.median(alone),
        rate,
        1e3 * np.quantile([r.seconds for r in replies], 0.99),
    ]


def workers_of(parent: int) -> dict[int, int]:
    """The resident MB of each."""
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    pages = {int(pid): int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in children}
    return {pid: count // 256 for pid, count in pages.items() if count > 25_000}


def soak_rows(shop: Any, run: Path, requests: list[bytes], count: int) -> Iterator[list[Any]]:
    """In eight rounds. During three a new run is published, and in one a worker is killed."""
    clicks, mixed = shop[0], [*requests[:500], *BAD]
    runs = [run.with_name(f"seed-{seed}") for seed in range(3)]
    models = [
        sessions.load(run),
        *(sessions.train(*shop, epochs=1, seed=s, out=p) for s, p in enumerate(runs)),
    ]
    right = np.array(
        [model.predict(clicks).set_index("session_id").score.sort_index() for model in models]
    )
    place = {session: k for k, session in enumerate(np.sort(clicks.session_id.unique()))}
    with server(requests[0], "pyg_gnn", "serve", run, "--workers", 2) as (port, parent, _):
        for number in range(8):
            if number in (1, 2, 3):
                for file in runs[number - 1].glob("[!.]*"):
                    file.replace(run / file.name)
            if number == 5:
                victim = next(iter(workers_of(parent)))
                signal.signal(signal.SIGALRM, lambda *_, pid=victim: os.kill(pid, signal.SIGKILL))
                signal.alarm(1)
            outcomes: Counter[str] = Counter()
            for reply in load(port, mixed, count // 8, 16)[0]:
                outcomes["failed"] += reply.status != BAD.get(reply.request, 200)
                for found in json.loads(reply.body)["sessions"] if reply.status == 200 else ():
                    misses = np.abs(right[:, place[found["session_id"]]] - found["score"])
                    outcomes["wrong"] += int(misses.min() > 1e-5)
            event = "a reload" if number in (1, 2, 3) else "a kill" * (number == 5)
            yield [
                number + 1,
                event,
                outcomes["wrong"],
                outcomes["failed"],
                [*workers_of(parent).values()],
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--soak", type=int, default=200_000, help="requests")
    args = parser.parse_args()
    print(hardware())
    names, (clicks_file, buys_file) = ["session_id", "timestamp", "item_id"], demo_shop(20_000)
    clicks = pd.read_csv(clicks_file, names=[*names, "category"], dtype={"category": str})
    buys = pd.read_csv(buys_file, names=[*names, "price", "quantity"])
    bodies = (
        b'{"clicks":%s}' % rows.to_json(orient="records").encode()
        for _, rows in clicks[:8000].groupby("session_id")
    )
    requests = [HEAD % len(body) + body for body in bodies][:-1]  # The last may be cut short.
    with tempfile.TemporaryDirectory() as folder:
        run, labelled = Path(folder, "run"), Path(folder, "clicks.parquet")
        sessions.train(clicks, buys, epochs=2, out=run)
        clicks.assign(label=clicks.session_id.isin(buys.session_id)).to_parquet(labelled)
        trees = "uvicorn", "--factory", "benchmarks.tree_service:create_app", "--no-access-log"
        rows = [
            speed_row("pyg-gnn", requests, 12_000, "pyg_gnn", "serve", run),
            speed_row("LightGBM and pandas", requests, 2000, *trees, LABELLED_CLICKS=str(labelled)),
        ]
        print_table(
            ["", "Start, s", "One connection, median ms", "16: a second", "16: 99%, ms"], rows
        )
        if args.soak:
            header = ["Round", "", "Wrong scores", "Failed", "Each worker's MB"]
            print_table(header, soak_rows((clicks, buys), run, requests, args.soak))


if __name__ == "__main__":
    main()
