"""CUDA graphs, as lists of calls that are replayed on the memory that they were recorded with."""

from contextlib import contextmanager, nullcontext

import torch
from torch.utils._pytree import tree_map_only

from tests.cuda.simulation.state import gpu, is_on_gpu, tensors_in, unobserved


class Graph:
    def __init__(self):
        self.calls = []  # a function, its arguments, and the tensors that got its results
        self.overwritten = []  # tensors that the capture changed, each with its value before

    def record(self, function, args, kwargs):
        """The call runs too, as the Python code around it needs tensors to go on with."""
        args, kwargs = tree_map_only(torch.Tensor, _as_captured, (args, kwargs))
        result = function(*args, **kwargs)
        self.calls.append((function, args, kwargs, [t.detach() for t in tensors_in(result)]))
        return result

    def record_operator(self, operator, args, kwargs):
        formal = operator._schema.arguments
        given = dict(zip((parameter.name for parameter in formal), args, strict=False)) | kwargs
        written = [given.get(p.name) for p in formal if p.alias_info and p.alias_info.is_write]
        self.overwritten += [(t.detach(), t.clone()) for t in tensors_in(written)]
        return self.record(operator, args, kwargs)

    def undo_capture(self):
        """A real capture only records."""
        with unobserved():
            while self.overwritten:
                tensor, before = self.overwritten.pop()
                tensor.data.copy_(before)

    def replay(self):
        gpu.replays += 1
        with unobserved(), torch.no_grad():
            for function, args, kwargs, results in self.calls:
                for kept, new in zip(results, tensors_in(function(*args, **kwargs)), strict=True):
                    if kept.data_ptr() != new.data_ptr():
                        kept.copy_(new)


def _as_captured(tensor):
    """A graph holds the addresses of tensors on the device, but the values of those on the host."""
    return tensor.detach() if is_on_gpu(tensor) else tensor.detach().clone()


@contextmanager
def _capture(graph, stream=None):
    gpu.recording = graph
    try:
        yield
        gpu.captures += 1
    finally:
        gpu.recording = None
        graph.undo_capture()


class Stream:
    """There is one queue, so no stream ever has to wait for another."""

    def __init__(self, device=None):
        pass

    def wait_stream(self, other):
        pass


def install_graphs():
    cuda = torch.cuda
    cuda.CUDAGraph, cuda.graph = Graph, _capture
    cuda.is_current_stream_capturing = lambda: gpu.recording is not None
    cuda.Stream, cuda.current_stream, cuda.stream = Stream, Stream, lambda _: nullcontext()
