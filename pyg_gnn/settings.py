"""Settings as pydantic models, which take the text of a command line and name what is wrong."""

import difflib
from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from pyg_gnn.errors import InputError


def _number(value: Any) -> Any:
    """YAML and the command line give 1e6 as text, which pydantic takes for no whole number."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def _items(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[]").split(",") if item.strip()]
    return [value] if isinstance(value, int) else value


Count = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Share = Annotated[float, Field(ge=0, lt=1)]
COMMA_SEPARATED = BeforeValidator(_items)
Names = Annotated[tuple[str, ...], COMMA_SEPARATED]


class Settings(BaseModel):
    """A wrong value or an unknown name raises `InputError`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )
    prefix: ClassVar[str] = ""  # what comes before these names on the command line

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**{name: _plain(value) for name, value in values.items()})
        except ValidationError as error:
            raise InputError(self._describe(error.errors()[0])) from None

    def replace(self, **changes: Any) -> Self:
        return type(self)(**dict(self) | changes)

    def with_defaults(self, **defaults: Any) -> Self:
        """A copy that has the `defaults` in place of None."""
        return self.replace(**{k: v for k, v in defaults.items() if getattr(self, k) is None})

    @classmethod
    def _describe(cls, error: Any) -> str:
        if error["type"] == "value_error":  # One of our validators has worded it.
            return str(error["ctx"]["error"])
        name, known = error["loc"][0], sorted(cls.model_fields)
        if error["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, known, n=1)
            remedy = f"Did you mean {close[0]}?" if close else f"Use: {', '.join(known)}."
            return f"{cls.prefix}{name} is not a setting. {remedy}"
        return f"{cls.prefix}{name} is {error['input']!r}, but{error['msg'].removeprefix('Input')}."


def _plain(value: Any) -> Any:
    if isinstance(value, PurePath):
        return str(value)
    return None if isinstance(value, str) and value == "null" else value
