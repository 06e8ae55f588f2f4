"""Triton's interpreter accepts code that its compiler refuses, so build for an H100 as well."""

import os
import subprocess
import sys

import pytest

BUILD = """
import inspect, triton
from triton.backends.compiler import GPUTarget
from pyg_gnn.ops.cuda import relu_max, sample_neighbors, spmm, topk_readout

TYPES = {"rowptr": "*i64", "col": "*i64", "ptr": "*i64", "active": "*i1", "kept": "*i1",
         "winner": "*i32", "num_rows": "i32", "channels": "i32", "ratio": "fp32"}
TYPES |= dict.fromkeys(["nodes", "seed", "out_rowptr", "drawn"], "*i64")
ROWS = {"ROWS": 8, "EDGES": 2, "CHANNELS": 128}
for kernel, constants in [
    (spmm._forward, ROWS), (spmm._forward, ROWS | {"weight": None, "ROWS": 1, "EDGES": 16}),
    (relu_max._forward, ROWS), (relu_max._forward, ROWS | {"winner": None}),
    (relu_max._backward, ROWS),
    (sample_neighbors._fill, {"FANOUT": 25, "STRIDE": 0x61C88647, "ROWS": 16, "SLOTS": 32}),
    (topk_readout._forward, {"CHANNELS": 128}), (topk_readout._backward, {"CHANNELS": 128}),
]:
    names = inspect.signature(kernel.fn).parameters
    types = {n: "constexpr" if n in constants else TYPES.get(n, "*fp32") for n in names}
    source = triton.compiler.ASTSource(kernel, types, constants)
    print(len(triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]))
"""


def test_kernels_compile_for_hopper(tmp_path):
    pytest.importorskip("triton")
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    built = subprocess.run([sys.executable, "-c", BUILD], env=env, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert [int(size) > 0 for size in built.stdout.split()] == [True] * 8
