"""Will a session end in a purchase, and of which items? DataFrames or files in, DataFrames out."""

from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.model import SessionModel
from pyg_gnn.sessions.task import TASK, load, repeat, train

__all__ = ["TASK", "SessionConfig", "SessionModel", "load", "repeat", "train"]
