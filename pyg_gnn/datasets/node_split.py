"""Which labelled nodes train, validate and test."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyg_gnn.datasets.node_graph import TEST, TRAIN, UNUSED, VALIDATION, NodeGraph
from pyg_gnn.errors import InputError

SplitKind = Literal["public", "random"]

MAX_CLASSES = 2000
HELD_OUT_SHARE = 0.2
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
    and `HELD_OUT_SHARE` for any other. The draw does not look at which label a node has.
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
        order = np.random.default_rng(seed).permutation(np.flatnonzero(labelled))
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


def require_classes(split: Split) -> None:
    """Refuse labels that no classifier could learn from."""
    num_train = int((split.parts == TRAIN).sum())
    if not split.classes:
        raise InputError(
            "No node has a label. Name their column with --column label=NAME, "
            "or learn embeddings without any: --config graphsage-unsupervised."
        )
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
