"""Which data a run trains on: what the caller names, else what its config names, else a default."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from pyg_gnn.errors import InputError
from pyg_gnn.training.settings import Settings, merge


def choose_sources(
    base: Settings, given: Settings, sources: dict[str, Any], names: Collection[str], default: str
) -> tuple[Settings, dict[str, Any]]:
    """`base` and `given` merged, with absolute paths; and those `sources` that are in memory.

    `sources` has each of the task's data arguments, with a path, an object or None. `names` are
    the values of `data` that are no path. Data that the caller names replaces all that `base` does.
    """
    given = given | {key: at for key, at in sources.items() if isinstance(at, str | Path)}
    objects = {key: it for key, it in sources.items() if not isinstance(it, str | Path | None)}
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
            chosen[key] = (
                str(value).lower() if named else str(Path(str(value)).expanduser().absolute())
            )
    return chosen, objects
