"""The terms of a softmax over a whole catalogue, in one pass."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_gnn.ops.backend import find_kernel

TILE = 64  # items


class Catalogue:
    """`vectors` [items, channels], of which those in the mask `known` count. It has no gradient.

    It is padded to a `width` with at least one further item, which does not count.
    """

    def __init__(self, vectors: Tensor, known: Tensor) -> None:
        self.width = (len(vectors) // TILE + 1) * TILE
        self.vectors = F.pad(vectors, (0, 0, 0, self.width - len(vectors)))
        self.known = F.pad(known.to(vectors), (0, self.width - len(vectors)))

    def softmax_weights(self, queries: Tensor, out: Tensor) -> Tensor:
        """Fill `out` [queries, width] with `exp(queries @ vectors.T)`, and return its rows' sums.

        The products must lie between -16 and 16, as those of scaled cosines do.
        """
        if out.shape != (len(queries), self.width) or queries.shape[1:] != self.vectors.shape[1:]:
            raise ValueError(
                f"{list(queries.shape)} and {list(out.shape)} do not fit the catalogue"
            )
        kernel = find_kernel("softmax_weights", queries, among=("cpu",))
        if kernel and kernel.AVX512 and out.is_contiguous():
            return kernel.forward(queries.contiguous(), self._tiles, self.known, out)
        return torch.mm(queries, self.vectors.T, out=out).exp_().mul_(self.known).sum(1)

    @cached_property
    def _tiles(self) -> Tensor:
        """[tiles, channels, TILE] each of which stays in the first-level cache."""
        return self.vectors.unflatten(0, (-1, TILE)).transpose(1, 2).contiguous()
