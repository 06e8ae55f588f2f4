"""Callbacks that log each epoch. Steps count on, through all the fits that share one."""

from itertools import count
from pathlib import Path


class TensorBoard:
    """Writes event files to `folder`. It needs the package `tensorboard`."""

    def __init__(self, folder: str | Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer, self._steps = SummaryWriter(str(folder)), count(1)

    def __call__(self, row: dict[str, float]) -> None:
        step = next(self._steps)
        for name, value in row.items():
            self._writer.add_scalar(name, value, step)
        self._writer.flush()


class MLflow:
    """Logs to MLflow's active run, or starts one. It needs the package `mlflow`."""

    def __init__(self) -> None:
        import mlflow

        self._log, self._steps = mlflow.log_metrics, count(1)

    def __call__(self, row: dict[str, float]) -> None:
        self._log(row, step=next(self._steps))
