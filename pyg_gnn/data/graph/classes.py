"""The classes of a graph's nodes, and labels that are no classes at all."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyg_gnn.data.graph.node_graph import NodeGraph
from pyg_gnn.data.splits import TRAIN
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.table import quote

MAX_CLASSES = 2000
FEW_CLASSES = 20  # up to here, numbers such as ratings are classes, and every class is named
_IF_CLASSES = "If each is a class, pass --set read.trusted_columns=label."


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


def check_classes(classes: Classes, parts: np.ndarray, *, trusted: bool = False) -> DataCheck:
    """Describe the classes, and refuse labels that no classifier could learn from.

    Those that look like another kind of target are refused too, unless they are `trusted`.
    """
    num_train = int((parts == TRAIN).sum())
    if not classes.names:
        raise InputError(
            "No node has a label. Name their column with --column label=NAME, "
            "or learn embeddings without any: --config graphsage-unsupervised."
        )
    sizes = np.bincount(classes.labels[classes.labels >= 0], minlength=len(classes.names))
    if not trusted:
        _refuse_other_targets(classes.names, sizes)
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
            "they are amounts, the model does not know that 41 is near 42."
        )
    return check


def _are_numbers(names: list[str]) -> bool:
    return all(re.fullmatch(r"\W{0,2}\d[\d,. ]*([eE][-+]?\d+)?\W{0,2}", name) for name in names)


def _refuse_other_targets(classes: list[str], sizes: np.ndarray) -> None:
    """Amounts, ids and sets of labels would each make classes that mean nothing."""
    many, scattered = len(classes) > FEW_CLASSES, np.median(sizes) < 3
    if _are_numbers(classes):
        fractions = any(re.search(r"\d[.,]\d", name) for name in classes)
        if (many and (fractions or scattered)) or (fractions and scattered and len(classes) > 5):
            raise InputError(
                f"The labels are {len(classes):,} different numbers, such as {quote(classes[-1])}. "
                "Predicting an amount (regression) is not supported yet. Sort the values into a "
                f"few ranges, or name another column with --column label=NAME. {_IF_CLASSES}"
            )
        if fractions:
            return
    parts = [{p.strip("[]{}'\" ") for p in re.split("[|;,]", name)} - {""} for name in classes]
    uses = Counter(part for names in parts for part in names)
    alone = {part for names in parts if len(names) == 1 for part in names}
    for name, names in zip(classes, parts, strict=True):
        # Commas alone are weak evidence: `Portland, OR` is one class.
        listed = not alone.isdisjoint(names) or "|" in name or name.startswith("[")
        if listed and sum(uses[part] > 1 for part in names) > 1:
            raise InputError(
                f"The label {quote(name)} lists several classes, and several labels a node are not "
                f"supported yet. Train a model for each, on a column of 1 and 0. {_IF_CLASSES}"
            )
    if many and (sizes == 1).sum() > sizes.sum() / 2:
        raise InputError(
            f"Most labels, such as {quote(classes[int(sizes.argmin())])}, are on one node only, as "
            "ids would be. Name the column of classes with --column label=NAME."
        )
