"""One loop for every task, and for your own modules."""

from pyg_gnn.training.config import TrainConfig
from pyg_gnn.training.evaluation import evaluate, predict
from pyg_gnn.training.loop import fit
from pyg_gnn.training.objective import Classification, Objective

__all__ = ["Classification", "Objective", "TrainConfig", "evaluate", "fit", "predict"]
