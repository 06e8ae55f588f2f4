"""Devices, and data-parallel training under `torchrun`. With one process, each call is a no-op."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from pyg_gnn.errors import InputError

T = TypeVar("T")
_JOIN_SECONDS = 1800  # as long as torch waits


def pick_device(name: str | torch.device) -> torch.device:
    """ "auto" is the CPU, or "cuda" if there is a GPU: this rank's, or else torch's current one."""
    name = str(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name in ("cpu", "cpu:0"):
        return torch.device("cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "cuda":
        current = torch.cuda.current_device() if len(gpus) > 1 else 0
        name = f"cuda:{os.environ.get('LOCAL_RANK', current)}"
    if name not in gpus:
        raise InputError(
            f"There is no device {name} here. Use {', '.join(['cpu', *gpus])} or auto."
        )
    return torch.device(name)


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other ranks, if `torchrun` started any."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
    store, own, world = _rendezvous()
    store = dist.PrefixStore(_unused_prefix(store, own, world), store)
    dist.init_process_group(backend, store=store, rank=own, world_size=world)
    try:
        yield
        # Nobody leaves before the first rank has written the run. The handle is held to the end:
        # if Gloo's thread were left to free it, torch 2.7 could deadlock over the GIL.
        barrier = dist.barrier(async_op=True)
        barrier.wait()
    except BaseException:
        if backend != "nccl":  # NCCL would wait for the other ranks, and the error never show
            dist.destroy_process_group()
        raise
    dist.destroy_process_group()


@cache
def _rendezvous() -> tuple["dist.Store", int, int]:
    """The store through which ranks find each other, this rank, and their number."""
    return next(dist.rendezvous("env://"))


def _unused_prefix(store: "dist.Store", own: int, world: int) -> str:
    """A prefix of keys that all ranks agree on, and that no earlier group has used.

    The store outlives a restart and a call of `fit`, and still holds the addresses of that time.
    Machines count their restarts apart. So each rank draws a new ticket, and the first answers it.
    """
    if own > 0:
        ticket = store.add(f"pyg-gnn/ticket/{own}", 1)
        prefix = store.get(f"pyg-gnn/answer/{own}/{ticket}").decode()
        store.add(f"{prefix}/answered", 1)
        return prefix
    prefix = f"pyg-gnn/{store.add('pyg-gnn/groups', 1)}"
    deadline = time.monotonic() + _JOIN_SECONDS
    while store.add(f"{prefix}/answered", 0) < world - 1:
        if time.monotonic() > deadline:
            raise TimeoutError(f"Not all {world} ranks joined within {_JOIN_SECONDS} s.")
        for other in range(1, world):
            store.set(f"pyg-gnn/answer/{other}/{store.add(f'pyg-gnn/ticket/{other}', 0)}", prefix)
        time.sleep(0.01)
    return prefix


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def gather(value: T) -> list[T]:
    """Every rank's `value`, in the order of the ranks."""
    values = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def sum_in_place(tensors: list[Tensor]) -> None:
    """Replace each tensor by its sum over the ranks, in one message."""
    flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
    dist.all_reduce(flat)
    for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
        tensor.copy_(total.view_as(tensor))


def copy_from_first(model: torch.nn.Module) -> None:
    """Give every rank the first one's weights and buffers."""
    if world_size() > 1:
        for tensor in model.state_dict().values():
            dist.broadcast(tensor, src=0)
