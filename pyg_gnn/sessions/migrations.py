"""Session runs of each earlier format, as the next would have saved them."""

from dataclasses import replace

from pyg_gnn.data.clicks.input_encoder import InputEncoder
from pyg_gnn.data.clicks.measurements import Context
from pyg_gnn.io.times import DAY_MS, MINUTE_MS
from pyg_gnn.runs.files import Saved


def from_format_1(saved: Saved) -> Saved:
    # It does not say how fine the times were. With dates alone, the hour never varied, and the
    # scaler switched it off. Otherwise half a minute lets both seconds and minutes pass.
    scale = saved.weights.get("scale")
    had_hours = scale is None or bool(scale[Context.HOUR_SINE - len(Context)])
    shape = saved.meta["shape"] | {"time_step": MINUTE_MS // 2 if had_hours else DAY_MS}
    # It passed over a graph's roles, took session ids as they were, and read 68 as 2068.
    read = saved.settings["read"]
    columns = {r: c for r, c in read["columns"].items() if r not in ("id", "source", "target")}
    read = read | {"columns": columns, "session_gap": 0, "last_year": 2068}
    # Its live models scored all the clicks that they were given, even after a purchase event.
    config = saved.settings | {"read": read, "inputs": "clicks"}
    meta = {"config": config, "shape": shape, "stops_at_purchase": False, "inferred": {}}
    vocabularies = {
        name.replace("items.", "item.").replace("categories.", "category."): tensor
        for name, tensor in saved.vocabularies.items()
    }
    return replace(saved, meta=saved.meta | meta, vocabularies=vocabularies | InputEncoder().pack())
