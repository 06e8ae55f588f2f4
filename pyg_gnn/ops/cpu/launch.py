"""Runs Numba kernels on torch's tensors, with torch's number of threads."""

import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
import xxhash
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from pyg_gnn.ops.cpu import cores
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
_intrinsic: Any = intrinsic  # Callers leave out its first parameter.

_FEW_VALUES = 1024  # in every array: waking the threads would cost more than the work

# Without OpenMP, Numba uses a pool that two Python threads must not enter together.
_lock = threading.Lock()


@cache
def sources_digest(folder: Path) -> str:
    """Numba's cache notices a change to a kernel's own file, but not to a helper that it calls."""
    return xxhash.xxh32_hexdigest(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py")))))


def serial(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit`, compiled once and kept on disk, also in a read-only install."""
    function.__qualname__ += f"_{sources_digest(Path(__file__).parent)}"  # names the cache's files
    try:
        return numba.njit(function, cache=True, **_OPTIONS, **options)
    except RuntimeError:  # Numba can write neither beside the source nor in the user's home.
        config: Any = numba.config
        before, config.CACHE_DIR = config.CACHE_DIR, str(writable_cache() / "kernels")
        try:
            return numba.njit(function, cache=True, **_OPTIONS, **options)
        finally:
            config.CACHE_DIR = before


def parallel(function: Callable[..., None]) -> Callable[..., None]:
    """Make `f(*args)` run `function(*args, part, parts)` on every thread. Tensors become arrays.

    The threads call the kernel by its address. Inside a `prange`, or called from one by name,
    Numba would optimise it four times over, which doubles the wait of a first run.
    """
    kernel, addresses = serial(function), np.zeros((0, 2), np.int64)  # by `_key` of the types

    def fan_out(addresses: np.ndarray, parts: int, *args: Any) -> bool:
        """Numba fixes the key as it compiles this, so it can find no kernel for other types."""
        for known in range(len(addresses)):
            if addresses[known, 0] == _key_of((*args, parts, parts)):
                address = addresses[known, 1]
                for part in numba.prange(parts):
                    _call_at(address, (*args, np.int64(part), parts))
                return True
        return False

    fan_out.__qualname__ = f"{function.__module__}.{function.__name__}"  # a cache file of its own
    threaded = serial(fan_out, parallel=True)

    def launch(*given: Any) -> None:
        nonlocal addresses
        args, parts = as_arrays(*given), torch.get_num_threads()
        small = all(type(a) is not np.ndarray or a.size < _FEW_VALUES for a in args)
        if small or cores.threads_lost():  # The same parts in turn give the same bits.
            for part in range(parts):
                kernel(*args, part, parts)
            return
        with _lock:
            theirs = _use_threads(parts)
            try:
                if not (len(addresses) and threaded(addresses, parts, *args)):
                    with working("Compiling, this first time only"):
                        addresses = np.vstack([addresses, _compile_for(kernel, *args, 0, parts)])
                        if not threaded(addresses, parts, *args):
                            raise TypeError(f"{function.__name__} cannot take these arguments")
            finally:
                _use_threads(theirs)

    return launch


def as_arrays(*args: Any) -> list[Any]:
    """`args`, with each tensor seen as a NumPy array over the same memory."""
    return [
        (arg.detach() if arg.requires_grad else arg).numpy() if isinstance(arg, Tensor) else arg
        for arg in args
    ]


def sums_by_thread(*shape: int) -> np.ndarray:
    """Zeros for each part of a `parallel` kernel to add to."""
    return np.zeros((torch.get_num_threads(), *shape), np.float32)


def _use_threads(count: int) -> int:
    """Set how many threads Numba gives the calling one. Returns the number before."""
    count, before = min(count, _start_pool()), numba.get_num_threads()
    if before != count:
        numba.set_num_threads(count)
    return before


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


def _key(types: tuple[Any, ...]) -> int:
    return xxhash.xxh3_64_intdigest(" ".join(map(str, types)).encode()) >> 1


def _compile_for(kernel: Any, *args: Any) -> tuple[int, int]:
    """The key of the arguments' types, and the address of the kernel for those."""
    types = tuple(map(numba.typeof, args))
    kernel.compile(types)
    overload = kernel.overloads[types]
    return _key(types), overload.library.get_pointer_to_function(overload.fndesc.llvm_func_name)


@_intrinsic
def _key_of(_: Any, args: Any) -> Any:
    """`_key` of the types of `args`, as a constant."""
    key, int64 = _key(tuple(map(numba.types.unliteral, args.types))), numba.types.int64
    return int64(args), lambda context, *_: context.get_constant(int64, key)


@_intrinsic
def _call_at(_: Any, address: Any, args: Any) -> Any:
    """Call the Numba function at `address`, which takes `args` and returns nothing."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention, nothing = context.call_conv, signature.return_type
        kind = convention.get_function_type(nothing, args.types)
        function = builder.inttoptr(values[0], kind.as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        status, _ = convention.call_function(builder, function, nothing, args.types, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return numba.types.none(address, args), emit
