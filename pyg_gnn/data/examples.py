"""A task's data as a list of examples: all that splitting and evaluating need to know of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from pyg_gnn.data.drift import Measures
from pyg_gnn.data_check import DataCheck


@dataclass(frozen=True, kw_only=True)
class Examples:
    """N sessions, nodes or the like.

    Attributes:
        data: The task's own form of them, such as a graph.
        noun: What messages call them.
        ids: [N] text or integers.
        labels: [N] positions in `classes`, or -1 for an example that is not to be learned from.
        strata: [N] what a random split keeps in proportion, if not the labels.
        fingerprints: Gives a hash of each input, by which a resumed run notices changed data.
        times: [N] epoch milliseconds, or `io.times.INVALID` where that is unknown.
        order: [N] where there are no times: the places in the file, which stand in for them.
        marks: [N] for ids that may be used again: text that, with `times`, tells the uses apart.
        given: [N] the parts that the data itself assigns, and `given_by` what assigns them.
        measures: Gives a sample of what they are like, to which later data is compared.
        earlier: The trained model to start from, if any.
        by_time: Whether to split by time if nothing else is asked for.
        held_out: The usual numbers of validation and test examples. By default, a tenth each.
    """

    data: Any
    noun: str
    ids: pa.Array
    labels: np.ndarray
    classes: Sequence[str]
    check: DataCheck = field(default_factory=DataCheck)
    fingerprints: Callable[[], Mapping[str, str]] = dict
    strata: np.ndarray | None = None
    times: np.ndarray | None = None
    order: np.ndarray | None = None
    marks: pa.DictionaryArray | None = None
    given: np.ndarray | None = None
    given_by: Literal["column", "public"] = "column"
    measures: Callable[[], Measures] = dict
    earlier: Any = None
    by_time: bool = False
    held_out: tuple[int, int] | None = None
