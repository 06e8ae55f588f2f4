"""The parts that the reports of all tasks share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any

from pyg_gnn.report.charts import PALETTE, Line, line_chart
from pyg_gnn.report.page import Markup, card, grid, note, section, table, tag, write_page

WORDS = {"auc": "AUC", "f1": "F1", "roc": "ROC", "recsys": "RecSys", "jaccard": "Jaccard"}
WORDS |= {"mrr": "MRR", "ndcg": "NDCG", "20": "at 20"}


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """What a finished run has to say, whatever its task."""

    title: str
    data: Mapping[str, int | str]  # what was read and what was left out
    attention: Sequence[str] = ()  # what may make the results mean something else than expected
    split: Mapping[str, int]
    settings: Mapping[str, Any]  # nested
    history: list[dict[str, float]]  # as `fit` returns it
    results: Mapping[str, Mapping[str, float]]  # such as "test" -> {"auc": 0.87}
    candidates: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # on validation
    search: Sequence[Mapping[str, Any]] = ()  # a row for each trial
    plotted: str  # the split that the task's own charts show


def write_report(path: str | Path, summary: RunSummary, lead: str, *charts: Markup) -> None:
    """The page of a run, around the `charts` of its task."""
    total = sum(summary.split.values()) or 1
    periods = {k.split()[0]: v for k, v in summary.data.items() if k.endswith(" begin")}
    split = (
        (name, size, f"{size / total:.0%}", periods.get(name, ""))
        for name, size in summary.split.items()
    )
    tried = (
        _results(summary.candidates, "Candidates, on validation") if summary.candidates else None
    )
    write_page(
        path,
        summary.title,
        lead,
        _attention(summary.attention),
        section("Results", _results(summary.results, "Metrics")),
        section(f"The {summary.plotted} split", *charts) if charts else None,
        section("Training", _learning_curves(summary.history), tried),
        _search(summary.search),
        section(
            "Data and settings",
            grid(
                card("Read and left out", table(summary.data.items())),
                card("Split", table(split)),
            ),
            _settings(summary.settings),
        ),
    )


def metric_name(key: str) -> str:
    name = " ".join(WORDS.get(word, word) for word in key.split("_"))
    return name[:1].upper() + name[1:]


def _attention(sentences: Sequence[str]) -> Markup | None:
    items = tag("ul", *(tag("li", sentence) for sentence in sentences), class_="attention")
    return section("Needs your attention", items) if sentences else None


def _results(results: Mapping[str, Mapping[str, float]], heading: str) -> Markup:
    metrics = dict.fromkeys(key for row in results.values() for key in row)
    if not metrics:
        return note("Nothing was held out, so nothing was measured.")
    rows = ([metric_name(key), *(row.get(key) for row in results.values())] for key in metrics)
    return card(heading, table(rows, header=["", *results]))


def _learning_curves(history: list[dict[str, float]]) -> Markup:
    if not history:
        return note("No epoch was run.")
    epochs = [row["epoch"] for row in history]

    def lines(keys: list[str]) -> list[Line]:
        return [
            Line(
                metric_name("training_loss" if key == "loss" else key),
                epochs,
                [row.get(key, float("nan")) for row in history],
                colour,
                dots=len(history) <= 30,
            )
            for key, colour in zip(keys, PALETTE, strict=False)
        ]

    keys = list(dict.fromkeys(key for row in history for key in row))
    losses = [key for key in keys if key.endswith("loss")]
    scores = [key for key in keys if key.startswith("validation_") and key not in losses]
    seconds = sum(row.get("seconds", 0) for row in history)
    kept = "".join(f" Epoch {row['epoch']:,} was kept." for row in history if row.get("kept"))
    cards = [
        card(
            "Loss",
            line_chart(lines(losses), "Epoch", "Loss"),
            caption=f"{len(history):,} epoch{'s' * (len(history) > 1)} in {seconds:,.1f} s.{kept}",
        )
    ]
    if scores:
        name = metric_name(scores[0]) if len(scores) == 1 else "Score"
        cards.append(card("Validation", line_chart(lines(scores), "Epoch", name)))
    return grid(*cards)


def _search(rows: Sequence[Mapping[str, Any]]) -> Markup | None:
    if not rows:
        return None
    numbers, qualities = ([row[key] for row in rows] for key in ("trial", "quality"))
    lines = [
        Line("Each trial", numbers, qualities, PALETTE[0], dots=True),
        Line("The best so far", numbers, [*accumulate(qualities, max)], PALETTE[1]),
    ]
    caption = (
        "Trial 0 is the default. Quality is the score on validation that also chooses the epoch."
    )
    listed = table(([*row.values()] for row in rows), header=[*rows[0]])
    chart = card("Quality", line_chart(lines, "Trial", "Quality"), caption=caption)
    return section("The search", grid(chart, card("Trials", listed)))


def _settings(settings: Mapping[str, Any]) -> Markup | None:
    rows = list(_flatten(settings))
    half = (len(rows) + 1) // 2
    return card("Settings", grid(table(rows[:half]), table(rows[half:]))) if rows else None


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Keys and values as `--set` takes them."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, bool) or value is None:
            yield f"{prefix}{key}", "null" if value is None else str(value).lower()
        else:
            yield f"{prefix}{key}", str(list(value) if isinstance(value, tuple) else value)
