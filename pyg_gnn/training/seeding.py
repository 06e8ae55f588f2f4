"""Randomness as a function of position, so that a checkpoint needs no generator state."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def reseed(device: torch.device, *position: int) -> None:
    """Seed the host's and the device's generators from, say, (seed, epoch, step, rank)."""
    seed = hash(position) % 2**63  # the hash of whole numbers is the same in every process
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device, deterministic: bool = False) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's generators and switches as they were."""
    before = torch.are_deterministic_algorithms_enabled()
    switch = deterministic and device.type == "cuda" and not before
    unset = switch and "CUBLAS_WORKSPACE_CONFIG" not in os.environ
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        reseed(device, seed)
        if switch:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        try:
            yield
        finally:
            if switch:
                torch.use_deterministic_algorithms(False)
            if unset:
                del os.environ["CUBLAS_WORKSPACE_CONFIG"]
