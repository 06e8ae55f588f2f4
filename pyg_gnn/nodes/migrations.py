"""Node runs of each earlier format, as the next would have saved them."""

from dataclasses import replace

from pyg_gnn.runs.files import Saved


def from_format_1(saved: Saved) -> Saved:
    """It passed over a click log's roles, and read the year 68 as 2068."""
    config, read = saved.meta["config"], saved.meta["config"]["read"]
    columns = {r: c for r, c in read["columns"].items() if r in ("id", "label", "source", "target")}
    config = config | {"read": read | {"columns": columns, "last_year": 2068}}
    return replace(saved, meta={"label_type": None} | saved.meta | {"config": config})
