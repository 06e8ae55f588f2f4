"""The report of a node model: its errors, curves for a rare class, and a map of the embeddings."""

from collections.abc import Sequence

import numpy as np

from pyg_gnn.data.graph.classes import Classes
from pyg_gnn.data.graph.node_graph import NodeGraph
from pyg_gnn.nodes.targets import NodeTarget, NumberTarget
from pyg_gnn.report.charts import (
    BLUE,
    GREY,
    ORANGE,
    PALETTE,
    Line,
    bar,
    label,
    legend,
    line_chart,
    svg,
)
from pyg_gnn.report.curves import precision_recall, rank, reference, roc, threshold_table
from pyg_gnn.report.page import Markup, card, grid, shorten, table, tag
from pyg_gnn.training.metrics import ranking_scores
from pyg_gnn.training.objective import Outputs

MAX_MATRIX_CLASSES = 12
MAX_LISTED_CLASSES = 50
MAX_MAP_NODES = 1000
OTHERS = "All others"

Description = tuple[str, list[Markup]]  # the report's first sentences, and its charts


def describe(
    part: str, target: NodeTarget, graph: NodeGraph, answers: Outputs, embeddings: np.ndarray
) -> Description:
    """Of the nodes of one `part`. `embeddings` is [m, d], of the first m, to draw the map from."""
    if isinstance(target, NumberTarget):
        y, said = target.in_units(answers["y"][:, 0]), target.in_units(answers["predicted"])
        return describe_numbers(part, y, said, embeddings)
    y, said = answers["y"].numpy(), answers["predicted"].numpy()
    chances = answers["chances"].numpy() if "chances" in answers else None
    if target.kind == "labels":
        return describe_label_sets(part, y > 0, said, target.names, answers["chances"].numpy())
    names = Classes.of(graph, target.names).names
    return describe_classes(part, y, said, names, embeddings, chances)


def describe_classes(
    part: str,
    labels: np.ndarray,
    predicted: np.ndarray,
    class_names: Sequence[str],
    embeddings: np.ndarray,
    chances: np.ndarray | None = None,
) -> Description:
    """`labels` [n] and `predicted` [n] are positions in `class_names`."""
    # From here on, a class is its rank by size: the charts have room only for the largest.
    sizes = np.bincount(labels, minlength=len(class_names))
    used = np.flatnonzero(sizes + np.bincount(predicted, minlength=len(sizes)))
    order = used[np.argsort(-sizes[used], kind="stable")]
    place = np.zeros(len(sizes), np.int64)
    place[order] = np.arange(len(order))
    labels, predicted, names = place[labels], place[predicted], [str(class_names[c]) for c in order]

    mapped = embeddings[:MAX_MAP_NODES]
    lead = (
        f"{(labels == predicted).mean():.1%} of the {len(labels):,} {part} nodes get the right "
        f"class. The largest class holds {(labels == 0).mean():.1%}."
    )
    pictures = (
        _confusion(labels, predicted, names),
        _map(mapped, labels[: len(mapped)], names, len(labels), "class"),
    )
    listed = np.arange(min(len(names), MAX_LISTED_CLASSES))
    if chances is not None:  # The model gives no chance to a class that it does not know.
        chances = np.pad(chances, [(0, 0), (0, 1)])[:, order[listed].clip(max=chances.shape[1])]
    truth, said = labels[:, None] == listed, predicted[:, None] == listed
    return lead, [grid(*pictures), *_by_class(truth, said, names, chances)]


def describe_label_sets(
    part: str, truth: np.ndarray, said: np.ndarray, names: list[str], chances: np.ndarray
) -> Description:
    """The arrays are [nodes, labels]."""
    order = np.argsort(-truth.sum(0), kind="stable")
    lead = (
        f"The {len(truth):,} {part} nodes have {truth.sum(1).mean():.2f} labels each, of which "
        f"{(truth & said).sum() / max(truth.sum(), 1):.1%} are found. "
        f"{(truth == said).all(1).mean():.1%} of the nodes get exactly their own."
    )
    truth, said, chances = (a[:, order[:MAX_LISTED_CLASSES]] for a in (truth, said, chances))
    return lead, _by_class(truth, said, [names[k] for k in order], chances)


def describe_numbers(
    part: str, y: np.ndarray, predicted: np.ndarray, embeddings: np.ndarray
) -> Description:
    errors = np.abs(predicted - y)
    lead = (
        f"Half of the {len(y):,} {part} nodes are predicted to within {np.median(errors):.4g}, and "
        f"nine in ten to within {np.quantile(errors, 0.9):.4g}. The standard deviation of their "
        f"labels is {y.std():.4g}."
    )
    tenths = np.array_split(predicted.argsort(), min(10, len(y)))
    said, ends = [predicted[rows].mean() for rows in tenths], [predicted.min(), predicted.max()]
    low, high = np.transpose([np.quantile(y[rows], [0.1, 0.9]) for rows in tenths])
    lines = [
        Line("Mean", said, [y[rows].mean() for rows in tenths], dots=True),
        Line("10% are lower", said, low, ORANGE, dashed=True),
        Line("10% are higher", said, high, PALETTE[2], dashed=True),
        reference("Perfect", ends, ends),
    ]
    chart = line_chart(lines, "Predicted", "Actual")
    cuts, mapped = np.quantile(y, np.linspace(0, 1, 5)), embeddings[:MAX_MAP_NODES]
    quarters = [f"{cuts[k]:.4g} to {cuts[k + 1]:.4g}" for k in range(4)]
    pictures = (
        card("Actual against predicted", chart, caption="Each dot is a tenth of the nodes."),
        _map(mapped, cuts[1:-1].searchsorted(y[: len(mapped)]), quarters, len(y), "value"),
    )
    return lead, [grid(*pictures)]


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


def _map(
    embeddings: np.ndarray, labels: np.ndarray, names: list[str], total: int, by: str
) -> Markup:
    keys = _largest(names, len(PALETTE) + 1)
    colours = [*PALETTE, GREY]
    width, height, margin = 460, 370, 8
    places = project(embeddings) * [width - 2 * margin, height - 2 * margin] + margin
    dots = (
        tag(
            "circle",
            tag("title", shorten(names[group], 60)),
            cx=x,
            cy=y,
            r=3,
            fill=colours[min(group, len(PALETTE))],
        )
        for (x, y), group in zip(places, labels, strict=True)
    )
    sample = f"{len(labels):,} of the {total:,}" if len(labels) < total else f"the {total:,}"
    return card(
        "Map of the embeddings",
        svg(width, height, "Map of the embeddings", tag("g", *dots, fill_opacity=0.8)),
        legend(zip(keys, colours, strict=False)),
        caption=f"t-SNE of {sample} nodes, by true {by}. Close dots are alike to the model; "
        "long distances mean nothing.",
    )


def _by_class(
    truth: np.ndarray, said: np.ndarray, names: list[str], chances: np.ndarray | None
) -> list[Markup]:
    """A table of the largest classes, one in each column, and the curves of the rarest."""
    hits, sizes = (truth & said).sum(0), truth.sum(0)
    with np.errstate(invalid="ignore"):
        precision, recall, f1 = hits / said.sum(0), hits / sizes, 2 * hits / (sizes + said.sum(0))
    header, rows = ["Class", "Nodes", "Precision", "Recall", "F1"], []
    for c, name in enumerate(names[: len(sizes)]):
        ranked = {} if chances is None else ranking_scores(truth[:, [c]], chances[:, [c]])
        score = bar(0, np.nan_to_num(f1[c]), f"{f1[c]:.4f}")
        rows.append((name, int(sizes[c]), precision[c], recall[c], score, *ranked.values()))
    header += [] if chances is None else ["AUC", "Average precision"]
    caption = f"The {len(sizes)} largest of {len(names):,} classes." * (len(names) > len(sizes))
    charts = [card("F1 by class", table(rows, header=header), caption=caption)]
    mixed = np.flatnonzero((sizes > 0) & (sizes < len(truth)))
    if chances is None or not len(mixed):
        return charts
    rarest = mixed[-1]
    ranking, name = rank(truth[:, rarest], chances[:, rarest]), shorten(names[rarest], 20)
    curves = (curve(ranking, f'"{name}"', "nodes") for curve in (roc, precision_recall))
    caption = (
        f"Of p_{name}, the probability of the rarest class. The model's own labels flag "
        f"{said[:, rarest].mean():.2%} of the nodes."
    )
    return [*charts, grid(*curves), threshold_table(ranking, caption)]
