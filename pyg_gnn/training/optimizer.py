"""The optimiser that a config describes or a caller brings, with its state as flat tensors."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim.lr_scheduler import CyclicLR, OneCycleLR, ReduceLROnPlateau

from pyg_gnn.errors import InputError
from pyg_gnn.nn import Embedding
from pyg_gnn.ops.backend import find_kernel
from pyg_gnn.training import ranks
from pyg_gnn.training.config import TrainConfig
from pyg_gnn.training.deferred_adam import DeferredAdam
from pyg_gnn.training.objective import uncompiled

WARM_UP = 0.05  # the share of a cosine schedule in which the rate rises
_KINDS: dict[str, Any] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sgd": torch.optim.SGD,
}


class Optimizer:
    """A model may define `parameter_groups()`, in `torch.optim`'s form, to vary the decay.

    Args:
        own: The caller's optimiser, or a function that makes one of the parameters.
        scheduler: The caller's scheduler, or a function that makes one of the optimiser.
    """

    def __init__(
        self,
        model: Module,
        config: TrainConfig,
        device: torch.device,
        own: Any = None,
        scheduler: Any = None,
    ) -> None:
        self.config, self.lr = config, float(config.lr)
        self.is_ours = own is None and scheduler is None  # Only then do we know every step's rate.
        grouped = getattr(model, "parameter_groups", None)
        self.tables = _deferred_tables(model, config) if self.is_ours and not grouped else []
        deferred = {table.table.weight for table in self.tables}
        self.parameters = [p for p in model.parameters() if p.requires_grad and p not in deferred]
        groups = grouped() if grouped else [{"params": self.parameters}]
        self._device_lr = None
        if self.is_ours and device.type == "cuda":  # a captured step reads the rate from the device
            self._device_lr = torch.tensor(self.lr, device=device)
        if own is None:
            lr = self.lr if self._device_lr is None else self._device_lr
            own = _KINDS[config.optimizer](groups, lr, weight_decay=config.weight_decay, fused=True)
        if isinstance(scheduler, str):
            raise InputError(
                "scheduler= takes a torch scheduler. For ours, pass schedule='cosine'."
            )
        self.dense = own if isinstance(own, torch.optim.Optimizer) else own(groups)
        if isinstance(self.dense, torch.optim.LBFGS):
            raise InputError("LBFGS takes several passes a step, which fit does not do.")
        theirs = [p for group in self.dense.param_groups for p in group["params"]]
        if set(theirs).isdisjoint(model.parameters()) and self.parameters:
            raise InputError("The optimiser holds none of the model's parameters.")
        self.parameters = list(dict.fromkeys([*self.parameters, *theirs]))  # A loss may have some.
        self.scheduler = scheduler(self.dense) if callable(scheduler) else scheduler
        if self.scheduler is not None and self.scheduler.optimizer is not self.dense:
            raise InputError("The scheduler is another optimiser's. Pass that one as optimizer=.")
        self.steps_each_batch = isinstance(self.scheduler, OneCycleLR | CyclicLR)

    def set_progress(self, done: float) -> None:
        """Follow the schedule; `done` is the share of training behind us, from 0 to 1."""
        if self.config.schedule == "constant":
            return
        self.lr = self.config.lr * min(1, done / WARM_UP) * (1 + math.cos(math.pi * done)) / 2
        if self._device_lr is not None:
            self._device_lr.fill_(self.lr)
            return
        for group in self.dense.param_groups:
            group["lr"] = self.lr

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def densify_gradients(self) -> None:
        """Fused optimisers and the ranks' exchange take no sparse gradient, as a table may give."""
        for parameter in self.parameters:
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = parameter.grad.to_dense()

    def step(self) -> None:
        if self.dense.defaults.get("fused"):
            self.densify_gradients()
        self.dense.step()
        if self.steps_each_batch:
            self.scheduler.step()
        for table in self.tables:
            table.step(self.lr)

    def step_scheduler(self, loss: float, quality: float) -> None:
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(loss if self.scheduler.mode == "min" else quality)
        else:
            self.scheduler.step()

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Fused Adam ignores this flag, but torch demands it here and warns of it elsewhere."""
        for group in self.dense.param_groups:
            group["capturable"] = True
        try:
            yield
        finally:
            for group in self.dense.param_groups:
                group["capturable"] = False

    def flush(self) -> None:
        """Make the model's weights current, for readers other than its `forward`."""
        for table in self.tables:
            table.flush()

    def close(self) -> None:
        self.zero_grad()
        for table in self.tables:
            table.close()

    def state_dict(self) -> dict[str, Tensor]:
        parts = {f"dense{i}": state for i, state in self.dense.state_dict()["state"].items()}
        parts |= {f"table{i}": table.state_dict() for i, table in enumerate(self.tables)}
        return {
            f"{part}.{name}": torch.as_tensor(value)
            for part, state in parts.items()
            for name, value in state.items()
            if value is not None
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            part, name = key.split(".")
            parts.setdefault(part, {})[name] = tensor.clone()
        for i, table in enumerate(self.tables):
            table.load_state_dict(parts.pop(f"table{i}"))
        state = {int(part.removeprefix("dense")): value for part, value in parts.items()}
        self.dense.load_state_dict({**self.dense.state_dict(), "state": state})
        if self._device_lr is not None:  # loading copied it
            for group in self.dense.param_groups:
                group["lr"] = self._device_lr


def _deferred_tables(model: Module, config: TrainConfig) -> list[DeferredAdam]:
    # Decay moves rows that have no momentum, and ranks exchange dense gradients.
    if config.optimizer == "sgd" or config.weight_decay or ranks.world_size() > 1:
        return []
    # A compiled model would not call the hook that brings rows up to date.
    if any(uncompiled(m) is not m or m._compiled_call_impl for m in model.modules()):
        return []
    owners = Counter(id(p) for module in model.modules() for p in module.parameters(recurse=False))
    return [
        DeferredAdam(table, kernel)
        for table in model.modules()
        if isinstance(table, Embedding)
        and table.weight.requires_grad
        and owners[id(table.weight)] == 1  # others read a tied weight, and must find it current
        and (kernel := find_kernel("deferred_adam", table.weight, among=("cpu",)))
    ]
