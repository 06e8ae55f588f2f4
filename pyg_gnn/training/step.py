"""One step of training: eager, shared among ranks, or replayed from a CUDA graph."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from pyg_gnn.loaders.base import PADDING, Loader
from pyg_gnn.training import ranks
from pyg_gnn.training.batches import Batches
from pyg_gnn.training.objective import Objective
from pyg_gnn.training.optimizer import Optimizer

log = logging.getLogger(__name__)


class Step:
    """Called with an entry of a loader's plan, or with a batch from any other iterable."""

    def __init__(
        self, model: Module, objective: Objective, optimizer: Optimizer, batches: Batches
    ) -> None:
        self.model, self.objective, self.optimizer = model, objective, optimizer
        self.loader = batches if isinstance(batches, Loader) else None
        self.device = next(model.parameters()).device
        self.total_loss = torch.zeros((), device=self.device)  # read rarely: reading is a sync

    def __call__(self, item: Any, stopping: bool) -> bool:
        """Take the step. Returns whether any rank is `stopping`."""
        self.learn(self.loader.collate(item) if self.loader else item)
        return stopping

    def learn(self, batch: Any) -> None:
        self.optimizer.zero_grad()
        loss = self.objective.loss(self.model, batch)
        loss.backward()
        self.optimizer.step()
        self.total_loss += loss.detach()


class SharedStep(Step):
    """Each rank takes a disjoint share of the batch; together they take one process's step."""

    def __call__(self, item: Any, stopping: bool) -> bool:
        if self.loader is None:  # the caller's sampler has shared the data already
            batch, weight = item, 1 / ranks.world_size()
        else:
            share = item[ranks.rank() :: ranks.world_size()]
            batch, weight = (
                self.loader.collate(share) if len(share) else None,
                len(share) / len(item),
            )
        self.optimizer.zero_grad()
        status = torch.tensor([0.0, stopping], device=self.device)
        if batch is not None:
            loss = self.objective.loss(self.model, batch) * weight
            loss.backward()
            status[0] = loss.detach()
        self.optimizer.densify_gradients()
        grads = []
        for parameter in self.optimizer.parameters:
            parameter.grad = (
                torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            )
            grads.append(parameter.grad)
        ranks.sum_in_place([*grads, status])
        self.optimizer.step()
        self.total_loss += status[0]
        return bool(status[1])


class CapturedStep(Step):
    """Batching, forward, backward and optimiser as one CUDA graph: one launch, no sync.

    A batch too large for the loader's fixed shape runs eagerly, whole. If the capture fails, every
    step does.
    """

    WARM_UP_STEPS = 3  # real steps, in which kernels compile and the optimiser makes its state

    def __init__(
        self, model: Module, objective: Objective, optimizer: Optimizer, batches: Loader
    ) -> None:
        super().__init__(model, objective, optimizer, batches)
        self.source = batches
        self.index = torch.full((batches.batch_size,), PADDING, device=self.device)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.stream, self.warmed = torch.cuda.Stream(self.device), 0
        self.failed = False

    def __call__(self, item: Tensor, stopping: bool) -> bool:
        if self.failed or not self.source.fits_fixed_shape(item):
            return super().__call__(item, stopping)
        self.index[: len(item)].copy_(item, non_blocking=True)
        if len(item) < len(self.index):
            self.index[len(item) :] = PADDING
        with torch.cuda.device(self.device):
            if self.warmed < self.WARM_UP_STEPS:
                self._warm_up()
                return stopping
            self.graph = self.graph or self._capture()
            if self.graph is None:  # A capture only records, so this step is still to be taken.
                return super().__call__(item, stopping)
            self.graph.replay()
        return stopping

    def _warm_up(self) -> None:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.learn(self.source.collate_fixed(self.index))
        torch.cuda.current_stream().wait_stream(self.stream)
        self.warmed += 1

    def _capture(self) -> torch.cuda.CUDAGraph | None:
        self.optimizer.zero_grad()
        try:
            with self.optimizer.capturing():
                return self._record(lambda: self.learn(self.source.collate_fixed(self.index)))
        except Exception as error:  # If the model is at fault, the eager step raises it again.
            cause = str(error.__context__ or error).strip().partition("\n")[0]
            log.warning("The step could not be captured (%s), so it runs eagerly.", cause)
            self.failed = True
        # torch may leave its random generator in capture mode, which a capture that ends resets.
        with suppress(RuntimeError):
            self._record(lambda: self.index.add_(0))
        return None

    def _record(self, work: Callable[[], object]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # The outer block restores the caller's stream, which `graph` fails to do after an error.
        with torch.cuda.stream(self.stream), torch.cuda.graph(graph, stream=self.stream):
            work()
        return graph


def make_step(model: Module, objective: Objective, optimizer: Optimizer, batches: Batches) -> Step:
    """Capture needs a model that declares `capturable`: no syncs, and unaffected by padding."""
    if ranks.world_size() > 1:
        return SharedStep(model, objective, optimizer, batches)
    if (
        isinstance(batches, Loader)
        and batches.device.type == "cuda"
        and getattr(model, "capturable", False)
        and objective.capturable
        and optimizer.is_ours
        and not torch.are_deterministic_algorithms_enabled()  # those kernels may sync
    ):
        return CapturedStep(model, objective, optimizer, batches)
    return Step(model, objective, optimizer, batches)
