"""Runs Numba kernels on torch's tensors, with torch's number of threads."""

import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from pyg_gnn.jit import compiled
from pyg_gnn.ops.cpu import cores
from pyg_gnn.progress import working

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}
serial: Any = partial(compiled, **_OPTIONS)
# For kernels alone to call.
inner: Any = numba.njit(no_cpython_wrapper=True, **_OPTIONS)  # type: ignore[call-overload]

_FEW_VALUES = 1024  # in every array: waking the threads would cost more than the work

# Without OpenMP, Numba uses a pool that two Python threads must not enter together.
_lock = threading.Lock()
_pool = threading.local()


def parallel(function: Callable[..., None]) -> Callable[..., None]:
    """Make `f(*args)` run `function(*args, part, parts)` on every thread. Tensors become arrays.

    The threads call the kernel by its address. Inside a `prange`, or called from one by name,
    Numba would optimise it four times over, which doubles the wait of a first run.
    """
    kernel, addresses = serial(function), {}

    def fan_out(address: int, parts: int, *args: Any) -> None:
        for part in numba.prange(parts):
            _call_at(address, (*args, np.int64(part), parts))  # type: ignore[call-arg]

    fan_out.__qualname__ = f"{function.__module__}.{function.__name__}"  # a cache file of its own
    threaded = compiled(fan_out, parallel=True, **_OPTIONS)

    def launch(*given: Any) -> None:
        args = as_arrays(*given)
        small = all(type(a) is not np.ndarray or a.size < _FEW_VALUES for a in args)
        if small or cores.threads_lost():  # The same parts in turn give the same bits.
            parts = torch.get_num_threads()
            for part in range(parts):
                kernel(*args, part, parts)
            return
        threads, kinds = _threads(), _kinds(args)
        with _lock:
            if kinds not in addresses:
                with working("Compiling, this first time only"):
                    addresses[kinds] = _address_of(kernel, *args, 0, threads)
            threaded(addresses[kinds], threads, *args)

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


def _threads() -> int:
    threads = torch.get_num_threads()
    if getattr(_pool, "threads", None) != threads:
        config: Any = numba.config
        if sys.platform == "darwin" and config.THREADING_LAYER == "default":
            config.THREADING_LAYER = "workqueue"  # a second libomp, beside torch's, would crash
        cores.note_threads_started()
        numba.set_num_threads(min(threads, config.NUMBA_NUM_THREADS))
        torch.set_num_threads(threads)  # starting Numba's pool resets the count that they share
        _pool.threads = threads
    return threads


def _kinds(args: list[Any]) -> tuple[Any, ...]:
    """All that Numba's types depend on, far sooner than `typeof` tells it."""
    return (*[(a.dtype, a.ndim, a.flags.num) if type(a) is np.ndarray else type(a) for a in args],)


def _address_of(kernel: Any, *args: Any) -> int:
    kinds = tuple(map(numba.typeof, args))
    kernel.compile(kinds)
    overload = kernel.overloads[kinds]
    return overload.library.get_pointer_to_function(overload.fndesc.llvm_func_name)


@intrinsic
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
