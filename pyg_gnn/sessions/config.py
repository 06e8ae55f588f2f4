"""The settings of the session task."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from pyg_gnn.errors import InputError
from pyg_gnn.training.config import Paths, RunConfig


@dataclass(frozen=True, kw_only=True)
class SessionConfig(RunConfig):
    """docs/settings.md describes each field."""

    optimizer: Literal["adam", "adamw", "sgd"] = "adamw"
    schedule: Literal["constant", "cosine"] = "cosine"

    data: str | None = None
    clicks: Paths | None = None
    buys: Paths | None = None
    sample: int | None = None
    min_clicks: int = 1
    split: Literal["time", "random"] = "time"
    live: bool = True

    model: Literal["purchase", "topk"] = "purchase"
    hidden: int = 64
    layers: int = 1
    dropout: float = 0.05
    monitor: Literal["log_loss", "auc"] = "log_loss"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_within(1, math.inf, "sample", "min_clicks")
        self.require_within(2, 4097, "hidden")
        self.require_within(1 if self.model == "topk" else 0, 65, "layers")
        self.require_within(0, 1, "dropout")
        if self.data is not None and (self.clicks or self.buys):
            raise InputError("Give either --data or --clicks and --buys, not both.")


def defaults_for(sessions: int, timed: bool) -> dict[str, Any]:
    """The defaults that depend on the log: a large one takes larger batches and fewer epochs."""
    batch_size = min(max(2 ** round(math.log2(sessions / 40)), 16), 1024)
    return {
        "batch_size": batch_size,
        "weight_decay": round(min(50 * batch_size / sessions, 1.5), 4),  # the same decay an epoch
        "epochs": min(max(round(13 * (sessions / 10_000) ** -0.3), 2), 20),
        # The schedule's last epoch is usually the best; leave it only for more than noise.
        "tolerance": round(0.5 / math.sqrt(sessions), 4),
        "split": "time" if timed else "random",
    }
