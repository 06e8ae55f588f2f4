"""The settings of the next-item task."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from pyg_gnn.errors import InputError
from pyg_gnn.runs.config import Paths, RunConfig
from pyg_gnn.settings import Count, Share


class NextItemConfig(RunConfig):
    """docs/settings.md describes each field. `defaults_for` fills in those that follow the data."""

    data: str | None = None
    clicks: Paths | None = None
    items: Paths | None = None

    hidden: Annotated[int, Field(ge=2, le=4096)] = 64
    dropout: Share = 0.15
    negatives: Annotated[int, Field(ge=1, le=65_536)] = 992  # Rows of 1,024 clash in the cache.

    lr: NonNegativeFloat = 0.002
    schedule: Literal["constant", "cosine"] = "cosine"
    tolerance: NonNegativeFloat = 0.05  # The schedule's last epoch is usually the best.
    epochs: Count | None = None  # type: ignore[assignment]
    batch_size: Count | None = None  # type: ignore[assignment]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.data is not None and self.clicks:
            raise InputError("Give either --data or --clicks, not both.")
        return self


def defaults_for(sessions: int, prefixes: int) -> dict[str, Any]:
    """A batch has up to a thousand prefixes, and a larger log takes fewer epochs."""
    return {
        "batch_size": max(round(min(max(prefixes / 100, 128), 1024) * sessions / prefixes), 1),
        "epochs": min(max(round(7 * (prefixes / 500_000) ** -0.25), 1), 15),
    }
