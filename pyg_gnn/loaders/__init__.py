"""Batches of sessions, and sampled neighbourhoods."""

from pyg_gnn.loaders.base import Loader
from pyg_gnn.loaders.session_loader import SessionLoader

__all__ = ["Loader", "SessionLoader"]
