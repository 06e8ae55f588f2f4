"""Self-contained pages, charts and drawings. They take plain data, and know no task."""

from pyg_gnn.report.summary import RunSummary, metric_name, write_report

__all__ = ["RunSummary", "metric_name", "write_report"]
