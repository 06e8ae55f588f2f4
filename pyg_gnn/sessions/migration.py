"""Session runs of an earlier format, as today's would have saved them."""

from dataclasses import replace

from pyg_gnn.datasets.session_features import Context
from pyg_gnn.io.times import DAY_MS, MINUTE_MS
from pyg_gnn.training.run_files import Saved
from pyg_gnn.training.settings import merge


def migrated(saved: Saved) -> Saved:
    if saved.format > 1:
        return saved
    # Format 1 does not say how fine the times were. With dates alone, the hour never varied, and
    # the scaler switched it off.
    scale = saved.weights.get("scale")
    had_hours = scale is None or bool(scale[Context.HOUR_SINE - len(Context)])
    shape = saved.meta["shape"] | {"time_step": MINUTE_MS if had_hours else DAY_MS}
    # It took session ids as they were, however long a session paused.
    settings = merge(saved.settings, {"read.session_gap": 0})
    return replace(saved, settings=settings, meta=saved.meta | {"shape": shape})
