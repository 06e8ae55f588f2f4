"""In a first run, a second core compiles the usual kernels while the data is being read.

The dense layers' come first, as they take longest. The two processes meet in Numba's cache on disk.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from pyg_gnn.ops import CSR, linear, relu_max
from pyg_gnn.ops.cpu import sparse_products
from pyg_gnn.ops.cpu.cores import cpu_quota
from pyg_gnn.ops.cpu.launch import has_compiled_code


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Nothing waits for the other process. Whatever it has not finished is compiled as usual."""
    spare_core = min(torch.get_num_threads(), cpu_quota()) > 1
    if not spare_core or torch.cuda.is_available() or has_compiled_code(sparse_products.density):
        yield
        return
    with subprocess.Popen(
        [sys.executable, "-m", __name__],
        cwd=Path(__file__).parents[3],  # `-m` imports from there, so it must not be the user's.
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as compiler:
        try:
            yield
        finally:
            compiler.terminate()


def compile_usual_kernels() -> None:
    """Both passes of a dense layer, with few zeros and with many, and of a maximum."""
    weight = torch.ones(64, 64, requires_grad=True)
    for value in (1.0, 0.0):
        x = torch.full((4096, 64), value, requires_grad=True)
        linear(x, weight).backward(x.detach())
    nodes = torch.arange(len(x))
    relu_max(CSR.from_pairs(nodes, nodes, None, (len(x), len(x))), x).backward(x.detach())


if __name__ == "__main__":
    compile_usual_kernels()
