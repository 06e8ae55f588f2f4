"""Node runs of each earlier format, as the next would have saved them."""

from dataclasses import replace

import pyarrow as pa

from pyg_gnn.runs.files import Saved
from pyg_gnn.storage.tensors import pack_text


def from_format_1(saved: Saved) -> Saved:
    """It knew classes, the nodes' own columns and one kind of node. It read 68 as 2068."""
    config, read = saved.meta["config"], saved.meta["config"]["read"]
    columns = {r: c for r, c in read["columns"].items() if r in ("id", "label", "source", "target")}
    config = config | {"read": read | {"columns": columns, "last_year": 2068}}
    config |= {"structure": False, "kinds": False, "direction": False, "monitor": "accuracy"}
    meta = {"config": config, "target": {"kind": "class"}, "members": [config]}
    meta |= {"labelled_share": 0.0, "labelled_kinds": []}
    tensors = {k.replace("encoder.", "encoder.nodes."): v for k, v in saved.vocabularies.items()}
    tensors |= pack_text("encoder.graph", pa.array(["{}"]))
    return replace(saved, meta=saved.meta | meta, vocabularies=tensors)
