"""An LSTM over each node's neighbours, with no padding to the largest degree."""

import torch
from torch import Tensor
from torch_geometric.nn.aggr import Aggregation

from pyg_gnn.nn.linear import Linear, linear_layer
from pyg_gnn.ops import CSR


class LSTMAggregation(Aggregation):
    """The last hidden state; zero without neighbours. Random order in training, else edge order.

    Its inputs have been through `input_lin`, so that the caller can map nodes and not edges.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.input_lin = linear_layer(in_channels, 4 * out_channels)
        self.hidden_lin = Linear(out_channels, 4 * out_channels, bias=False)

    def reset_parameters(self) -> None:
        self.input_lin.reset_parameters()
        self.hidden_lin.reset_parameters()

    def forward(
        self,
        x: Tensor,
        index: Tensor,
        ptr: Tensor | None = None,
        dim_size: int = 0,
        dim: int = -2,
    ) -> Tensor:
        edge = torch.arange(len(index), device=index.device)
        return self.over_rows(CSR.from_pairs(index, edge, None, (dim_size, len(index))), x)

    def over_rows(self, matrix: CSR, x: Tensor) -> Tensor:
        """Aggregate the rows of `x` that each row of `matrix` names."""
        row, col = matrix.row, matrix.col
        if self.training:
            shuffle = torch.randperm(len(col), device=col.device)
            col = CSR.from_pairs(row[shuffle], col[shuffle], None, matrix.shape).col
        # With rows ranked by degree, those still running at any step are a prefix.
        rank = matrix.rowptr.diff().argsort(descending=True, stable=True).argsort()
        step = torch.arange(len(col), device=col.device) - matrix.rowptr[row]
        running = step.bincount()
        packed = torch.empty_like(col)
        packed[(running.cumsum(0) - running)[step] + rank[row]] = col

        hidden = cell = x.new_zeros(matrix.num_rows, self.hidden_lin.in_features)
        steps = x.index_select(0, packed).split(running.tolist() or [0])
        finished: list[Tensor] = []
        for gates in steps:
            count = gates.shape[0]
            hidden, done = hidden.split_with_sizes([count, hidden.shape[0] - count])
            # The first step's state is zero. An only step uses it, to give the weight a gradient.
            if finished or len(steps) == 1:
                gates = gates.addmm(hidden, self.hidden_lin.weight.T)
            finished.append(done)
            write, forget, candidate, read = gates.chunk(4, dim=1)
            cell = (forget.sigmoid() * cell[:count]).addcmul_(write.sigmoid(), candidate.tanh())
            hidden = read.sigmoid() * cell.tanh()
        return torch.cat([hidden, *reversed(finished)]).index_select(0, rank)
