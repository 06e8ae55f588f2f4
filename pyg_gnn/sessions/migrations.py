"""Session runs of an earlier format, as today's would have saved them."""

from dataclasses import replace

from pyg_gnn.data.clicks.measurements import Context
from pyg_gnn.io.times import DAY_MS, MINUTE_MS
from pyg_gnn.runs.files import Saved


def migrated(saved: Saved) -> Saved:
    if saved.format > 1:
        return saved
    # Format 1 does not say how fine the times were. With dates alone, the hour never varied, and
    # the scaler switched it off. Otherwise half a minute lets both seconds and minutes pass.
    scale = saved.weights.get("scale")
    had_hours = scale is None or bool(scale[Context.HOUR_SINE - len(Context)])
    shape = saved.meta["shape"] | {"time_step": MINUTE_MS // 2 if had_hours else DAY_MS}
    # Its live models scored all the clicks that they were given, even after a purchase event.
    meta = saved.meta | {"shape": shape, "stops_at_purchase": False}
    return replace(saved, meta=meta)
