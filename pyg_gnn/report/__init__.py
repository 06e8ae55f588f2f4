"""Self-contained pages about a finished run or one prediction. They take plain data."""

from pyg_gnn.report.drawings import draw_node, draw_session
from pyg_gnn.report.node_report import write_node_report
from pyg_gnn.report.session_report import write_session_report
from pyg_gnn.report.summary import RunSummary

__all__ = ["RunSummary", "draw_node", "draw_session", "write_node_report", "write_session_report"]
