"""What layer-wise inference and explanations need of a layer."""

from typing import Any, Protocol

from torch import Tensor

from pyg_gnn.ops import CSR, Graph


class Layer(Protocol):
    """A `MessagePassing` layer that reaches one hop, and whose messages begin with a linear map.

    Inference calls `project` once for all nodes, and then the layer on one `Block` after another.
    Explanations mask the messages of `propagate`, and budget `projected_channels` for each edge.
    """

    in_channels: int
    out_channels: int
    projected_channels: int  # the width of what `project` gives
    commutes: bool  # whether neighbours may be summed before they are projected

    def project(self, x: Tensor | CSR) -> Any: ...

    def __call__(self, x: Tensor | CSR, graph: Graph, *, projected: Any) -> Tensor: ...
