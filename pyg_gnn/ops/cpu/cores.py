"""Using the cores that this process really has: under a quota, beside other work, after a fork.

Between two parallel operators, OpenMP's threads spin. That is quickest on an idle machine. On a
busy one they take the cores from the threads that they wait for, and a step takes 15 times as long.
"""

import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import torch

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_SAMPLE_SECONDS = 0.1
_CROWDED = 0.7  # a busy thread that gets less than this share of a core has rivals
_CALM_SECONDS = 2.0  # how long spinning stays off before it is tried again

_inside = ContextVar("inside", default=False)
_threads_started = False
_threads_lost = False


def sharing_cores_for(rows: int) -> AbstractContextManager[None]:
    """Watching the cores takes a thread, which would cost more than the work on a few rows."""
    return sharing_cores() if rows > 1000 else nullcontext()


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Keep to the CPU quota inside the block, and stop spinning whenever the cores are crowded.

    Crowding never changes the number of threads, so it changes no result.
    """
    note_threads_started()
    with ExitStack() as stack:
        if not _inside.get() and sys.platform == "linux":
            stack.callback(_inside.reset, _inside.set(True))
            threads = torch.get_num_threads()
            if threads > cpu_quota():
                stack.callback(torch.set_num_threads, threads)
                torch.set_num_threads(threads := int(cpu_quota()))
            if threads > 1:
                stack.callback((finished := threading.Event()).set)
                clock = time.pthread_getcpuclockid(threading.get_ident())
                threading.Thread(target=_watch, args=(clock, threads, finished)).start()
        yield


@cache
def cpu_quota() -> float:
    """How many cores' worth of time the process's control groups allow: whole, or infinite."""
    quotas = [math.inf]
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, own = line.split(":", 2)  # version 2 names no controller
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            for group in (Path(own[1:]), *Path(own[1:]).parents):
                with suppress(OSError, ValueError):  # "max" is no limit
                    texts = ((CGROUPS / controllers / group / name).read_text() for name in files)
                    allowed, period = map(int, " ".join(texts).split())
                    quotas.append(math.ceil(allowed / period) if allowed > 0 else math.inf)
    return min(quotas)


def note_threads_started() -> None:
    global _threads_started
    _threads_started = True


def threads_lost() -> bool:
    """Whether this process was forked from one with OpenMP threads, which a fork does not copy."""
    return _threads_lost


def _after_fork() -> None:
    global _threads_lost
    if _threads_started:
        _threads_lost = True
        torch.set_num_threads(1)  # with more, torch would wait for ever for the lost ones


def _watch(clock: int, threads: int, finished: threading.Event) -> None:
    """Compare the working thread's CPU time, which `clock` tells, with the time that passes."""
    with suppress(OSError):  # the working thread has ended
        while True:
            used, started = time.clock_gettime(clock), time.monotonic()
            if finished.wait(_SAMPLE_SECONDS):
                return
            if time.clock_gettime(clock) - used < _CROWDED * (time.monotonic() - started):
                _stop_spinning(threads, finished)


def _stop_spinning(threads: int, finished: threading.Event) -> None:
    """GNU OpenMP barely spins while it has more threads than CPUs, so give it some that sleep.

    Its own switch, GOMP_SPINCOUNT, is read when torch is imported, which may be before we are.
    """

    def hold_a_team() -> None:
        torch.ones(threads << 16)  # large enough to start this thread's own OpenMP threads
        finished.wait(_CALM_SECONDS)

    spare_cpus = max(len(os.sched_getaffinity(0)) - threads, 0)
    holders = [threading.Thread(target=hold_a_team) for _ in range(spare_cpus // (threads - 1) + 1)]
    for holder in holders:
        holder.start()
    for holder in holders:
        holder.join()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
