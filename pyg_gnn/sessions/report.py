"""What the report shows of a session run."""

from pathlib import Path
from typing import Any

from pyg_gnn.report import RunSummary, write_session_report
from pyg_gnn.runs.settings import to_settings
from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.scores import Scores


def write_report(
    path: Path,
    config: SessionConfig,
    metrics: dict[str, Any],
    scores: dict[str, Scores],
) -> None:
    plotted, last = list(scores.items())[-1]
    results = {name: metrics[name] for name in scores}
    results[f"{plotted}, with no model"] = last.trivial(
        float((scores["train"].prefixes or scores["train"]).labels.mean())
    )
    summary = RunSummary(
        title="Purchases in a generated demo shop" if config.data == "demo" else "Purchases",
        data=metrics["data"],
        attention=metrics["attention"],
        split=metrics["split"],
        settings=to_settings(config),
        history=metrics["history"],
        results=results,
        plotted=plotted,
    )
    main = last.prefixes or last
    write_session_report(
        path, summary, main.labels, main.score, last.labels if config.live else None
    )
