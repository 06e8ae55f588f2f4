"""The classes of a graph's nodes, and telling them from amounts and sets of labels."""

import re
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyg_gnn.data.features.parsing import required_numbers
from pyg_gnn.data.graph.node_graph import NodeGraph
from pyg_gnn.data.splits import TRAIN
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import quote, quote_some, thinned
from pyg_gnn.io.typed_tables import FrameTable

MAX_CLASSES = 2000
FEW_CLASSES = 20  # up to here, numbers such as ratings are classes, and every class is named
LabelKind = Literal["class", "number", "labels"]


class Classes(NamedTuple):
    labels: NDArray[np.int64]  # [N] position in `names`, -1 without a label
    names: list[str]  # those that a model knows, then those that it does not
    num_known: int

    @classmethod
    def of(cls, graph: NodeGraph, known: list[str]) -> "Classes":
        names = list(dict.fromkeys([*known, *graph.classes]))
        place = {name: position for position, name in enumerate(names)}
        labels = np.array([*(place[name] for name in graph.classes), -1])[graph.labels]
        return cls(labels, names, len(known))

    @classmethod
    def of_training(cls, graph: NodeGraph, parts: np.ndarray) -> "Classes":
        return cls.of(graph, [graph.classes[c] for c in np.unique(graph.labels[parts == TRAIN])])


def check_classes(classes: Classes, parts: np.ndarray) -> DataCheck:
    """Describe the classes, and refuse labels that no classifier could learn from."""
    num_train = int((parts == TRAIN).sum())
    if not classes.names:
        raise InputError(
            "No node has a label. Name their column with --column label=NAME, "
            "or learn embeddings without any: --config graphsage-unsupervised."
        )
    sizes = np.bincount(classes.labels[classes.labels >= 0], minlength=len(classes.names))
    if len(classes.names) > MAX_CLASSES:
        raise InputError(
            f"The labels have {len(classes.names):,} values, such as {classes.names[0]!r}; "
            f"the limit is {MAX_CLASSES:,} classes. Merge rare ones, or name another column with "
            "--column label=NAME."
        )
    if classes.num_known < 2:
        found = f"one class, {classes.names[0]!r}" if num_train else "no class"
        raise InputError(
            f"The {num_train:,} training nodes have {found}; expected two or more. "
            "Label more nodes, or lower --val-fraction and --test-fraction."
        )
    largest = np.argsort(-sizes, kind="stable")[:FEW_CLASSES]
    listed = ", ".join(f"{quote(classes.names[c], 30)} ({sizes[c]:,})" for c in largest)
    check = DataCheck({"labelled nodes": int(sizes.sum()), "classes": len(sizes)})
    check.notes["nodes by class"] = listed + ", ..." * (len(sizes) > FEW_CLASSES)
    check.count(
        "held-out nodes of a class that no training node has",
        (classes.labels[parts > TRAIN] >= classes.num_known).sum(),
        of=int((parts > TRAIN).sum()),
        meaning="They all count as wrong.",
    )
    if len(sizes) > FEW_CLASSES and _are_numbers(classes.names):
        check.attention.append(
            f"The labels are {len(sizes):,} different numbers, and each is taken for a class. If "
            "they are amounts, pass --set target=number."
        )
    return check


def _are_numbers(names: list[str]) -> bool:
    return all(re.fullmatch(r"\W{0,2}\d[\d,. ]*([eE][-+]?\d+)?\W{0,2}", name) for name in names)


def kind_of_labels(graph: NodeGraph) -> LabelKind:
    """Amounts and sets of labels would each make classes that mean nothing."""
    names, sizes = graph.classes, np.bincount(graph.labels[graph.labels >= 0])
    many, scattered = len(names) > FEW_CLASSES, len(names) > 0 and np.median(sizes) < 3
    if _are_numbers(thinned(names, 1000)):
        fractions = any(re.search(r"\d[.,]\d", name) for name in thinned(names, 1000))
        if (many and (fractions or scattered)) or (fractions and scattered and len(names) > 5):
            return "number"
        if fractions:
            return "class"
    parts = [labels_in(name) for name in names]
    uses = Counter(part for own in parts for part in own)
    alone = {part for own in parts if len(own) == 1 for part in own}
    for name, own in zip(names, parts, strict=True):
        # Commas alone are weak evidence: `Portland, OR` is one class.
        listed = not alone.isdisjoint(own) or "|" in name or name.startswith("[")
        if listed and sum(uses[part] > 1 for part in own) > 1:
            return "labels"
    if many and (sizes == 1).sum() > sizes.sum() / 2:
        raise InputError(
            f"Most labels, such as {quote(names[int(sizes.argmin())])}, are on one node only, as "
            "ids would be. Name the column of classes with --column label=NAME."
        )
    return "class"


def labels_in(name: str) -> set[str]:
    """Those of a cell such as `sport|news` or `['sport', 'news']`."""
    return {part.strip("[]{}'\" ") for part in re.split("[|;,]", name)} - {""}


def label_sets(cells: list[str], names: list[str]) -> np.ndarray:
    """[cells, names] 1 where the cell holds that label."""
    place = {name: k for k, name in enumerate(names)}
    sets = np.zeros((len(cells), len(names)), "f4")
    for row, cell in enumerate(cells):
        sets[row, [place[label] for label in labels_in(cell) if label in place]] = 1
    return sets


def check_label_sets(graph: NodeGraph, known: list[str]) -> DataCheck:
    """Describe the labels of nodes that have several, of which a model has learned the `known`."""
    if not 0 < len(known) <= MAX_CLASSES:
        raise InputError(
            f"The training nodes have {len(known):,} different labels, expected 1 to "
            f"{MAX_CLASSES:,}. Merge rare ones, or name another column with --column label=NAME."
        )
    listed = f"several a node, of {len(known):,} ({quote_some(known)})"
    check = DataCheck({"labelled nodes": int((graph.labels >= 0).sum()), "labels": listed})
    if others := sorted({label for cell in graph.classes for label in labels_in(cell)} - {*known}):
        check.attention.append(f"No training node has {quote_some(others)}, so that is not scored.")
    return check


def amounts_of(graph: NodeGraph, options: ReadOptions) -> np.ndarray:
    """[N] the labels as numbers, however they are written; NaN without one."""
    table = FrameTable(pd.DataFrame({"label": graph.classes}, dtype=str), "The distinct labels")
    values = [required_numbers(cells, options) for (cells,) in table.chunks([0])]
    return np.concatenate([*values, [np.nan]])[graph.labels]
