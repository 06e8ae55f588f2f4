"""Devices, and data-parallel training under `torchrun`. With one process, each call is a no-op."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from pyg_gnn.errors import InputError

T = TypeVar("T")


def pick_device(name: str) -> torch.device:
    """ "auto" is this rank's GPU if there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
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
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
        # Nobody leaves before the first rank has written the run. The handle is held to the end:
        # if Gloo's thread were left to free it, torch 2.7 could deadlock over the GIL.
        barrier = dist.barrier(async_op=True)
        barrier.wait()
    finally:
        dist.destroy_process_group()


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
