"""Runs Numba kernels on torch's tensors, with torch's number of threads."""

import threading
from contextlib import nullcontext
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from pyg_gnn.progress import working

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}
serial = numba.njit(cache=True, **_OPTIONS)
parallel = numba.njit(cache=True, parallel=True, **_OPTIONS)
inner = register_jitable(_nrt=False, **_OPTIONS)  # called by kernels alone, and cannot allocate

# Without OpenMP, Numba uses a pool that two Python threads must not enter together.
_lock = threading.Lock()
_pool = threading.local()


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


def sums_by_thread(*shape: int) -> np.ndarray:
    """Zeros for each part of a `parallel` kernel to add to."""
    return np.zeros((torch.get_num_threads(), *shape), np.float32)
