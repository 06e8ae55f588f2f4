"""The settings of the session task."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from pyg_gnn.errors import InputError
from pyg_gnn.runs.config import Paths, RunConfig
from pyg_gnn.settings import Count, Share


class SessionConfig(RunConfig):
    """docs/settings.md describes each field. `defaults_for` fills in those that follow the data."""

    data: str | None = None
    clicks: Paths | None = None
    buys: Paths | None = None
    items: Paths | None = None
    users: Paths | None = None
    inputs: Literal["all", "clicks"] = "all"
    sample: Count | None = None
    min_clicks: Count = 1
    live: bool = True

    model: Literal["purchase", "topk"] = "purchase"
    hidden: Annotated[int, Field(ge=2, le=4096)] = 64
    layers: Annotated[int, Field(ge=0, le=64)] = 1
    dropout: Share = 0.05
    monitor: Literal["log_loss", "auc"] = "log_loss"
    cost: NonNegativeFloat = 1.0
    margin: PositiveFloat = 10.0

    optimizer: Literal["adam", "adamw", "sgd"] = "adamw"
    schedule: Literal["constant", "cosine"] = "cosine"
    epochs: Count | None = None  # type: ignore[assignment]
    batch_size: Count | None = None  # type: ignore[assignment]
    weight_decay: NonNegativeFloat | None = None  # type: ignore[assignment]
    tolerance: NonNegativeFloat | None = None  # type: ignore[assignment]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.model == "topk" and not self.layers:
            raise InputError("layers is 0, but model=topk needs 1 or more.")
        if self.data is not None and (self.clicks or self.buys):
            raise InputError("Give either --data or --clicks and --buys, not both.")
        return self

    @property
    def reads_all(self) -> bool:
        return self.inputs == "all" and self.model == "purchase"


def defaults_for(sessions: int) -> dict[str, Any]:
    """The defaults that depend on the log: a large one takes larger batches and fewer epochs."""
    batch_size = min(max(2 ** round(math.log2(sessions / 40)), 16), 1024)
    return {
        "batch_size": batch_size,
        "weight_decay": round(min(50 * batch_size / sessions, 1.5), 4),  # the same decay an epoch
        "epochs": min(max(round(13 * (sessions / 10_000) ** -0.3), 2), 20),
        # The schedule's last epoch is usually the best; leave it only for more than noise.
        "tolerance": round(0.5 / math.sqrt(sessions), 4),
    }
