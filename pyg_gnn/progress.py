"""Progress on the terminal: shown only for slow steps, and gone when they end."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.std import TqdmDefaultWriteLock, tqdm

DELAY_SECONDS = 1.0
_BRIEF = "{l_bar}{bar}| {remaining} left{postfix}"  # leaves 80 columns room for the metrics


class _Bar(tqdm):
    """Forked processes share tqdm's usual lock, so one that is killed could block all the rest."""

    _lock = TqdmDefaultWriteLock.th_lock
    monitor_interval = 0  # no thread, which could hold the lock during a fork


def progress(
    iterable: Iterable[Any] | None = None,
    *,
    description: str,
    total: int | None = None,
    in_bytes: bool = False,
) -> tqdm:
    """A bar on stderr. It is silent in pipes and logs, and on every rank but the first."""
    if in_bytes:
        return _bar(iterable, desc=description, total=total, unit="B", unit_scale=True)
    return _bar(iterable, desc=description, total=total, bar_format=_BRIEF)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show the time that a step without a count has taken so far."""
    if not _is_watched():
        yield
        return
    with _bar(None, desc=description, bar_format="{desc}: {elapsed}", miniters=0) as bar:
        finished = threading.Event()

        def tick() -> None:
            while not finished.wait(DELAY_SECONDS / 4):
                bar.update(0)

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            finished.set()
            ticker.join()


def _is_watched() -> bool:
    return sys.stderr.isatty() and os.environ.get("RANK", "0") == "0"


def _bar(iterable: Iterable[Any] | None, **style: Any) -> tqdm:
    watched = _is_watched()
    return _Bar(
        iterable, delay=DELAY_SECONDS, leave=False, disable=not watched, dynamic_ncols=True, **style
    )
