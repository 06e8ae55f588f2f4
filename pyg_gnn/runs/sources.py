"""Which data a run trains on: what the caller names, else what its config names, else a default."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from pyg_gnn.errors import InputError
from pyg_gnn.runs.settings import Settings, merge
from pyg_gnn.storage.files import is_on_disk


def choose_sources(
    base: Settings, given: Settings, sources: dict[str, Any], names: Collection[str], default: str
) -> tuple[Settings, dict[str, Any]]:
    """`base` and `given` merged, with absolute paths; and those `sources` that are in memory.

    `sources` has each of the task's data arguments, with paths, an object or None. `names` are
    the values of `data` that are no path. Data that the caller names replaces all that `base` does.
    """
    given = given | {key: at for key, at in sources.items() if is_on_disk(at)}
    objects = {key: it for key, it in sources.items() if it is not None and not is_on_disk(it)}
    if objects or any(given.get(key) for key in sources):
        base = {key: value for key, value in base.items() if key not in sources}
    chosen = merge(base, given)
    if not objects and not any(chosen.get(key) for key in sources):
        if sources.keys() <= base.keys():  # a run's own config.yaml
            raise InputError("That run was trained on data in memory. Pass the data again.")
        chosen["data"] = default
    for key in sources:
        value = chosen.get(key)
        named = key == "data" and isinstance(value, str) and value.lower() in names
        if value is not None:
            chosen[key] = str(value).lower() if named else _absolute(value)
    return chosen, objects


def _absolute(paths: Any) -> Any:
    if isinstance(paths, list | tuple):
        return _absolute(paths[0]) if len(paths) == 1 else [*map(_absolute, paths)]
    return str(Path(str(paths)).expanduser().absolute())
