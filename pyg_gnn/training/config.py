"""The settings that every task shares."""

import math
from dataclasses import dataclass, field
from typing import Literal

from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions

Paths = str | tuple[str, ...]  # a file, a folder or a pattern; or several


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """How `fit` trains. docs/settings.md describes each field."""

    epochs: int = 10
    batch_size: int = 1024
    max_steps: int | None = None
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: float = 0.005
    weight_decay: float = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    patience: int | None = None
    tolerance: float = 0.0
    seed: int = 0
    device: str = "auto"
    deterministic: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", str(self.device))  # it may be a `torch.device`
        self.require_within(1, math.inf, "epochs", "batch_size", "max_steps", "patience")
        self.require_within(0, math.inf, "lr", "weight_decay", "tolerance")
        self.require_within(0, 2**32, "seed")

    def require_within(self, low: float, high: float, *names: str) -> None:
        """Each named setting is None, or at least `low` and below `high`."""
        for name in names:
            value = getattr(self, name)
            if value is not None and not low <= value < high:
                limit = "" if high == math.inf else f" and below {high}"
                raise InputError(f"{name} is {value}, expected at least {low}{limit}.")


@dataclass(frozen=True, kw_only=True)
class RunConfig(TrainConfig):
    """What a task's `train` adds: how to read and split the data."""

    val_fraction: float = 0.1
    test_fraction: float = 0.1
    read: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_within(0, 1, "val_fraction", "test_fraction")
        if (self.val_fraction or 0) + (self.test_fraction or 0) >= 1:
            raise InputError(
                f"val_fraction {self.val_fraction} and test_fraction {self.test_fraction} leave "
                "nothing to train on. Make their sum less than 1."
            )
