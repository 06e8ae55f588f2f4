"""Chooses the implementation of an operator: `ops/cpu/NAME.py`, `ops/cuda/NAME.py` or neither."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Literal

import torch
from torch import Tensor

Backend = Literal["reference", "cpu", "cuda"]

_forced: ContextVar[Backend | None] = ContextVar("backend", default=None)
_trace: ContextVar[set[tuple[str, Backend]] | None] = ContextVar("trace", default=None)


@contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    """Force one implementation. "cuda" takes CPU tensors when `TRITON_INTERPRET=1` is set."""
    token = _forced.set(backend)
    try:
        yield
    finally:
        _forced.reset(token)


@contextmanager
def trace_backends() -> Iterator[set[tuple[str, Backend]]]:
    """Collect the `(operator, backend)` pairs that run inside the block."""
    seen: set[tuple[str, Backend]] = set()
    token = _trace.set(seen)
    try:
        yield seen
    finally:
        _trace.reset(token)


def is_traced() -> bool:
    """Whether a compiler, tracer or forward derivative is looking, which kernels hide from."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


def needs_grad(*tensors: Tensor | None) -> bool:
    """Whether a kernel must go through its `autograd.Function`, which costs as much as a launch."""
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def find_kernel(
    operator: str,
    x: Tensor,
    among: tuple[Backend, ...] = ("cpu", "cuda"),
    dtype: torch.dtype = torch.float32,
) -> ModuleType | None:
    """The kernel module of `operator` for `x`, or None where the reference must run.

    `among` names the devices that have a kernel, and `dtype` is the one that it takes.
    """
    if is_traced():
        return None
    backend = _forced.get() or ("cpu" if x.is_cpu else "cuda" if x.is_cuda else "reference")
    if backend not in among or x.dtype != dtype:
        backend = "reference"
    if backend == "cuda" and not (_has_triton() and (x.is_cpu or _can_launch(x.device))):
        backend = "reference"
    if (seen := _trace.get()) is not None:
        seen.add((operator, backend))
    return None if backend == "reference" else _load(backend, operator)


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None  # torch's Windows builds come without it


@cache
def _can_launch(device: torch.device) -> bool:
    """Try a small kernel. At its first launch Triton builds a driver, which needs a C compiler."""
    try:
        rowptr, x = torch.arange(2, device=device), torch.ones(1, 1, device=device)
        _load("cuda", "spmm").forward(rowptr, rowptr[:1], None, 1, x, torch.empty_like(x))
    except Exception as error:  # It may also lack Python's headers, or a cache that it can write.
        cause = str(error).strip().partition("\n")[0]
        message = "Triton cannot run here (%s), so plain torch operators run in its place."
        logging.getLogger(__name__).warning(message, cause)
        return False
    return True


@cache
def _load(backend: Backend, operator: str) -> ModuleType:
    return import_module(f"pyg_gnn.ops.{backend}.{operator}")
