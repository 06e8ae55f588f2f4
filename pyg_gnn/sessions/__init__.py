"""Will a session end in a purchase, and of which items? DataFrames or files in, DataFrames out."""

from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.model import SessionModel, load
from pyg_gnn.sessions.task import train

__all__ = ["SessionConfig", "SessionModel", "load", "train"]
