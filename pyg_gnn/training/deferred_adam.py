"""Dense Adam for an embedding table, at the cost of the rows that a batch touches."""

import math
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.nn import Embedding
from pyg_gnn.ops.memory import zeros


class DeferredAdam:
    """Gives the weights that `torch.optim.Adam` would, which is its reference.

    Dense Adam moves every row at every step, by its momentum, and on a CPU that is bound by
    memory. Here a row's steps without a gradient are replayed, in cache, when it is next read.
    """

    def __init__(self, table: Embedding, kernel: ModuleType) -> None:
        self.table, self.kernel, self.steps = table, kernel, 0
        weight = table.weight
        self.mean, self.root = (zeros(weight.device, *weight.shape) for _ in range(2))
        self.clock = torch.zeros(len(weight), 2, dtype=torch.int64)
        self._first = torch.zeros(len(weight), dtype=torch.int64)
        self._schedule = np.zeros((1024, 2), np.float32)
        self._hook = table.register_forward_pre_hook(lambda _, args: self._before_lookup(args[0]))
        self._was_sparse, table.sparse = table.sparse, True

    def step(self, lr: float) -> None:
        grad, self.table.weight.grad = self.table.weight.grad, None
        if grad is None:
            return
        if not grad.is_sparse:  # The model read the whole weight too, so every row takes the step.
            self.flush()
            rows, values = torch.arange(len(grad)), grad
        else:
            rows, values = grad._indices()[0].contiguous(), grad._values()
        self.steps += 1
        if self.steps == len(self._schedule):
            self._schedule = np.concatenate([self._schedule, self._schedule])
        self._schedule[self.steps] = (
            lr / (1 - self.kernel.BETA1**self.steps),
            1 / math.sqrt(1 - self.kernel.BETA2**self.steps),
        )
        self.kernel.update(rows, values.contiguous(), self._first, *self._state())

    def flush(self) -> None:
        """Bring every row up to date. When this is called changes no later result."""
        self._catch_up(torch.arange(len(self.clock)))

    def close(self) -> None:
        self.flush()
        self._hook.remove()
        self.table.sparse = self._was_sparse

    def state_dict(self) -> dict[str, Tensor]:
        self.flush()
        steps = torch.tensor(self.steps)
        return {"mean": self.mean, "square": self.root**2, "clock": self.clock, "steps": steps}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.mean.copy_(state["mean"])
        self.clock.copy_(state["clock"])
        np.sqrt(state["square"].numpy(), out=self.root.numpy())  # This gives the same bits back.
        self.steps = int(state["steps"])
        self._schedule = np.zeros((self.steps + 1024, 2), np.float32)  # no past step is needed

    def _before_lookup(self, index: Tensor) -> None:
        low, high = index.aminmax() if index.numel() else (0, 0)
        if low < 0 or high >= len(self.clock):
            raise IndexError(f"rows {low} to {high} are looked up in a table of {len(self.clock)}")
        self._catch_up(index.long().flatten().contiguous())

    def _catch_up(self, rows: Tensor) -> None:
        if not self.table.lazy:
            self.kernel.catch_up(rows, *self._state())

    def _state(self) -> tuple[object, ...]:
        return self.steps, self._schedule, self.clock, self.table.weight, self.mean, self.root
