"""A run's settings, from presets, YAML files and `key=value` pairs, and back to its config.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from pyg_gnn.errors import InputError
from pyg_gnn.runs.task import Task
from pyg_gnn.storage.files import is_on_disk

Settings = dict[str, Any]

FROM_DATA = "from_data"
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
    return as_asked(settings)


def merge(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win. A dotted key such as `read.encoding` names a nested setting."""
    merged: Settings = {}
    for layer in layers:
        for dotted, value in layer.items():
            key, dot, rest = str(dotted).partition(".")
            value = {rest: value} if dot else value
            if isinstance(value, BaseModel):
                value = value.model_dump()
            if isinstance(value, Mapping):
                earlier = merged.get(key)
                value = merge(earlier if isinstance(earlier, dict) else {}, value)
            merged[key] = value
    return merged


def resolved_settings(asked: BaseModel, resolved: BaseModel) -> Settings:
    """Every setting, and once more under `FROM_DATA` those that nobody asked for."""
    settings = resolved.model_dump(mode="json")
    filled = {k: v for k, v in settings.items() if v is not None and getattr(asked, k) is None}
    return settings | {FROM_DATA: filled}


def as_asked(settings: Settings) -> Settings:
    """Without the values that followed a run's data, unless someone has changed them since."""
    filled = settings.get(FROM_DATA) or {}
    return {k: v for k, v in settings.items() if k != FROM_DATA and (k, v) not in filled.items()}


def locate_data(task: Task, base: Settings, given: Settings) -> tuple[Settings, dict[str, Any]]:
    """`base` and `given` merged, with absolute paths; and the inputs that are objects in memory.

    Data that the caller names replaces all that `base` names.
    """
    named = {name: given[name] for name in task.inputs if given.get(name) is not None}
    in_memory = {name: data for name, data in named.items() if not is_on_disk(data)}
    if named:
        base = {key: value for key, value in base.items() if key not in task.inputs}
    chosen = merge(base, {key: value for key, value in given.items() if key not in in_memory})
    if not in_memory and not any(chosen.get(name) for name in task.inputs):
        if set(task.inputs) <= base.keys():  # a run's own config.yaml
            raise InputError("That run was trained on data in memory. Pass the data again.")
        if not task.named_data:
            raise InputError(f"There is no data to train on. Give {' or '.join(task.inputs)}.")
        chosen["data"] = next(iter(task.named_data))
    for name in (name for name in task.inputs if chosen.get(name) is not None):
        value = chosen[name]
        is_name = name == "data" and isinstance(value, str) and value.lower() in task.named_data
        chosen[name] = value.lower() if is_name else _absolute(value)
    return chosen, in_memory


def _absolute(paths: Any) -> Any:
    if isinstance(paths, list | tuple):
        return _absolute(paths[0]) if len(paths) == 1 else [*map(_absolute, paths)]
    return str(Path(str(paths)).expanduser().absolute())
