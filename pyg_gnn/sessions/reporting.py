"""What the report shows of a session run."""

from pathlib import Path
from typing import Any

from pyg_gnn.report import RunSummary, write_session_report
from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.scores import Scores
from pyg_gnn.training.settings import to_settings


def write_report(
    path: Path,
    config: SessionConfig,
    metrics: dict[str, Any],
    scores: dict[str, Scores],
    purchase_rate: float,
) -> None:
    plotted, last = list(scores.items())[-1]
    results = {name: metrics[name] for name in scores}
    results[f"{plotted}, with no model"] = last.trivial(purchase_rate)
    summary = RunSummary(
        title="Purchases in a generated demo shop" if config.data == "demo" else "Purchases",
        data=metrics["data"],
        split=metrics["split"],
        settings=to_settings(config),
        history=metrics["history"],
        results=results,
        plotted=plotted,
    )
    write_session_report(path, summary, last.labels, last.score)
