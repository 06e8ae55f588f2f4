import io
import threading
import time

import pytest
from tqdm import tqdm

from pyg_gnn import progress


@pytest.mark.parametrize(
    ("terminal", "rank", "delay", "shown"),
    [
        (True, "0", 0.02, True),
        (False, "0", 0.02, False),
        (True, "1", 0.02, False),
        (True, "0", 60, False),
    ],
)
def test_only_slow_steps_show_and_only_on_the_first_ranks_terminal(
    terminal, rank, delay, shown, monkeypatch
):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr("sys.stderr", stream := Stream())
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    monkeypatch.setenv("RANK", rank)
    with progress.working("Sorting"):
        time.sleep(0.3 if shown else 0.15)
    for _ in progress.progress(range(2), description="Reading"):
        time.sleep(0.11)
    text = stream.getvalue()
    assert ("Sorting" in text, "Reading" in text, bool(text)) == (shown,) * 3
    assert "\n" not in text


def test_a_lock_that_a_dead_process_holds_blocks_no_bar():
    bars = []
    worker = threading.Thread(
        target=lambda: bars.append(progress.progress(description="Work")), daemon=True
    )
    with tqdm.get_lock().mp_lock:
        worker.start()
        worker.join(30)
        assert len(bars) == 1
