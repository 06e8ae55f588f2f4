"""The one collator: from fields that lie in flat arrays to the tensors of a batch."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Selection(NamedTuple):
    """The rows of one level, such as the nodes, that go into a batch."""

    ptr: Tensor  # [graphs + 1] where each graph's rows lie in the batch
    owner: Tensor  # [rows] the graph of each
    source: Tensor | None  # [rows] its place in the flat arrays; None if all are taken in order


def collate(
    fields: Mapping[str, Tensor],
    selections: Mapping[str, Selection],
    convert: Callable[[Tensor], Tensor],
) -> dict[str, Tensor]:
    """The selected rows of each field after `convert`, and `batch` and `ptr`. `x` has the nodes."""
    nodes, batch = selections["x"], {}
    for name, values in fields.items():
        _, owner, source = selections[name]
        if source is not None:
            values = values.index_select(-1 if names_nodes(name) else 0, source)
        batch[name] = values = convert(values)
        if names_nodes(name):  # Each graph counts its nodes from zero.
            batch[name] = values + nodes.ptr.index_select(0, owner).to(values.dtype)
    return batch | {"batch": nodes.owner, "ptr": nodes.ptr}


def names_nodes(name: str) -> bool:
    """PyG's rule: such a field is joined along its last dimension, and shifted."""
    return "index" in name or name == "face"


def fixed_spans(
    ptr: Tensor, index: Tensor, real: Tensor, fillers: Tensor, capacity: int
) -> Selection:
    """As `spans`, with exactly `capacity` elements. Those of filler graphs have source zero."""
    start = ptr[index]
    used = ((ptr[1:][index] - start) * real).cumsum(0)
    offsets = F.pad(used + (capacity - used[-1:]) * fillers // fillers[-1:], (1, 0))
    place = torch.arange(capacity, device=ptr.device)
    owner = torch.searchsorted(offsets[1:], place, right=True)
    return Selection(offsets, owner, (place + (start - offsets[:-1])[owner]) * real[owner])
