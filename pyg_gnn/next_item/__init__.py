"""What will the visitor look at next? DataFrames or files in, DataFrames out."""

from pyg_gnn.next_item.config import NextItemConfig
from pyg_gnn.next_item.model import NextItemModel
from pyg_gnn.next_item.task import TASK, load, repeat, train

__all__ = ["TASK", "NextItemConfig", "NextItemModel", "load", "repeat", "train"]
