"""A dense layer's three products, by `sparse_products` or, if zeros are few, by dense ones."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu import dense_products
from pyg_gnn.ops.cpu.dense_products import AVX512
from pyg_gnn.ops.cpu.launch import as_arrays, sums_by_thread
from pyg_gnn.ops.cpu.simd import LANES
from pyg_gnn.ops.cpu.sparse_products import density, outer, product
from pyg_gnn.ops.memory import empty

BREAK_EVEN = 0.4 if AVX512 else 0.7  # the share of non-zeros at which a dense product is as fast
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
            out = _dense_product(part, block, bias if out is None else out, rectify)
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
                out = _dense_product(grad, torch.from_numpy(matrix[:, start:end]), None, False)
        grads.append(out)
        start = end
    return [torch.from_numpy(sums.sum(0) if sparse else sums[0]) if needs[0] else None, *grads]


def _is_sparse(a: np.ndarray, weight: np.ndarray) -> bool:
    return weight.size <= _MAX_WEIGHTS and a.shape[1] % LANES == 0 and density(a) < BREAK_EVEN


def _dense_product(a: Tensor, b: Tensor, start: Tensor | None, rectify: bool) -> Tensor:
    """`start + a @ b`. `start` is a row to repeat, or a whole matrix, which may be overwritten."""
    out = start if start is not None and start.dim() == 2 else empty(a, a.shape[0], b.shape[1])
    if _suits_kernel(*b.shape):
        bias = b.new_zeros(b.shape[1]) if start is None or start is out else start.contiguous()
        dense_products.product(a.contiguous(), b.contiguous(), bias, start is not out, rectify, out)
        return out
    out = torch.mm(a, b, out=out) if start is None else torch.addmm(start, a, b, out=out)
    return out.relu_() if rectify else out


def _weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """`grad.T @ x`, a sum over the batch's rows."""
    if not _suits_kernel(x.shape[1], grad.shape[1]):
        return grad.T @ x
    sums = sums_by_thread(x.shape[1], grad.shape[1])
    dense_products.outer(x.contiguous(), grad, sums)
    return torch.from_numpy(sums.sum(0).T)


def _suits_kernel(depth: int, width: int) -> bool:
    return AVX512 and width % dense_products.STEP == 0 and depth * width <= _MAX_WEIGHTS
