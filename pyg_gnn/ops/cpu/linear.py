"""A dense layer's three products: by `sparse_products`, by `dense_products`, or else by torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.ops.cpu import dense_products, sparse_products
from pyg_gnn.ops.cpu.launch import as_arrays
from pyg_gnn.ops.cpu.simd import LANES
from pyg_gnn.ops.cpu.tiles import AVX512
from pyg_gnn.ops.memory import empty

_MAX_WEIGHTS = 1 << 17  # each thread copies the weight, which must stay in its cache
_NO_BIAS = np.empty(0, np.float32)


def forward(parts: Sequence[Tensor], weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    (width, inner), (matrix,) = weight.shape, as_arrays(weight.contiguous())
    out, start = empty(weight, parts[0].shape[0], width), 0
    for place, part in enumerate(parts):
        (a,), rectify = as_arrays(part.contiguous()), relu and place == len(parts) - 1
        if kernels := _kernels_for(a, matrix, width):
            first = (
                _NO_BIAS if place else np.zeros(width, "f") if bias is None else bias.contiguous()
            )
            product = kernels.product(kernels.lanes_for(width))
            product(a, matrix.ravel()[start:], 1, inner, first, rectify, out)
        else:
            block = torch.from_numpy(matrix[:, start : start + a.shape[1]].T)
            if place or bias is not None:
                torch.addmm(out if place else bias, part, block, out=out)  # type: ignore[arg-type]
            else:
                torch.mm(part, block, out=out)
            out = out.relu_() if rectify else out
        start += a.shape[1]
    return out


def backward(
    grad: Tensor, weight: Tensor, parts: Sequence[Tensor], needs: Sequence[bool]
) -> list[Tensor | None]:
    """The gradients of the weight and of each part, as far as `needs` asks for them."""
    grad, inner = grad.contiguous(), weight.shape[1]
    a, matrix = as_arrays(grad, weight.contiguous())
    of_weight, start, grads = np.empty_like(matrix), 0, []
    for part, needed in zip(parts, needs[1:], strict=True):
        width, out = part.shape[1], empty(grad, *part.shape) if needed else None
        kernels, columns = _kernels_for(a, matrix, width), slice(start, start + width)
        if needs[0]:
            _outer(kernels, grad, part.contiguous(), of_weight[:, columns])
        if needed and kernels:
            product = kernels.product(kernels.lanes_for(width))
            product(a, matrix.ravel()[start:], inner, 1, np.zeros(width, "f"), False, out)
        elif needed:
            torch.mm(grad, torch.from_numpy(matrix[:, columns]), out=out)
        grads.append(out)
        start += width
    return [torch.from_numpy(of_weight) if needs[0] else None, *grads]


def _kernels_for(a: np.ndarray, weight: np.ndarray, width: int) -> Any:
    """The quickest for `a` times a matrix that is `width` wide, or None if that is torch."""
    if weight.size > _MAX_WEIGHTS:
        return None
    if a.shape[1] % LANES == 0 and (lanes := sparse_products.lanes_for(width)):
        break_even = 0.7 if not AVX512 else 0.55 if lanes > LANES else 0.4  # shares of non-zeros
        if sparse_products.density(a) < break_even:
            return sparse_products
    return dense_products if dense_products.lanes_for(width) else None


def _outer(kernels: Any, grad: Tensor, x: Tensor, out: np.ndarray) -> None:
    """`out = grad.T @ x`, a sum over the batch's rows."""
    if kernels:
        sums = np.empty((torch.get_num_threads(), *out.shape), np.float32)
        kernels.outer(kernels.lanes_for(out.shape[1]))(grad, x, sums)
        np.add.reduce(sums, out=out)
    elif dense_products.lanes_for(len(out)) and out.size <= _MAX_WEIGHTS:
        _outer(dense_products, x, grad, out.T)  # Only the right factor's width must suit.
    else:
        out[:] = (grad.T @ x).numpy()
