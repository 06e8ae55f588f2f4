"""Runs Numba kernels on torch's tensors, with torch's number of threads."""

import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
import xxhash
from torch import Tensor

from pyg_gnn.ops.cpu import cores
from pyg_gnn.ops.cpu.by_address import TASK, address_of, as_task, call_at, key, key_of
from pyg_gnn.progress import working
from pyg_gnn.storage.folders import writable_cache

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}
# For kernels alone to call.
inner: Any = numba.njit(no_cpython_wrapper=True, **_OPTIONS)  # type: ignore[call-overload]

_FEW_VALUES = 1024  # in every array: waking the threads would cost more than the work

# Without OpenMP, Numba uses a pool that two Python threads must not enter together.
_lock = threading.Lock()


@cache
def sources_digest(folder: Path) -> str:
    """Numba's cache notices a change to a kernel's own file, but not to a helper that it calls."""
    return xxhash.xxh32_hexdigest(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py")))))


def serial(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit`, compiled once and kept on disk, also in a read-only install."""
    # Numba names its cache files after the function. A kernel that is made for one width has that
    # in its closure, and needs files of its own.
    constants = [cell.cell_contents for cell in function.__closure__ or ()]
    marks = [function.__qualname__, *constants, sources_digest(Path(__file__).parent)]
    function.__qualname__ = "_".join(map(str, marks))
    try:
        return numba.njit(function, cache=True, **_OPTIONS, **options)
    except RuntimeError:  # Numba can write neither beside the source nor in the user's home.
        config: Any = numba.config
        before, config.CACHE_DIR = config.CACHE_DIR, str(writable_cache() / "kernels")
        try:
            return numba.njit(function, cache=True, **_OPTIONS, **options)
        finally:
            config.CACHE_DIR = before


def has_compiled_code(kernel: Any) -> bool:
    """Whether the cache on disk holds a `serial` kernel, for any arguments."""
    return any(Path(kernel.stats.cache_path).glob(f"*.{kernel.py_func.__qualname__}-*.nbc"))


def parallel(function: Callable[..., None]) -> Callable[..., None]:
    """Make `f(*args)` run `function(*args, part, parts)` on every thread. Tensors become arrays."""
    kernel = serial(function, no_cpython_wrapper=True)
    addresses = np.zeros((0, 2), np.int64)  # by the key of the arguments' types

    def call_kernel(addresses: np.ndarray, runner: int, parts: int, *args: Any) -> bool:
        """Have `runner` call the kernel for these types; false if that has not been compiled.

        The key is computed from the types that this very function is compiled for, so a kernel
        for other types can never be called.
        """
        for row in range(len(addresses)):
            if addresses[row, 0] == key_of(args):
                task, frame = as_task(addresses[row, 1], args)
                call_at(runner, (task, frame, parts))
                return True
        return False

    call_kernel.__qualname__ = f"{function.__module__}.{function.__qualname__}"  # for the cache
    compiled_call = serial(call_kernel)

    def compile_and_call(runner: int, parts: int, args: list[Any]) -> None:
        nonlocal addresses
        if not (len(addresses) and compiled_call(addresses, runner, parts, *args)):
            with working("Compiling, this first time only"):
                kinds = tuple(map(numba.typeof, args))
                found = key(kinds), address_of(kernel, (*kinds, *TASK[1:]))
                known = addresses = np.vstack([addresses, found])
                if not compiled_call(known, runner, parts, *args):
                    raise TypeError(f"{function.__name__} cannot take these arguments")

    def launch(*given: Any) -> None:
        args, parts = as_arrays(*given), torch.get_num_threads()
        if parts == 1 or _are_small(args) or cores.threads_lost():  # The bits are the same.
            return compile_and_call(_runner(_in_turn), parts, args)
        with _lock:
            if parts >= _start_pool():
                return compile_and_call(_runner(_in_threads), parts, args)
            theirs = numba.get_num_threads()
            numba.set_num_threads(parts)
            try:
                return compile_and_call(_runner(_in_threads), parts, args)
            finally:
                numba.set_num_threads(theirs)

    return launch


@serial
def _in_turn(task: int, frame: int, parts: int) -> None:
    for part in range(parts):
        call_at(task, (frame, part, parts))


@partial(serial, parallel=True)
def _in_threads(task: int, frame: int, parts: int) -> None:
    """The one `prange` that all kernels share."""
    for part in numba.prange(parts):
        call_at(task, (frame, np.int64(part), parts))


@cache
def _runner(function: Any) -> int:
    return address_of(function, TASK)


def _are_small(args: list[Any]) -> bool:
    return not any(type(arg) is np.ndarray and arg.size >= _FEW_VALUES for arg in args)


def as_arrays(*args: Any) -> list[Any]:
    """`args`, with each tensor seen as a NumPy array over the same memory."""
    detach = torch.is_grad_enabled()  # With gradients off, `numpy` takes any tensor.
    return [(a.detach() if detach else a).numpy() if isinstance(a, Tensor) else a for a in args]


def sums_by_thread(*shape: int) -> np.ndarray:
    """Zeros for each part of a `parallel` kernel to add to."""
    return np.zeros((torch.get_num_threads(), *shape), np.float32)


@cache
def _start_pool() -> int:
    """Returns the pool's size."""
    config: Any = numba.config
    threads, layer = torch.get_num_threads(), config.THREADING_LAYER
    if sys.platform == "darwin" and layer == "default":
        config.THREADING_LAYER = "workqueue"  # a second libomp, beside torch's, would crash
    cores.note_threads_started()
    numba.get_num_threads()  # This starts the pool, and resets the count that torch shares with it.
    config.THREADING_LAYER = layer
    torch.set_num_threads(threads)
    return config.NUMBA_NUM_THREADS
