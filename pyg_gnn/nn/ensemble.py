"""Several trained networks that answer as one."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


class Ensemble(nn.Module):
    """The mean of some members' outputs. A node's embedding is that of the first.

    The first `team` members answer. A network that leans on labels may do badly without them,
    so where there are none, the member `fallback` answers alone, unless that is None.
    """

    def __init__(self, members: Iterable[nn.Module], team: int, fallback: int | None) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.team, self.fallback = team, fallback

    def forward(self, x: Any, edge_index: Any, labels: Tensor | None = None) -> Tensor:
        outputs = [member(x, edge_index, labels) for member in members_of(self, labels)]
        return torch.stack(outputs).mean(0)


def members_of(network: nn.Module, labels: Tensor | None) -> list[Any]:
    """The networks that answer, given these `labels`."""
    if not isinstance(network, Ensemble):
        return [network]
    if labels is None and network.fallback is not None:
        return [network.members[network.fallback]]
    return list(network.members)[: network.team]
