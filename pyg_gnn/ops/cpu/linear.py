"""A dense layer's three products, by `sparse_products` or, if zeros are few, by a library."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu.launch import as_arrays, sums_by_thread
from pyg_gnn.ops.cpu.simd import LANES
from pyg_gnn.ops.cpu.sparse_products import density, outer, product
from pyg_gnn.ops.memory import empty

# torch defaults to MKL, which leaves AVX-512 unused on AMD processors; oneDNN does not.
ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
BREAK_EVEN = 0.4 if ONEDNN else 0.7  # the share of non-zeros at which the library is as fast
_MAX_WEIGHTS = 1 << 17  # each thread copies the weight, which must stay in its cache


def forward(parts: Sequence[Tensor], weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """Sums over the parts, last to first: a dense last part then starts the sum with no copy."""
    (width, inner), (matrix,) = weight.shape, as_arrays(weight.contiguous())
    out, end = None, inner
    for part in reversed(parts):
        (a,) = as_arrays(part.contiguous())
        start = end - a.shape[1]
        rectify = relu and start == 0
        if width % LANES or not _is_sparse(a, matrix):
            block = torch.from_numpy(matrix[:, start:end].T)
            out = _library_product(part, block, bias if out is None else out)
            out = out.relu_() if rectify else out
        else:
            fresh, out = out is None, empty(part, len(a), width) if out is None else out
            first = np.zeros(width, np.float32) if bias is None else bias.contiguous()
            product(a, matrix.ravel()[start:], 1, inner, first, fresh, rectify, out)
        end = start
    return out  # type: ignore[return-value]


def backward(
    grad: Tensor, weight: Tensor, parts: Sequence[Tensor], needs: Sequence[bool]
) -> list[Tensor | None]:
    """The gradients of the weight and of each part, as far as `needs` asks for them."""
    grad, inner = grad.contiguous(), weight.shape[1]
    a, matrix = as_arrays(grad, weight.contiguous())
    sparse, start, grads = _is_sparse(a, matrix), 0, []
    sums = sums_by_thread(*matrix.shape) if sparse else np.empty((1, *matrix.shape), np.float32)
    for part, needed in zip(parts, needs[1:], strict=True):
        end, out = start + part.shape[1], None
        if sparse and part.shape[1] % LANES == 0:
            if needs[0]:
                outer(a, part.contiguous(), start, sums)
            if needed:
                out, zeros = empty(grad, *part.shape), np.zeros(end - start, np.float32)
                product(a, matrix.ravel()[start:], inner, 1, zeros, True, False, out)
        else:
            if needs[0]:
                sums[0, :, start:end] = _weight_gradient(grad, part).numpy()
            if needed:
                out = _library_product(grad, torch.from_numpy(matrix[:, start:end]), None)
        grads.append(out)
        start = end
    return [torch.from_numpy(sums.sum(0) if sparse else sums[0]) if needs[0] else None, *grads]


def _is_sparse(a: np.ndarray, weight: np.ndarray) -> bool:
    return weight.size <= _MAX_WEIGHTS and a.shape[1] % LANES == 0 and density(a) < BREAK_EVEN


def _library_product(a: Tensor, b: Tensor, start: Tensor | None) -> Tensor:
    """`start + a @ b`. `start` is a row to repeat, or a whole matrix, which may be overwritten."""
    out = start if start is not None and start.dim() == 2 else empty(a, a.shape[0], b.shape[1])
    if not ONEDNN:
        return _mkl_product(a, b, start, out)
    # oneDNN keeps code and buffers for every shape that it has seen, and batches differ in size.
    # So it gets a round number of rows, and MKL the rest.
    rows = _rounded_down(a.shape[0])
    head = _onednn_product(a[:rows], b)
    first, rest = (out[:rows], out[rows:]) if start is out else (start, start)
    if first is None:
        out[:rows] = head
    else:
        torch.add(head, first, out=out[:rows])
    _mkl_product(a[rows:], b, rest, out[rows:])
    return out


def _weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """`grad.T @ x`, a sum over the batch's rows."""
    if not ONEDNN:
        return grad.T @ x
    rows = _rounded_down(len(x))
    return _onednn_product(grad[:rows].T, x[:rows]).addmm_(grad[rows:].T, x[rows:])


def _mkl_product(a: Tensor, b: Tensor, start: Tensor | None, out: Tensor) -> Tensor:
    return torch.mm(a, b, out=out) if start is None else torch.addmm(start, a, b, out=out)


def _onednn_product(a: Tensor, b: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(a, b.T.contiguous(), None, "none", [], "")


def _rounded_down(count: int) -> int:
    """`count` with all but its four highest bits cleared."""
    dropped = max(count.bit_length() - 4, 0)
    return count >> dropped << dropped
