"""The report of a node classifier: the confusion matrix, F1 by class, and a map."""

from collections.abc import Sequence

import numpy as np

from pyg_gnn.report.charts import BLUE, GREY, ORANGE, PALETTE, bar, label, legend, svg
from pyg_gnn.report.page import Markup, card, grid, shorten, table, tag

MAX_MATRIX_CLASSES = 12
MAX_LISTED_CLASSES = 50
MAX_MAP_NODES = 1000
OTHERS = "All others"


def describe(
    part: str,
    labels: np.ndarray,
    predicted: np.ndarray,
    class_names: Sequence[str],
    embeddings: np.ndarray,
) -> tuple[str, list[Markup]]:
    """The report's first sentences and its charts, of the nodes of one `part`.

    `labels` [n] and `predicted` [n] are positions in `class_names`. `embeddings` is [m, d], of the
    first m of them, which the map is drawn from.
    """
    # From here on, a class is its rank by size: the charts have room only for the largest.
    sizes = np.bincount(labels, minlength=len(class_names))
    used = np.flatnonzero(sizes + np.bincount(predicted, minlength=len(sizes)))
    order = used[np.argsort(-sizes[used], kind="stable")]
    rank = np.zeros(len(sizes), np.int64)
    rank[order] = np.arange(len(order))
    labels, predicted, names = rank[labels], rank[predicted], [str(class_names[c]) for c in order]

    mapped = embeddings[:MAX_MAP_NODES]
    lead = (
        f"{(labels == predicted).mean():.1%} of the {len(labels):,} {part} nodes get the right "
        f"class. The largest class holds {(labels == 0).mean():.1%}."
    )
    pictures = (
        _confusion(labels, predicted, names),
        _map(mapped, labels[: len(mapped)], names, len(labels)),
    )
    return lead, [grid(*pictures), _by_class(labels, predicted, names)]


def project(embeddings: np.ndarray) -> np.ndarray:
    """[n, d] to [n, 2] within the unit square, so that close points stay close."""
    from sklearn.manifold import TSNE

    points, count = np.nan_to_num(embeddings, posinf=0, neginf=0), len(embeddings)
    if count < 3 or points.shape[1] < 2 or not np.ptp(points, axis=0).any():
        return np.column_stack([(np.arange(count) + 0.5) / count, np.full(count, 0.5)])
    # The first phase alone, with a mild exaggeration, parts the classes in a quarter of the time.
    quick = {"max_iter": 251, "early_exaggeration": 2, "angle": 0.8, "random_state": 0}
    places = TSNE(perplexity=min(15, count / 3), **quick).fit_transform(points)
    return (places - places.min(0)) / np.ptp(places, axis=0).clip(min=1e-30)


def _largest(names: list[str], room: int) -> list[str]:
    return names if len(names) <= room else [*names[: room - 1], OTHERS]


def _confusion(labels: np.ndarray, predicted: np.ndarray, all_names: list[str]) -> Markup:
    names = _largest(all_names, MAX_MATRIX_CLASSES)
    size = len(names)
    pairs = labels.clip(max=size - 1) * size + predicted.clip(max=size - 1)
    counts = np.bincount(pairs, minlength=size * size).reshape(size, size)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    left, side, below = 132, 324, 100
    cell = side / size
    font = f"font-size:{min(cell / 2.9, 13):.0f}px"
    shapes = []
    for position, name in enumerate(names):
        middle, text = (position + 0.5) * cell, (shorten(name, 18), tag("title", name))
        turn = f"translate({left + middle:.0f} {side + 10}) rotate(-45)"
        shapes.append(tag("g", label(text[0], left - 6, middle, "end"), text[1]))
        shapes.append(tag("g", label(text[0], 0, 0, "end"), text[1], transform=turn))
    for (row, column), count in np.ndenumerate(counts):
        x, y, share = left + column * cell, row * cell, shares[row, column]
        mixed = size < len(all_names) and row == column == size - 1  # right and wrong alike
        colour = GREY if mixed else BLUE if row == column else ORANGE
        style = f"fill:{colour};fill-opacity:{share**0.7:.2f}"
        ink = "on-colour" if share > 0.6 else "ink"
        shapes.append(
            tag(
                "g",
                tag("title", f"{names[row]} taken for {names[column]}: {count:,} ({share:.1%})"),
                tag("rect", x=x, y=y, width=cell, height=cell, class_="rule", style=style),
                label(_compact(int(count)), x + cell / 2, y + cell / 2, class_=ink, style=font),
            )
        )
    return card(
        "Confusion matrix",
        svg(left + side + 4, side + below, "Confusion matrix", *shapes),
        caption="A row is a true class and a column a predicted one. Shade is the row's share.",
    )


def _compact(count: int) -> str:
    """Three or four characters, so that it fits a cell."""
    for unit, suffix in ((1e6, "M"), (1e3, "k")):
        if count >= unit * 0.9995:
            return f"{count / unit:.{int(count < 9.95 * unit)}f}{suffix}"
    return str(count or "")


def _map(embeddings: np.ndarray, labels: np.ndarray, names: list[str], total: int) -> Markup:
    keys = _largest(names, len(PALETTE) + 1)
    colours = [*PALETTE, GREY]
    width, height, margin = 460, 370, 8
    places = project(embeddings) * [width - 2 * margin, height - 2 * margin] + margin
    dots = (
        tag(
            "circle",
            tag("title", shorten(names[rank], 60)),
            cx=x,
            cy=y,
            r=3,
            fill=colours[min(rank, len(PALETTE))],
        )
        for (x, y), rank in zip(places, labels, strict=True)
    )
    sample = f"{len(labels):,} of the {total:,}" if len(labels) < total else f"the {total:,}"
    return card(
        "Map of the embeddings",
        svg(width, height, "Map of the embeddings", tag("g", *dots, fill_opacity=0.8)),
        legend(zip(keys, colours, strict=False)),
        caption=f"t-SNE of {sample} nodes, by true class. Close dots are alike to the model; "
        "long distances mean nothing.",
    )


def _by_class(labels: np.ndarray, predicted: np.ndarray, names: list[str]) -> Markup:
    from sklearn.metrics import precision_recall_fscore_support

    precision, recall, f1, size = precision_recall_fscore_support(
        labels, predicted, zero_division=np.nan
    )
    rows = (
        (name, int(size[c]), precision[c], recall[c], bar(0, f1[c], f"{f1[c]:.4f}"))
        for c, name in enumerate(names[:MAX_LISTED_CLASSES])
    )
    cut = len(names) > MAX_LISTED_CLASSES
    return card(
        "F1 by class",
        table(rows, header=["Class", "Nodes", "Precision", "Recall", "F1"]),
        caption=f"The {MAX_LISTED_CLASSES} largest of {len(names):,} classes." if cut else "",
    )
