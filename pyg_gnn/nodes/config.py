"""The settings of the node task."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from pyg_gnn.data.features.encoder import Scaling
from pyg_gnn.data.graph.classes import LabelKind
from pyg_gnn.errors import InputError
from pyg_gnn.nn.sage_conv import Aggregator
from pyg_gnn.ops.sample_neighbors import MAX_FANOUT
from pyg_gnn.runs.config import Paths, RunConfig
from pyg_gnn.settings import COMMA_SEPARATED, Count, Share

ModelName = Literal["linear", "gcn", "sage", "diffusion", "deep"]
_Few = Annotated[int, Field(ge=1, lt=100)]
_Width = Annotated[int, Field(ge=1, lt=2**14)]
_Hops = Annotated[int, Field(ge=0, lt=1000)]
_Factor = Annotated[float, Field(ge=0.01, lt=2)]


class NodeConfig(RunConfig):
    """docs/node-models.md describes each field. `candidates` fills in those that are None."""

    data: str | None = None
    nodes: Paths | None = None
    edges: Paths | None = None
    directed: bool = False
    inductive: bool = False
    scaling: Scaling = "auto"
    kinds: bool = True
    target: LabelKind | None = None
    structure: bool | None = None
    direction: bool | None = None
    label_inputs: bool = True
    monitor: Literal["balanced", "accuracy"] = "balanced"
    time_budget: PositiveFloat = 60.0

    model: ModelName | None = None
    hidden: _Width | None = None
    layers: _Few | None = None
    dropout: Share | None = None
    input_dropout: Share | None = None
    aggregator: Aggregator | None = None
    normalize: bool = False
    hidden_hops: _Hops = 0
    logit_hops: _Hops = 10
    hop_decay: _Factor = 0.9
    node_dropout: Share = 0.0

    batching: Literal["full", "sampled"] | None = None
    batch_size: Count | None = None  # type: ignore[assignment]
    fanout: Annotated[tuple[int, ...], COMMA_SEPARATED] | None = None
    steps_per_epoch: Count | None = None
    optimizer: Literal["adam", "adamw", "sgd"] | None = None  # type: ignore[assignment]
    epochs: Count | None = None  # type: ignore[assignment]
    lr: NonNegativeFloat | None = None  # type: ignore[assignment]
    weight_decay: NonNegativeFloat | None = None  # type: ignore[assignment]
    schedule: Literal["constant", "cosine"] | None = None  # type: ignore[assignment]

    consistency: Annotated[float, Field(ge=0, lt=1000)] = 0.0
    views: _Few = 2
    temperature: _Factor = 0.3
    consistency_warm_up: Count = 200

    unsupervised: bool = False
    walk_length: _Few = 5
    negatives: _Width = 20

    @model_validator(mode="after")
    def _check(self) -> Self:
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
        if self.direction and (self.directed or not self.uses_structure):
            raise InputError("direction=true needs structure=true and directed=false.")
        if self.needs_sampling and (self.batching == "full" or self.model == "diffusion"):
            raise InputError(
                "batching=sampled, batch_size, fanout and unsupervised mean sampled training; "
                "batching=full and model=diffusion mean the whole graph. Drop one or the other."
            )
        return self

    @property
    def uses_structure(self) -> bool:
        """The published models are given the nodes' own columns alone, unless it is asked for."""
        usual = self.model in (None, "deep") and not self.needs_sage
        return usual if self.structure is None else self.structure

    @property
    def needs_sage(self) -> bool:
        return self.aggregator is not None or self.unsupervised

    @property
    def needs_sampling(self) -> bool:
        return self.batching == "sampled" or any([self.batch_size, self.fanout, self.unsupervised])
