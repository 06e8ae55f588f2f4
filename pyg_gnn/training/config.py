"""The settings of `fit`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat

from pyg_gnn.settings import Count, Settings


class TrainConfig(Settings):
    """How `fit` trains. docs/settings.md describes each field."""

    epochs: Count = 10
    batch_size: Count = 1024
    max_steps: Count | None = None
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: NonNegativeFloat = 0.005
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["constant", "cosine"] = "constant"
    patience: Count | None = None
    tolerance: NonNegativeFloat = 0.0
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: Annotated[str, BeforeValidator(str)] = "auto"  # or a `torch.device`
    deterministic: bool = False
