"""Timing, memory and tables for the benchmarks."""

import multiprocessing
import platform
import re
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch


def seconds(job: Callable[[], Any]) -> float:
    """The time of one call, including the work that it queues on a GPU."""
    _wait_for_gpu()
    started = time.perf_counter()
    job()
    _wait_for_gpu()
    return time.perf_counter() - started


def median_seconds(job: Callable[[], Any], repeats: int = 5) -> float:
    """The median time of `repeats` calls, after one to warm up."""
    job()
    return statistics.median(seconds(job) for _ in range(repeats))


def command_seconds(*args: Any, **options: Any) -> float:
    """The time of `python ARGS` from start to exit."""
    command = [sys.executable, *map(str, args)]
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True, **options))


def isolated(job: Callable[..., Any], *args: Any) -> Any:
    """`job(*args)` in a fresh process, so that its peak memory and warm-up are its own."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *args).result()


def peak_gb() -> float:
    """The peak of this process: GPU memory if it has used one, else resident memory."""
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 1e9
    if sys.platform == "linux":  # `ru_maxrss` would include the parent's peak
        return (
            int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-9
        )
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def hardware(device: str = "cpu") -> str:
    name = torch.cuda.get_device_name() if device.startswith("cuda") else platform.machine()
    capability = torch.backends.cpu.get_cpu_capability()
    return f"{name}, {torch.get_num_threads()} threads ({capability}), torch {torch.__version__}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A Markdown table, each row as soon as it is measured."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if isinstance(value, int) or value >= 1000 else f"{value:.3g}"
    return str(value)


def _wait_for_gpu() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
