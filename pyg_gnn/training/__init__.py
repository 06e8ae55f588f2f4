"""One loop for every task, and for your own modules."""

from pyg_gnn.training.config import TrainConfig
from pyg_gnn.training.evaluation import evaluate, predict
from pyg_gnn.training.loggers import MLflow, TensorBoard
from pyg_gnn.training.loop import fit
from pyg_gnn.training.objective import Objective
from pyg_gnn.training.supervised import Supervised

__all__ = [
    "MLflow",
    "Objective",
    "Supervised",
    "TensorBoard",
    "TrainConfig",
    "evaluate",
    "fit",
    "predict",
]
