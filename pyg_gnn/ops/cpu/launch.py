"""Runs Numba kernels on torch's tensors, with torch's number of threads."""

import threading
from contextlib import nullcontext
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from pyg_gnn.progress import working

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}
serial = numba.njit(**_OPTIONS)
parallel = numba.njit(parallel=True, **_OPTIONS)

# Without OpenMP, Numba uses a pool that two Python threads must not enter together.
_lock = threading.Lock()
_pool = threading.local()

# glibc hands freed memory back to the system, to be faulted in again at the next step, until it has
# once freed a large block (see M_MMAP_THRESHOLD in mallopt(3)). That cost a fifth of a step.
np.empty(31 << 20, np.uint8)


def launch(kernel: Any, *args: Any) -> Any:
    """Call a `parallel` kernel with `args` and, last, the number of parts to split its work in."""
    threads = torch.get_num_threads()
    if getattr(_pool, "threads", None) != threads:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        torch.set_num_threads(threads)  # starting Numba's pool resets the count that they share
        _pool.threads = threads
    with _lock, nullcontext() if kernel.overloads else working("Compiling, this first time only"):
        return kernel(*as_arrays(*args), threads)


def as_arrays(*args: Any) -> list[Any]:
    """`args`, with each tensor seen as a NumPy array over the same memory."""
    return [
        (arg.detach() if arg.requires_grad else arg).numpy() if isinstance(arg, Tensor) else arg
        for arg in args
    ]


@serial
def first_row(rowptr: np.ndarray, part: int, parts: int) -> int:
    """Where `part` begins, if rows and entries together are shared evenly: hubs count in full."""
    low, high = 0, len(rowptr) - 1
    goal = (high + rowptr[high]) * np.int64(part) // parts
    while low < high:
        middle = (low + high) // 2
        if middle + rowptr[middle] < goal:
            low = middle + 1
        else:
            high = middle
    return low
