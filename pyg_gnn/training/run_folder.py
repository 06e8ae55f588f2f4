"""The one run format: what `train` writes, and `load` and `--resume` read."""

import json
import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
import yaml
from filelock import FileLock, Timeout

from pyg_gnn.errors import InputError
from pyg_gnn.io.atomic import atomic_write, refuse_existing
from pyg_gnn.io.tensors import Meta, Tensors, load_tensors, save_tensors
from pyg_gnn.training import ranks
from pyg_gnn.training.settings import Settings, read_settings

FORMAT_VERSION = 1
MANIFEST = "run.json"  # written first; it says "finished" only once everything else is in place
CONFIG, METRICS, REPORT = "config.yaml", "metrics.json", "report.html"
MODEL, VOCABULARIES = "model.safetensors", "vocabularies.safetensors"
# Where the data lies and what it runs on may change between a run's parts; the data may not.
MOVABLE = ("data", "clicks", "buys", "nodes", "edges", "device")

Network = TypeVar("Network", bound=torch.nn.Module)


@dataclass(frozen=True, kw_only=True)
class Saved:
    """A finished run."""

    path: Path
    settings: Settings
    weights: Tensors
    vocabularies: Tensors
    meta: Meta  # whatever else the task needs to rebuild its model
    metrics: dict[str, Any]

    def restore(self, build: Callable[[], Network], device: str) -> Network:
        """The network that `build` makes, with the run's weights, ready to predict."""
        with torch.random.fork_rng(devices=[]):
            network = build()
        try:
            network.load_state_dict(self.weights)
        except RuntimeError as error:
            raise InputError(f"The files in {self.path} are not all of one run.") from error
        return network.to(ranks.pick_device(device)).eval()


@dataclass(frozen=True)
class RunFolder:
    """The folder of a run in training. With no `path`, nothing is written."""

    path: Path | None
    task: str
    resume: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        """Refuse at once what would be refused after the data is read."""
        if self.resume and (self.path is None or self.overwrite):
            raise InputError("--resume needs --out with the run's folder, and no --overwrite.")
        if self.path is None or ranks.rank() > 0:
            return
        if self.path.is_file():
            raise InputError(f"{self.path} is a file, expected a folder for the run.")
        # Hidden files alone are the lock or a partial file of a run that was killed as it began.
        if not self._resuming() and any(self.path.glob("[!.]*")):
            refuse_existing(self.path, overwrite=self.overwrite)

    def settings(self, config: str | Path | None) -> Settings:
        """Those of a preset or file; without one, those of the run that is being resumed."""
        if config is None and self.path and self._resuming():
            return _read_manifest(self.path, self.task)["settings"]
        return read_settings(self.task, config)

    def checkpoint(self, name: str = "model") -> Path | None:
        return self.path and self.path / f"checkpoint-{name}.safetensors"

    @contextmanager
    def writing(self, settings: Settings, data: Mapping[str, str]) -> Iterator[bool]:
        """Hold the folder while training on `data` (fingerprints by name).

        Yields whether there is work to do: a resumed run may have finished already.
        """
        manifest = {"format": FORMAT_VERSION, "task": self.task, "finished": False}
        manifest |= {"data": dict(data), "settings": settings}
        resuming = self._resuming()
        ranks.gather(None)  # every rank has looked before the first one writes
        if self.path and resuming:
            earlier = _read_manifest(self.path, self.task)
            _refuse_changes(self.path, earlier, manifest)
            if earlier["finished"]:
                _tell(f"{self.path} has finished already.")
                yield False
                return
        elif self.resume:
            _tell(f"There is no run in {self.path} to resume, so a new one starts.")
        if self.path is None or ranks.rank() > 0:
            ranks.gather(None)
            yield True
            return
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another process is training in {self.path}.") from None
        with lock:
            self.__post_init__()  # another run may have come while the data was read
            if not resuming:
                self._remove("checkpoint-*.safetensors")
                write_json(self.path / MANIFEST, manifest)
                self._remove(MODEL, VOCABULARIES, METRICS, REPORT)
            with atomic_write(self.path / CONFIG) as partial:
                partial.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
            ranks.gather(None)  # old checkpoints are gone before any rank looks for one
            yield True
            write_json(self.path / MANIFEST, manifest | {"finished": True})
            self._remove("checkpoint-*.safetensors")
            if resuming:  # what our writer, or that of safetensors, left when it was killed
                self._remove(".*.partial-*", ".tmp" + "[0-9A-Za-z]" * 6)

    def save(
        self, weights: Tensors, vocabularies: Tensors, meta: Meta, metrics: dict[str, Any]
    ) -> Path | None:
        """Write the trained model. Returns the report's path on the one rank that writes."""
        if self.path is None or ranks.rank() > 0:
            return None
        save_tensors(self.path / VOCABULARIES, vocabularies, {})
        save_tensors(self.path / MODEL, weights, meta)
        write_json(self.path / METRICS, metrics)
        return self.path / REPORT

    def _resuming(self) -> bool:
        return self.resume and self.path is not None and (self.path / MANIFEST).exists()

    def _remove(self, *patterns: str) -> None:
        for pattern in patterns:
            for file in self.path.glob(pattern) if self.path else ():
                if file.is_file():
                    file.unlink()


def load_run(path: str | Path, task: str) -> Saved:
    """Open a finished run. Nothing in it is unpickled."""
    path = Path(path)
    manifest = _read_manifest(path, task)
    if not manifest["finished"]:
        raise InputError(f"{path} is unfinished. Run: pyg-gnn {task} train --resume --out {path}")
    weights, meta = load_tensors(path / MODEL)
    return Saved(
        path=path,
        settings=manifest["settings"],
        weights=weights,
        vocabularies=load_tensors(path / VOCABULARIES)[0],
        meta=meta,
        metrics=_read_json(path / METRICS),
    )


def _tell(message: str) -> None:
    if ranks.rank() == 0:
        logging.getLogger(__name__).warning(message)


def _read_manifest(path: Path, task: str) -> dict[str, Any]:
    if not (path / MANIFEST).is_file():
        raise InputError(f"{path} is no run folder: it has no {MANIFEST}. Name the --out of train.")
    manifest = _read_json(path / MANIFEST)
    if manifest.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {manifest['format']}, expected {FORMAT_VERSION}. Upgrade pyg-gnn."
        )
    if missing := {"format", "task", "finished", "data", "settings"} - manifest.keys():
        raise InputError(f"{path / MANIFEST} is damaged: it lacks {', '.join(sorted(missing))}.")
    if manifest["task"] != task:
        raise InputError(f"{path} is a run of {manifest['task']}. Use pyg-gnn {manifest['task']}.")
    return manifest


def _refuse_changes(path: Path, earlier: dict[str, Any], now: dict[str, Any]) -> None:
    before, after = (
        {k: v for k, v in settings.items() if k != "read"}
        | {f"read.{k}": v for k, v in settings["read"].items()}
        for settings in (earlier["settings"], now["settings"])
    )
    changes = [
        f"the {name} data has changed"
        for name in now["data"]
        if now["data"][name] != earlier["data"].get(name)
    ] + [
        f"{key} was {before[key]} and is now {value}"
        for key, value in after.items()
        if key not in MOVABLE and value != before.get(key, value)  # a newer release has more keys
    ]
    if changes:
        raise InputError(
            f"Cannot resume {path}: {'; '.join(changes)}. Undo that, or start a new run."
        )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(_without_nan(value), indent=2) + "\n", encoding="utf-8")


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
