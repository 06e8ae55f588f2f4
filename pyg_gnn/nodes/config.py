"""The settings of the node task."""

import math
from dataclasses import dataclass
from typing import Literal

from pyg_gnn.data.features.encoder import Scaling
from pyg_gnn.data.graph.classes import SplitKind
from pyg_gnn.errors import InputError
from pyg_gnn.nn.sage_conv import Aggregator
from pyg_gnn.ops.sample_neighbors import MAX_FANOUT
from pyg_gnn.training.config import Paths, RunConfig

ModelName = Literal["linear", "gcn", "sage", "diffusion"]


@dataclass(frozen=True, kw_only=True)
class NodeConfig(RunConfig):
    """docs/nodes.md describes each field. `candidates` fills in those that are None."""

    data: str | None = None
    nodes: Paths | None = None
    edges: Paths | None = None
    split: SplitKind | None = None
    val_fraction: float | None = None  # type: ignore[assignment]
    test_fraction: float | None = None  # type: ignore[assignment]
    directed: bool = False
    inductive: bool = False
    scaling: Scaling = "auto"

    model: ModelName | None = None
    hidden: int | None = None
    layers: int | None = None
    dropout: float | None = None
    input_dropout: float | None = None
    aggregator: Aggregator | None = None
    normalize: bool = False
    hidden_hops: int = 0
    logit_hops: int = 10
    hop_decay: float = 0.9
    node_dropout: float = 0.0

    batching: Literal["full", "sampled"] | None = None
    batch_size: int | None = None  # type: ignore[assignment]
    fanout: tuple[int, ...] | None = None
    steps_per_epoch: int = 1
    epochs: int | None = None  # type: ignore[assignment]
    lr: float | None = None  # type: ignore[assignment]
    weight_decay: float | None = None  # type: ignore[assignment]
    schedule: Literal["constant", "cosine"] | None = None  # type: ignore[assignment]

    consistency: float = 0.0
    views: int = 2
    temperature: float = 0.3
    consistency_warm_up: int = 200

    unsupervised: bool = False
    walk_length: int = 5
    negatives: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_within(0, 1, "dropout", "input_dropout", "node_dropout")
        self.require_within(0, 1000, "hidden_hops", "logit_hops", "consistency")
        self.require_within(0.01, 2, "hop_decay", "temperature")
        self.require_within(1, 100, "layers", "views", "walk_length")
        self.require_within(1, 2**14, "hidden", "negatives")
        self.require_within(1, math.inf, "steps_per_epoch", "consistency_warm_up")
        if self.fanout is not None:
            if not self.fanout or not all(n == -1 or 0 < n <= MAX_FANOUT for n in self.fanout):
                raise InputError(
                    f"fanout is {list(self.fanout)}, expected a number for each layer: "
                    f"1 to {MAX_FANOUT}, or -1 for all neighbours."
                )
            if self.layers not in (None, len(self.fanout)):
                raise InputError(
                    f"fanout is {list(self.fanout)}, but layers is {self.layers}. "
                    "Give a number for each layer."
                )
        if self.needs_sage and self.model not in (None, "sage"):
            raise InputError(f"model is {self.model}; aggregator and unsupervised need model=sage.")
        if self.consistency and self.model != "diffusion":
            raise InputError(f"consistency is {self.consistency}, which needs model=diffusion.")
        if self.needs_sampling and (self.batching == "full" or self.model == "diffusion"):
            raise InputError(
                "batching=sampled, batch_size, fanout and unsupervised mean sampled training; "
                "batching=full and model=diffusion mean the whole graph. Drop one or the other."
            )

    @property
    def needs_sage(self) -> bool:
        return self.aggregator is not None or self.unsupervised

    @property
    def needs_sampling(self) -> bool:
        return self.batching == "sampled" or any([self.batch_size, self.fanout, self.unsupervised])
