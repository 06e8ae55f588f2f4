"""The life of a run, for any task. docs/architecture.md shows how to describe one."""

from pyg_gnn.runs.config import RunConfig
from pyg_gnn.runs.life import load, train
from pyg_gnn.runs.model import Scores, TrainedModel
from pyg_gnn.runs.seeds import repeat
from pyg_gnn.runs.task import Findings, Prepared, Setup, Task, Trial

__all__ = [
    "Findings",
    "Prepared",
    "RunConfig",
    "Scores",
    "Setup",
    "Task",
    "TrainedModel",
    "Trial",
    "load",
    "repeat",
    "train",
]
