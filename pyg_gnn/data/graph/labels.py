"""A column of node labels: class names, and the ways of writing that a node has none."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.features.parsing import MISSING, clean_text, is_list
from pyg_gnn.data_check import DataCheck
from pyg_gnn.io.ids import id_text, integer_type, without_point_zero
from pyg_gnn.io.table import TEXT, Cells, mask, matches, quote

_UNKNOWN = r"(?i)unknown|unlabell?ed|unclassified|undefined|missing|tbd|\(not set\)|\(blank\)|-+"
_UNKNOWN_NUMBER = r"-1|-99+"
_MOST_CLASSES = 100_000  # more are no classes, and are refused before training


def class_labels(
    cells: Cells, unlabelled: Collection[str] | None, check: DataCheck
) -> pa.LargeStringArray:
    """Class names, null for a node without one. `unlabelled` replaces the usual stand-ins."""
    if is_list(cells.values):  # several labels a node, which are then written as [a|b]
        joined = pc.binary_join(cells.values.cast(pa.list_(pa.string())), "|")
        cells = replace(cells, values=pc.binary_join_element_wise("[", joined, "]", ""))
    text = id_text(cells, required=False, amounts=True)
    labels = without_point_zero(clean_text(replace(cells, values=text)))
    classes = labels.unique().drop_null()
    missing = matches(classes, MISSING)
    if (~missing).any() and matches(classes.filter(~missing), "[A-Z]{2,5}").all():
        missing &= ~matches(classes, "NA")  # Beside EU and APAC, it is North America.
    if unlabelled is not None:
        missing |= mask(pc.is_in(classes, pa.array(unlabelled, TEXT)))
    else:
        stand_ins = _stand_ins(classes, missing)
        for name in classes.filter(stand_ins):
            check.attention.append(
                f"The label {quote(name)}, on {pc.sum(pc.equal(labels, name)).as_py():,} nodes, is "
                'read as "no label". If it is a class, pass --set read.unlabelled= (with no value).'
            )
        missing |= stand_ins
    labels = pc.if_else(pc.is_in(labels, classes.filter(missing)), None, labels)
    _refuse_two_spellings(classes.filter(~missing)[:_MOST_CLASSES], labels, cells)
    return labels


def label_type(cells: Cells) -> str | None:
    """The labels' integer type. pandas holds integers with gaps as floats."""
    if not pa.types.is_floating(cells.values.type):
        return integer_type(cells.values.type)
    return None if (cells.values.to_numpy(zero_copy_only=False) % 1 > 0).any() else "int64"


def _stand_ins(classes: pa.Array, missing: np.ndarray) -> np.ndarray:
    """Which of `classes` mean "no label". Beside a single other class, each is a class itself."""
    words, numbers = matches(classes, _UNKNOWN), matches(classes, _UNKNOWN_NUMBER)
    if matches(classes, r"\++").any():  # Beside +, - is a class.
        words &= ~matches(classes, "-+")
    if (matches(classes, r"-\d.*") & ~numbers).any():  # So is -1 on a scale from -2 to 2.
        numbers = np.zeros_like(numbers)
    readings = (found for found in (words | numbers, words) if (~found & ~missing).sum() >= 2)
    return next(readings, np.zeros_like(words))


def _refuse_two_spellings(classes: pa.Array, labels: pa.Array, cells: Cells) -> None:
    spellings: dict[str, str] = {}
    for name in classes.to_pylist():
        folded = re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", name).casefold())
        other = spellings.setdefault(folded, name)
        if other != name and (len(folded) > 2 or folded.isdecimal()):
            cells.refuse(
                pc.equal(labels, name),
                f"is another spelling of the class {quote(other)}. Spell them alike, or give "
                "them clearly different names.",
            )
