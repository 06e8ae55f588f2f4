"""From presets, YAML files and `key=value` pairs to a validated config."""

import dataclasses
import difflib
import json
import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
import yaml

from pyg_gnn.errors import InputError

Config = TypeVar("Config")
Settings = dict[str, Any]

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the presets inside the package; a checkout, beside it.
PRESETS = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"


def read_settings(task: str, source: str | Path | None) -> Settings:
    """The settings in one of `task`'s presets, or in a YAML file."""
    if source is None:
        return {}
    presets = {path.stem: path for path in sorted((PRESETS / task).glob("*.yaml"))}
    path = presets.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(f"--config {source} is no file, and none of: {', '.join(presets)}.")
    try:
        with path.open("rb") as file:
            settings = yaml.safe_load(file) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold lines such as 'epochs: 10'.")
    return settings


def merge(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win. A dotted key such as `read.encoding` names a nested setting."""
    merged: Settings = {}
    for layer in layers:
        for dotted, value in layer.items():
            key, dot, rest = str(dotted).partition(".")
            value = {rest: value} if dot else value
            if dataclasses.is_dataclass(value):
                value = to_settings(value)
            if isinstance(value, Mapping):
                earlier = merged.get(key)
                value = merge(earlier if isinstance(earlier, dict) else {}, value)
            merged[key] = value
    return merged


def with_reading(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A trained model's settings, of which only the way to read tables may be changed."""
    if others := [key for key in changes if key.partition(".")[0] != "read"]:
        raise InputError(f"{others[0]} cannot be set for a trained model; only read.* can.")
    return merge(settings, changes)


def build(kind: type[Config], settings: Mapping[str, Any], prefix: str = "") -> Config:
    """The dataclass `kind`, with each value checked. Text is parsed where text is not expected."""
    hints, values = typing.get_type_hints(kind), {}
    for key, value in settings.items():
        if key not in hints:
            close = difflib.get_close_matches(key, hints, n=1)
            remedy = f"Did you mean {close[0]}?" if close else f"Use: {', '.join(sorted(hints))}."
            raise InputError(f"{prefix}{key} is not a setting. {remedy}")
        hint = hints[key]
        if isinstance(hint, type) and dataclasses.is_dataclass(hint) and isinstance(value, dict):
            values[key] = build(hint, value, f"{prefix}{key}.")
            continue
        try:
            values[key] = _convert(hint, value)
        except (TypeError, ValueError, OverflowError, yaml.YAMLError):
            raise InputError(f"{prefix}{key} is {value!r}, expected {_describe(hint)}.") from None
    return kind(**values)


def to_settings(config: Any) -> Settings:
    """The inverse of `build`, in types that YAML and JSON hold."""
    return json.loads(json.dumps(dataclasses.asdict(config)))


def _convert(hint: Any, value: Any) -> Any:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        if type(None) in args and value in (None, "null"):
            return None
        for option in args:
            with suppress(TypeError, ValueError):
                return _convert(option, value)
    elif origin is Literal and value in args:
        return value
    elif origin is tuple:
        items = value.strip("[]").split(",") if isinstance(value, str) else value
        items = [items] if isinstance(items, int | float) else items
        return tuple(
            _convert(args[0], i.strip() if isinstance(i, str) else i) for i in items if i != ""
        )
    elif origin is dict and isinstance(value, dict):
        return {key: _convert(args[1], item) for key, item in value.items()}
    elif hint is bool:
        if isinstance(flag := yaml.safe_load(str(value)), bool):
            return flag
    elif hint is str and isinstance(value, str | Path | int | torch.device):
        return str(value)
    elif hint in (int, float) and not isinstance(value, bool):
        number = float(value)  # YAML reads 1e-3 as text
        if hint is float or number.is_integer():
            return hint(number)
    raise TypeError


def _describe(hint: Any) -> str:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return " or ".join(map(str, args))
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_describe, args))
    if origin is tuple:
        return f"a list, each {_describe(args[0])}"
    words = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
    return "null" if hint is type(None) else words.get(hint, "named values")
