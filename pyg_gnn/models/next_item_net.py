"""From a session's graph of clicks to a vector that lies near those of the items to come."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module, Parameter

from pyg_gnn.data.clicks.sequences import DWELL_LEVELS
from pyg_gnn.loaders.sequence_loader import ClickBatch
from pyg_gnn.nn import Embedding, Linear
from pyg_gnn.ops import CSR, dropout, linear, sddmm, spmm

WINDOW = 16  # Each click has an edge from itself and from those just before it: so many in all.
SCALE = 12.0  # of the cosines, to make logits of them
_KEY_WIDTH = 16
_GAIN = 3.0  # lifts the small entries of a unit vector for a dense layer


class ItemVectors(Module):
    """Of length one: an item's own embedding, plus those of its attributes.

    Args:
        numbers: [items, columns] standardised.
        tokens: [items, slots] from one to `num_tokens`, or zero for none.
    """

    numbers: Tensor
    tokens: Tensor

    def __init__(self, numbers: Tensor, tokens: Tensor, num_tokens: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("numbers", numbers)
        self.register_buffer("tokens", tokens)
        self.own = Embedding(len(numbers), hidden, lazy=True)
        self.own.weight.data *= 0.02
        self.of_numbers = Parameter(torch.zeros(numbers.shape[1], hidden))
        self.of_tokens = Parameter(torch.zeros(num_tokens + 1, hidden))

    def forward(self, items: Tensor) -> Tensor:
        x = self.unscaled(items)
        return x * (x * x).sum(1, keepdim=True).add(1e-12).rsqrt()

    def unscaled(self, items: Tensor) -> Tensor:
        x = self.own(items)
        if self.numbers.shape[1]:
            x = x + self.numbers[items].float() @ self.of_numbers / 4
        if slots := self.tokens.shape[1]:
            tokens = self.tokens[items].long().clamp(0, len(self.of_tokens) - 1)
            x = x + spmm(_rows_of(tokens, len(self.of_tokens)), self.of_tokens) / slots**0.5
        return x


class NextItemNet(Module):
    """One layer of attention over the session's graph. No edge leads back in time."""

    capturable = True

    def __init__(self, items: ItemVectors, kinds: int, dropout: float) -> None:
        super().__init__()
        hidden = items.own.embedding_dim
        self.items, self.dropout = items, dropout
        self.of_kind = Parameter(torch.zeros(kinds, hidden)) if kinds > 1 else None
        self.query_and_key = Linear(hidden, 2 * _KEY_WIDTH)
        self.by_distance = Parameter(-3 * (0.3 * torch.arange(WINDOW)).log1p())
        self.by_dwell = Parameter(torch.zeros(DWELL_LEVELS))
        self.mix, self.out = Linear(2 * hidden, hidden), Linear(hidden, hidden)
        self.out.weight.data *= 0.1

    def forward(self, batch: ClickBatch, x: Tensor) -> Tensor:
        """[prefixes, hidden] of length `SCALE`. `x` has the vector of each click's item."""
        x = dropout(x, self.dropout, self.training)
        if self.of_kind is not None:
            x = x + self.of_kind.index_select(0, batch.kind)
        back = torch.arange(WINDOW, device=x.device)
        source = (batch.last[:, None] - back).clamp(min=0)  # [prefixes, WINDOW]
        edges = _rows_of(source, len(x))
        query, key = self.query_and_key(x * _GAIN).chunk(2, dim=1)
        logits = sddmm(edges, query.index_select(0, batch.last), key).view_as(source)
        # The time on the last click ends at the target, so it must not be seen.
        logits = logits + self.by_dwell.index_select(0, batch.dwell)[source] * (back > 0)
        logits = (logits + self.by_distance).masked_fill(back >= batch.length[:, None], -torch.inf)
        gathered = spmm(edges.with_weight(logits.softmax(1).flatten()), x)
        parts = x.index_select(0, batch.last), gathered
        mixed = linear(parts, self.mix.weight * _GAIN, self.mix.bias, relu=True)
        return F.normalize(gathered + self.out(mixed)) * SCALE


def _rows_of(col: Tensor, num_cols: int) -> CSR:
    """The matrix whose row `i` has the entries `col[i]`."""
    rowptr = torch.arange(len(col) + 1, device=col.device) * col.shape[1]
    return CSR(rowptr, col.flatten(), None, num_cols, check=False)
