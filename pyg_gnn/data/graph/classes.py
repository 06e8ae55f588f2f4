"""Which labelled nodes train, validate and test."""

import re
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyg_gnn.data.graph.node_graph import TEST, TRAIN, UNUSED, VALIDATION, NodeGraph
from pyg_gnn.data.splits import stratified_order
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.table import quote

SplitKind = Literal["public", "random"]

MAX_CLASSES = 2000
FEW_CLASSES = 20  # up to here, numbers such as ratings are classes, and every class is named
HELD_OUT_SHARE = 0.2
_IF_CLASSES = "If each is a class, pass --set read.trusted_columns=label."
CITATION_SIZES = (500, 1000)  # validation and test nodes, as is customary


class Split(NamedTuple):
    kind: SplitKind  # "public" is any split that came with the graph
    parts: NDArray[np.int8]  # [N] UNUSED, TRAIN, VALIDATION or TEST
    labels: NDArray[np.int64]  # [N] position in `classes`, -1 without a label
    classes: list[str]  # those of the training nodes, then those that only held-out nodes have
    num_trained: int  # how many are of the first kind


def split_nodes(
    graph: NodeGraph,
    kind: SplitKind | None = None,
    val_fraction: float | None = None,
    test_fraction: float | None = None,
    seed: int = 0,
    *,
    citation: bool = False,
) -> Split:
    """The graph's own split if it has one and no fraction is set; else a random one.

    The fractions are of the labelled nodes. Unset, they are `CITATION_SIZES` for a `citation` set
    and `HELD_OUT_SHARE` for any other. Each part gets its share of every class.
    """
    labelled = graph.labels >= 0
    unset = val_fraction is None and test_fraction is None
    if kind == "public" and graph.given_split is None:
        raise InputError("--split public needs a named set, Planetoid files or a Data with masks.")
    if kind == "public" and not unset:
        raise InputError("--split public fixes the split. Drop --val-fraction and --test-fraction.")
    kind = kind or ("public" if graph.given_split is not None and unset else "random")
    if kind == "public" and graph.given_split is not None:
        parts = np.where(labelled, graph.given_split, UNUSED).astype(np.int8)
    else:
        order = np.flatnonzero(labelled)[stratified_order(graph.labels[labelled], seed)]
        usual = CITATION_SIZES if citation else (int(HELD_OUT_SHARE * len(order)),) * 2
        num_val, num_test = (
            size if share is None else round(share * len(order))
            for size, share in zip(usual, (val_fraction, test_fraction), strict=True)
        )
        parts = np.full(graph.num_nodes, UNUSED, np.int8)
        parts[order] = TRAIN
        parts[order[: num_test + num_val]] = VALIDATION
        parts[order[:num_test]] = TEST
    trained = np.bincount(graph.labels[parts == TRAIN], minlength=len(graph.classes)) > 0
    by_kind = np.argsort(~trained, kind="stable")
    labels = np.append(by_kind.argsort(), -1)[graph.labels]
    return Split(kind, parts, labels, [graph.classes[i] for i in by_kind], int(trained.sum()))


def check_classes(split: Split, *, trusted: bool = False) -> DataCheck:
    """Describe the classes, and refuse labels that no classifier could learn from.

    Those that look like another kind of target are refused too, unless they are `trusted`.
    """
    num_train = int((split.parts == TRAIN).sum())
    if not split.classes:
        raise InputError(
            "No node has a label. Name their column with --column label=NAME, "
            "or learn embeddings without any: --config graphsage-unsupervised."
        )
    sizes = np.bincount(split.labels[split.labels >= 0], minlength=len(split.classes))
    if not trusted:
        _refuse_other_targets(split.classes, sizes)
    if len(split.classes) > MAX_CLASSES:
        raise InputError(
            f"The labels have {len(split.classes):,} values, such as {split.classes[0]!r}; "
            f"the limit is {MAX_CLASSES:,} classes. Merge rare ones, or name another column with "
            "--column label=NAME."
        )
    if split.num_trained < 2:
        found = f"one class, {split.classes[0]!r}" if num_train else "no class"
        raise InputError(
            f"The {num_train:,} training nodes have {found}; expected two or more. "
            "Label more nodes, or lower --val-fraction and --test-fraction."
        )
    largest = np.argsort(-sizes, kind="stable")[:FEW_CLASSES]
    listed = ", ".join(f"{quote(split.classes[c], 30)} ({sizes[c]:,})" for c in largest)
    check = DataCheck({"labelled nodes": int(sizes.sum()), "classes": len(sizes)})
    check.notes["nodes by class"] = listed + ", ..." * (len(sizes) > FEW_CLASSES)
    check.count(
        "held-out nodes of a class that no training node has",
        (split.labels[split.parts > TRAIN] >= split.num_trained).sum(),
        of=int((split.parts > TRAIN).sum()),
        meaning="They all count as wrong.",
    )
    if len(sizes) > FEW_CLASSES and _are_numbers(split.classes):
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
