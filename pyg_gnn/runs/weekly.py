"""Starting a run from an earlier one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch.nn import Module

from pyg_gnn.data.examples import Examples
from pyg_gnn.data.splits import UNUSED, Split
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.storage.tensors import Tensors

EPOCH_SHARE = 0.25  # of a fresh run's


def fewer_epochs(epochs: int) -> int:
    return math.ceil(EPOCH_SHARE * epochs)


def inherited_settings(earlier: Any, names: Sequence[str]) -> dict[str, Any]:
    return earlier.config.model_dump(mode="json", include={*names, "read"})


def refuse_changes(earlier: Any, asked: Any, names: Sequence[str]) -> None:
    for name in names:
        if (now := getattr(asked, name)) != (then := getattr(earlier.config, name)):
            raise InputError(
                f"{name} is {now}, but --from starts from a run in which it is {then}."
            )


def holding_out_unseen(split: Split, examples: Examples) -> Split:
    """What the earlier model was trained or chosen on must not measure the new one."""
    earlier, check = examples.earlier, DataCheck()
    if earlier.seen is None:
        check.attention.append(
            f"The earlier run does not list its {examples.noun}, so any of them that are held out "
            "now flatter the results."
        )
        return replace(split, check=split.check | check)
    seen = earlier.seen.among(examples, check)
    moved = (seen != UNUSED) & (seen < split.parts)
    label = f"held-out {examples.noun} that the earlier run had, and that keep their part in it"
    check.count(label, moved.sum(), of=len(seen))
    belongs_to = None if split.belongs_to is None else np.where(moved, seen, split.belongs_to)
    return Split(split.kind, np.where(moved, seen, split.parts), split.check | check, belongs_to)


def load_what_fits(network: Module, weights: Mapping[str, Any]) -> None:
    """The others, such as those of a new class, start afresh."""
    own: Tensors = network.state_dict()
    fitting = {k: v for k, v in weights.items() if k in own and own[k].shape == v.shape}
    network.load_state_dict(fitting, strict=False)
