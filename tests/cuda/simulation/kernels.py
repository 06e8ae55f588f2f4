"""Triton kernels: each launch is compiled for an H100, and the CPU's kernel gives its result."""

from functools import cache, partial
from types import SimpleNamespace

import torch
import torch_geometric  # noqa: F401
import triton
from torch.utils._pytree import tree_map_only
from triton.backends.compiler import GPUTarget

from pyg_gnn.ops import backend
from tests.cuda.simulation.state import gpu, is_on_gpu, mark, tensors_in, unobserved

# All that Triton asks of its driver before it compiles.
H100 = SimpleNamespace(
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
)
_run, _load = triton.JITFunction.run, backend._load


def _compile_only(kernel, *args, grid, warmup, **options):
    """Triton derives the signature from the arguments, as it does for a real launch."""
    for tensor in tensors_in(args):
        if not is_on_gpu(tensor):
            raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
        assert tensor.is_contiguous(), f"{kernel} would misread a strided tensor"
        assert tensor.dtype != torch.float64, f"{kernel} is written for float32"
    compiled = _run(kernel, *args, grid=grid, warmup=True, **options)
    name = f"{kernel.fn.__module__.rpartition('.')[2]}.{kernel.fn.__name__}"
    gpu.binaries[name, compiled.hash] = len(compiled.asm["cubin"])


def _on_host(kernel, *args):
    def unmarked(tensor):
        return torch.from_numpy(torch._C.TensorBase.numpy(tensor.detach()))

    with unobserved():
        return kernel(*tree_map_only(torch.Tensor, unmarked, args))


def _launch(cuda_kernel, cpu_kernel, *args):
    recording, gpu.recording = gpu.recording, None
    try:
        cuda_kernel(*args)
    finally:
        gpu.recording = recording
    work = partial(_on_host, cpu_kernel)
    with unobserved():
        result = work(*args) if recording is None else recording.record(work, args, {})
    return None if result is None else mark(result)


@cache
def _load_simulated(device, operator):
    if device == "cpu":
        return _load(device, operator)
    cuda, cpu = _load("cuda", operator), _load("cpu", operator)
    names = "forward", "backward", "fill", "entry_products", "softmax_backward", "sum_slopes"
    entries = (name for name in names if hasattr(cuda, name))
    return SimpleNamespace(
        **{name: partial(_launch, getattr(cuda, name), getattr(cpu, name)) for name in entries}
    )


def install_kernels():
    triton.runtime.driver.set_active(H100)
    triton.JITFunction.run, backend._load = _compile_only, _load_simulated
