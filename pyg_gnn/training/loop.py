"""The training loop."""

import itertools
import logging
import math
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import Module
from torch.nn.parameter import is_lazy

from pyg_gnn.errors import InputError
from pyg_gnn.loaders.base import Loader
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.progress import progress
from pyg_gnn.training import checkpoint as checkpoints
from pyg_gnn.training import ranks
from pyg_gnn.training.batches import Batches, as_batches, masked_graph
from pyg_gnn.training.checkpoint import History, State
from pyg_gnn.training.config import TrainConfig
from pyg_gnn.training.evaluation import BATCH_SIZE, choose_objective, evaluate
from pyg_gnn.training.objective import Metrics, Objective
from pyg_gnn.training.optimizer import Optimizer
from pyg_gnn.training.seeding import reseed, seeded
from pyg_gnn.training.step import make_step
from pyg_gnn.training.supervised import Measure, Measures

log = logging.getLogger(__name__)

Callback = Callable[[dict[str, float]], object]
Quality = Callable[[Metrics], float]

CHECKPOINT_SECONDS = 1.0  # epochs quicker than this share a checkpoint
STEPS_PER_LOSS_CHECK = 256  # reading the loss waits for the device
_LOSSES = ("validation_loss", "validation_log_loss", "validation_mse", "loss")


@sharing_cores()
def fit(
    model: Module,
    train: Any,
    validation: Any = None,
    *,
    objective: Objective | None = None,
    loss: Measure | None = None,
    metrics: Measures = (),
    maximize: str | None = None,
    minimize: str | None = None,
    optimizer: Any = None,
    scheduler: Any = None,
    callbacks: Callback | Sequence[Callback] = (),
    config: TrainConfig | None = None,
    checkpoint: str | Path | None = None,
    **settings: Any,
) -> History:
    """Train `model`, leave it with the weights of its best epoch, and return a row an epoch.

    A row has `epoch`, `loss`, `seconds`, each metric as `validation_NAME`, and `kept`.

    Args:
        train: A data set, a loader, or one graph with a `train_mask` (and perhaps a `val_mask`).
        validation: The same, to choose the best epoch. Without it, the last is kept.
        objective: The loss and the metrics. By default they follow from `y`: see `Supervised`.
        loss, metrics: Functions of the model's output and `y`, for that default.
        maximize, minimize: The name of the metric that chooses the epoch.
        optimizer: A name, a torch optimiser, or a function that makes one of the parameters.
        scheduler: A torch scheduler, or a function that makes one of the optimiser.
        callbacks: Each is given the row of every epoch, and stops training by returning True.
        config: How to train. `settings` replace its fields: `fit(model, data, epochs=5)`.
        checkpoint: A file, written after each epoch and on Ctrl-C or SIGTERM. If it exists,
            training goes on from it.
    """
    asked = settings.keys() | (config.model_fields_set if config else set())
    if isinstance(optimizer, str):
        settings["optimizer"], optimizer = optimizer, None
    elif optimizer is not None and (unused := asked & {"lr", "weight_decay", "schedule"}):
        raise InputError(
            f"{min(unused)}= does not apply to an optimiser of your own. Set it there."
        )
    config = (config or TrainConfig()).replace(**settings)
    if config.schedule != "constant" and (optimizer or scheduler):
        raise InputError("schedule= is for our optimiser alone. Pass a scheduler= in its place.")
    device = ranks.pick_device(config.device)
    objective = choose_objective(model, objective, loss, metrics)
    validation = masked_graph(train, "val_mask") if validation is None else validation
    train = as_batches(train, config.batch_size, device, mask="train_mask", shuffle=True)
    if not len(train):
        raise InputError("There is nothing to train on: the data has no examples.")
    if validation is not None:
        validation = as_batches(validation, BATCH_SIZE, device, mask="val_mask")
    elif metrics or maximize or minimize:
        raise InputError("Metrics are measured on validation data. Pass some, or add a val_mask.")
    with (
        ranks.joined(device),
        seeded(config.seed, device, config.deterministic),
        checkpoints.deferred_signals(enabled=checkpoint is not None) as interrupted,
    ):
        if any(map(is_lazy, model.to(device).parameters())):  # Sizes of -1 need one batch.
            objective.loss(model.eval(), next(iter(train)))
        ranks.copy_from_first(model)
        with closing(Optimizer(model, config, device, optimizer, scheduler)) as steps:
            path = None if checkpoint is None else Path(checkpoint)
            loop = _Loop(model, objective, steps, train, path, interrupted)
            callbacks = [callbacks] if callable(callbacks) else callbacks
            state = loop.run(validation, _quality(objective, maximize, minimize), callbacks)
    model.load_state_dict(state.best_weights)
    model.eval()
    return [row | {"kept": row["epoch"] == state.best_epoch} for row in state.history]


def _quality(objective: Objective, maximize: str | None, minimize: str | None) -> Quality:
    def of_named_metric(metrics: Metrics) -> float:
        if (name := maximize or minimize) not in metrics or (maximize and minimize):
            raise InputError(f"Pass maximize= or minimize= with one of: {', '.join(metrics)}.")
        return metrics[name] if maximize else -metrics[name]

    return of_named_metric if maximize or minimize else objective.quality


class _Loop:
    def __init__(
        self,
        model: Module,
        objective: Objective,
        optimizer: Optimizer,
        train: Any,
        path: Path | None,
        interrupted: threading.Event,
    ) -> None:
        self.model, self.objective, self.optimizer = model, objective, optimizer
        self.train, self.path, self.interrupted = train, path, interrupted
        self.config = config = optimizer.config
        resuming = path is not None and path.exists()
        if len(set(ranks.gather(resuming))) > 1:
            raise InputError(f"Only some ranks see {path}. Put the run on a disk that they share.")
        self.state = checkpoints.restore(path, model, optimizer) if path and resuming else State()
        self.step = make_step(model, objective, optimizer, train)
        self.epoch_steps = len(train)
        self.all_steps = min(config.epochs * self.epoch_steps, config.max_steps or 2**62)
        self.saved_at = -math.inf
        if resuming and optimizer.scheduler is not None:
            self._replay_scheduler()

    def run(
        self, validation: Batches | None, quality: Quality, callbacks: Sequence[Callback]
    ) -> State:
        state, patience = self.state, self.config.patience or math.inf
        with progress(description="Training", total=self.all_steps) as self.bar:
            self.bar.update(self._steps_taken())
            while state.step or (  # a resumed epoch may lack only its validation
                self._steps_taken() < self.all_steps
                and not state.stopped
                and len(state.history) - state.improved_epoch < patience
            ):
                self.model.train()
                started = time.perf_counter()
                row = {"epoch": len(state.history) + 1, "loss": self._train_epoch()}
                if not self._is_finite(row["loss"]):
                    self._report_divergence()
                    break
                row["seconds"] = time.perf_counter() - started
                self._finish_epoch(row, validation, quality)
                if self.optimizer.scheduler is not None and not self.optimizer.steps_each_batch:
                    self._step_scheduler(-1)
                self._call_back(callbacks, row)
                if state.stopped or time.monotonic() - self.saved_at >= CHECKPOINT_SECONDS:
                    self._save()
                if self.path and any(ranks.gather(self.interrupted.is_set())):
                    self._stop()
        return state

    def _steps_taken(self) -> int:
        return len(self.state.history) * self.epoch_steps + self.state.step

    def _train_epoch(self) -> float:
        """Take the epoch's remaining steps, and return its mean loss."""
        state, step, seed = self.state, self.step, self.config.seed
        epoch, rank = len(state.history), ranks.rank()
        step.total_loss.fill_(state.total_loss)
        reseed(step.device, seed, epoch)  # every rank draws the same plan
        items = self.train.plan() if isinstance(self.train, Loader) else self.train
        for item in itertools.islice(items, state.step, self.all_steps - epoch * self.epoch_steps):
            reseed(step.device, seed, epoch, state.step, rank)
            self.optimizer.set_progress((self._steps_taken() + 0.5) / self.all_steps)
            stopping = step(item, self.interrupted.is_set())
            state.step += 1
            self.bar.update()
            if (stopping or state.step % STEPS_PER_LOSS_CHECK == 0) and step.total_loss.isnan():
                break
            if stopping:
                state.total_loss = step.total_loss.item()
                self._stop()
        return step.total_loss.item() / state.step

    def _is_finite(self, loss: float) -> bool:
        self.optimizer.flush()
        # The last step may have spoilt the weights after the last loss was computed.
        totals = torch.stack([parameter.detach().sum() for parameter in self.model.parameters()])
        return math.isfinite(loss + totals.sum().item())

    def _report_divergence(self) -> None:
        state = self.state
        advice = (
            f"The loss became NaN or infinite in epoch {len(state.history) + 1}. "
            f"Lower lr (now {self.config.lr}), and look for extreme feature values."
        )
        if not state.history:
            raise InputError(advice)
        log.warning("%s The weights of epoch %d are kept.", advice, state.best_epoch)

    def _finish_epoch(
        self, row: dict[str, float], validation: Batches | None, judge: Quality
    ) -> None:
        state, quality = self.state, math.nan
        if validation is not None:
            ranks.copy_from_first(self.model)  # buffers such as batch statistics drift apart
            metrics = evaluate(self.model, validation, self.objective)
            row |= {f"validation_{name}": value for name, value in metrics.items()}
            quality = judge(metrics)
        state.history.append(row)
        state.qualities.append(quality)
        state.step, state.total_loss = 0, 0.0
        nothing_to_go_by = state.best_quality == -math.inf
        if quality > state.best_quality or nothing_to_go_by:
            state.improved_epoch = len(state.history)
        if quality > state.best_quality - self.config.tolerance or nothing_to_go_by:
            state.best_epoch = len(state.history)
            state.best_quality = max(state.best_quality, quality)  # passes over a NaN
            state.best_weights = {k: v.clone() for k, v in self.model.state_dict().items()}
        shown = itertools.islice(((k, v) for k, v in row.items() if k != "seconds"), 3)
        self.bar.set_postfix_str(", ".join(f"{k} {v:.4g}" for k, v in shown), refresh=False)

    def _call_back(self, callbacks: Sequence[Callback], row: dict[str, float]) -> None:
        """The first rank calls them, and decides for all. A logger's own result stops nothing."""
        if callbacks:
            answers = [callback(dict(row)) for callback in callbacks if ranks.rank() == 0]
            self.state.stopped = ranks.gather(any(a is True or a is np.True_ for a in answers))[0]

    def _step_scheduler(self, epoch: int) -> None:
        """It may watch that epoch's validation loss; without one, that of training."""
        row = self.state.history[epoch]
        loss = next(row[name] for name in _LOSSES if name in row)
        self.optimizer.step_scheduler(loss, self.state.qualities[epoch])

    def _replay_scheduler(self) -> None:
        """After a resume, take again the steps that it lacks. So no checkpoint holds its state."""
        scheduler, state = self.optimizer.scheduler, self.state
        taken = self._steps_taken() if self.optimizer.steps_each_batch else len(state.history)
        lacking = state.scheduler_steps - scheduler.last_epoch if state.scheduler_steps else taken
        with warnings.catch_warnings(action="ignore"):  # that the optimiser takes no step between
            for step in range(taken - lacking, taken):
                if self.optimizer.steps_each_batch:
                    scheduler.step()
                else:
                    self._step_scheduler(step)

    def _stop(self) -> None:
        self._save()
        raise KeyboardInterrupt

    def _save(self) -> None:
        if self.path is not None:
            self.state.scheduler_steps = getattr(self.optimizer.scheduler, "last_epoch", 0)
            checkpoints.save(self.path, self.state, self.model, self.optimizer)
            self.saved_at = time.monotonic()
