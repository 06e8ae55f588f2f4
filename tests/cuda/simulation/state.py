"""What the simulated GPU holds, and what it has seen."""

from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves


@dataclass
class SimulatedGPU:
    recording: object = None  # the graph that is being captured
    captures: int = 0
    replays: int = 0
    uploaded_bytes: int = 0
    binaries: dict = field(default_factory=dict)  # the size of each kernel's code, by its hash

    def wait(self, reason):
        """The host waits for the device, which a capture does not allow."""
        if self.recording is not None:
            raise RuntimeError(f"operation not permitted when stream is capturing: {reason}")


gpu = SimulatedGPU()


@contextmanager
def unobserved():
    """Inside, torch is itself again."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def memory_of(tensor):
    """What carries the mark. Views share it with their base."""
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def is_on_gpu(tensor):
    return getattr(memory_of(tensor), "on_simulated_gpu", False)


def mark(tensor):
    memory_of(tensor).on_simulated_gpu = True
    return tensor
