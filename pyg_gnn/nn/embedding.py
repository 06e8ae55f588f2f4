"""An embedding table that `fit` may update row by row."""

import torch
from torch import Tensor

from pyg_gnn.ops.take_rows import take_rows


class Embedding(torch.nn.Embedding):
    """A table for which `fit` may put off a row's Adam updates until the row is next looked up.

    It does so on the CPU, with no weight decay, and while the weight is used for lookups alone.
    A `lazy` table skips those updates, as `SparseAdam` does, so its size adds nothing to a step.
    """

    def __init__(self, num_embeddings: int, embedding_dim: int, *, lazy: bool = False) -> None:
        super().__init__(num_embeddings, embedding_dim)
        self.lazy = lazy

    def forward(self, index: Tensor) -> Tensor:
        if self.sparse:
            return super().forward(index)
        # The backward pass of this is one kernel; that of `F.embedding` sorts on CUDA.
        return take_rows(self.weight, index.flatten()).unflatten(0, index.shape)
