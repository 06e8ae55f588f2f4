"""Where training stands, on disk, and the signals that ask for it to be saved."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor
from torch.nn import Module

from pyg_gnn.errors import InputError
from pyg_gnn.storage.tensors import load_tensors, save_tensors
from pyg_gnn.training import ranks
from pyg_gnn.training.optimizer import Optimizer

History = list[dict[str, float]]


@dataclass(kw_only=True)
class State:
    history: History = field(default_factory=list)  # a row for each finished epoch
    qualities: list[float] = field(default_factory=list)  # of those epochs
    scheduler_steps: int = 0  # of the caller's scheduler, also in earlier calls of `fit`
    stopped: bool = False  # by a callback
    step: int = 0  # steps taken in the epoch under way
    total_loss: float = 0.0  # their summed loss
    best_epoch: int = 0  # whose weights are kept: within the tolerance, later is better
    improved_epoch: int = 0  # the last that raised `best_quality`, from which patience counts
    best_quality: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def save(path: Path, state: State, model: Module, optimizer: Optimizer) -> None:
    if ranks.rank() > 0:
        return
    meta = vars(state).copy()
    optimizer.flush()
    parts = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    parts["best"] = meta.pop("best_weights")
    tensors = {f"{part}/{name}": t for part, named in parts.items() for name, t in named.items()}
    save_tensors(path, tensors, {"state": meta, "tables": len(optimizer.tables)})


def restore(path: Path, model: Module, optimizer: Optimizer) -> State:
    tensors, meta = load_tensors(path, mapped=False)
    if meta["tables"] != len(optimizer.tables):
        raise InputError(
            f"{path} was written on another kind of device, or with another number of ranks. "
            "Resume as the run was started."
        )
    parts: dict[str, dict[str, Tensor]] = {"model": {}, "optimizer": {}, "best": {}}
    for key, tensor in tensors.items():
        part, name = key.split("/", 1)
        parts[part][name] = tensor
    model.load_state_dict(parts["model"])
    optimizer.load_state_dict(parts["optimizer"])
    state = {"improved_epoch": meta["state"]["best_epoch"]} | meta["state"]  # 0.1.0 did not save it
    return State(**state, best_weights=parts["best"])


@contextmanager
def deferred_signals(enabled: bool) -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag to read between steps. A second Ctrl-C acts at once."""
    asked = threading.Event()
    if not enabled or threading.current_thread() is not threading.main_thread():
        yield asked
        return

    def handle(number: int, _: object) -> None:
        # Under torchrun one Ctrl-C reaches a rank twice: from the terminal and from the launcher.
        if asked.is_set() and number == signal.SIGINT and ranks.world_size() == 1:
            raise KeyboardInterrupt
        asked.set()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
