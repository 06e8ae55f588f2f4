"""The click logs that `--data` can name."""

from typing import Any

from pyg_gnn.data.clicks.demo_events import demo_events
from pyg_gnn.data.clicks.demo_shop import demo_shop
from pyg_gnn.datasets.yoochoose import log_files

NAMED_LOGS = {
    "demo": "a generated demo shop",
    "demo-events": "a generated demo shop with carts and users",
    "yoochoose": "yoochoose",
}


def files_named(data: str) -> tuple[Any, Any]:
    """The files of the clicks and of the buys that `--data` stands for."""
    if data == "demo-events":
        return demo_events()[0], None
    return demo_shop() if data == "demo" else log_files(None if data == "yoochoose" else data)
