"""The settings that every task shares."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from pyg_gnn.data.splits import SplitOptions
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
from pyg_gnn.training import TrainConfig


def _texts(paths: Any) -> Any:
    return [*map(str, paths)] if isinstance(paths, list | tuple) else paths


Paths = Annotated[str | tuple[str, ...], BeforeValidator(_texts)]  # files, folders or patterns


class RunConfig(SplitOptions, TrainConfig):
    """A task gives a setting the default None if it follows the data. Its candidates fill it in."""

    refit: bool = False
    trials: Annotated[int, Field(ge=1, le=10_000)] = 1
    start_from: str | None = None
    read: ReadOptions = DEFAULT_OPTIONS
