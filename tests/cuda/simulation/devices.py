"""Which device a tensor is on, how it moves, and which operators refuse a mix or wait."""

from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from tests.cuda.simulation.state import gpu, is_on_gpu, mark, memory_of, tensors_in, unobserved

CUDA, PLAIN = torch.device("cuda:0"), torch._C.TensorBase
# Their results, or the results' shapes, depend on values that the host must read.
WAITING = {"_local_scalar_dense", "equal", "is_nonzero", "nonzero", "masked_select", "bincount"}
WAITING |= {"_unique2", "unique_dim", "unique_consecutive"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}

_requested = []  # a stack: whether the tensors that are being made were asked for on the GPU


@contextmanager
def _making(on_gpu):
    _requested.append(on_gpu)
    try:
        yield
    finally:
        _requested.pop()


class Operators(TorchDispatchMode):
    """Sees every operator, in backward passes too. Its new results land where its inputs are."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        if operator.namespace != "aten":
            return operator(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            inputs = tensors_in(args, kwargs)
            if uses_gpu := any(map(is_on_gpu, inputs)):
                _check(operator, name, args, kwargs, inputs)
            on_gpu = _requested[-1] if _requested else uses_gpu
            if gpu.recording is not None and (on_gpu or uses_gpu) and not operator.is_view:
                result = gpu.recording.record_operator(operator, args, kwargs)
            else:
                result = operator(*args, **kwargs)
            # `lift_fresh` hands `torch.tensor`'s new tensor through.
            given = set() if name == "lift_fresh" else {id(memory_of(t)) for t in inputs}
            for tensor in tensors_in(result) if on_gpu else ():
                if id(memory_of(tensor)) not in given:
                    mark(tensor)
            return result


def _check(operator, name, args, kwargs, inputs):
    on_host = [t for t in inputs if t.dim() and not is_on_gpu(t)]  # scalars may stay there
    if name == "copy_":
        if is_on_gpu(args[0]) != is_on_gpu(args[1]):
            gpu.wait("a copy to or from the host")
    elif name in INDEXING and is_on_gpu(args[0]):
        if on_host or any(index.dtype == torch.bool for index in tensors_in(args[1])):
            gpu.wait("indexing by a mask, or from the host")
    elif on_host or (name.endswith("_") and not all(map(is_on_gpu, tensors_in(args[0])))):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")
    if name in WAITING or (name == "repeat_interleave" and kwargs.get("output_size") is None):
        gpu.wait(name)


class Factories(TorchFunctionMode):
    """Makes on the CPU, and marks, what is asked for with `device="cuda"`."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        kind = None if kwargs.get("device") is None else torch.device(kwargs["device"]).type
        if kind not in ("cpu", "cuda"):
            return function(*args, **kwargs)
        if kind == "cuda" and function in (torch.tensor, torch.as_tensor):
            gpu.wait("a copy from the host")
        if kind == "cuda" and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        with _making(kind == "cuda"):
            return function(*args, **kwargs | {"device": "cpu"})


class Transfer(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor):
        gpu.wait("a copy to or from the host")
        with unobserved():
            copy = tensor.clone()
        if is_on_gpu(tensor):
            return copy
        gpu.uploaded_bytes += copy.nbytes if copy.layout == torch.strided else 0
        return mark(copy)

    @staticmethod
    def backward(ctx, gradient):
        return Transfer.apply(gradient)


def _to(tensor, *args, copy=False, **kwargs):
    if args and isinstance(args[0], Tensor):
        args = args[0].device, args[0].dtype
    with torch._C.DisableTorchFunction():
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    if device is not None and (device.type == "cuda") != is_on_gpu(tensor):
        tensor = Transfer.apply(tensor)
    return PLAIN.to(tensor, dtype or tensor.dtype, copy=copy)


def _numpy(tensor, **kwargs):
    if is_on_gpu(tensor):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    return PLAIN.numpy(tensor, **kwargs)


def _tolist(tensor):
    if is_on_gpu(tensor):
        gpu.wait("tolist")
    return PLAIN.tolist(tensor)


def _backward(loss, gradient=None):
    """Calls the engine itself, as `Tensor.backward` would switch `Factories` off."""
    gradient = torch.ones_like(loss) if gradient is None else gradient
    with _making(is_on_gpu(loss)):  # The engine takes every tensor for one on the CPU.
        torch.autograd.graph._engine_run_backward(
            (loss,), (gradient,), False, False, (), allow_unreachable=True, accumulate_grad=True
        )


def _group_by_device(group, lists, *args, **kwargs):
    """For fused optimisers, whose grouping in C++ would see only the CPU."""
    groups = group(lists, *args, **kwargs)
    return {(lists[0][0].device, dtype): members for (_, dtype), members in groups.items()}


def install_devices():
    Tensor.device = property(lambda t: CUDA if is_on_gpu(t) else PLAIN.device.__get__(t))
    Tensor.is_cuda, Tensor.is_cpu = property(is_on_gpu), property(lambda t: t.device.type == "cpu")
    Tensor.to, Tensor.cpu, Tensor.cuda = _to, lambda t: _to(t, "cpu"), lambda t: _to(t, CUDA)
    Tensor.numpy, Tensor.tolist, Tensor.backward = _numpy, _tolist, _backward
    Tensor.__deepcopy__ = lambda t, _: t.detach().clone().requires_grad_(t.requires_grad)

    cuda = torch.cuda
    cuda.is_available, cuda.device_count, cuda.current_device = lambda: True, lambda: 1, lambda: 0
    cuda.mem_get_info = lambda device: (80 << 30, 80 << 30)
    cuda.device = cuda.device_of = lambda _: nullcontext()
    cuda.default_generators = (torch.Generator(),)  # The CPU's generator does the drawing.
    fork_rng, optimizer = torch.random.fork_rng, torch.optim.Optimizer
    torch.random.fork_rng = lambda devices: fork_rng(devices=[], device_type="cpu")
    optimizer._group_tensors_by_device_and_dtype = staticmethod(
        partial(_group_by_device, optimizer._group_tensors_by_device_and_dtype)
    )
    Operators().__enter__()
    Factories().__enter__()
