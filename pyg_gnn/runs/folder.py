"""The folder of a run while it trains. No failure and no kill costs the model that it held."""

import json
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash
import yaml
from filelock import FileLock, Timeout

from pyg_gnn.errors import InputError
from pyg_gnn.io.output import write_table
from pyg_gnn.runs.files import (
    CONFIG,
    FILES,
    MANIFEST,
    METRICS,
    MODEL,
    NEXT,
    NEXT_SEEDS,
    PREDICTIONS,
    REPORT,
    SUMMARY,
    VOCABULARIES,
    is_finished,
    is_run,
    read_manifest,
    seed_folder,
    summed_up_seeds,
    write_json,
)
from pyg_gnn.runs.model import TrainedModel
from pyg_gnn.runs.settings import FROM_DATA, Settings, as_asked, read_settings
from pyg_gnn.runs.task import Task
from pyg_gnn.storage.atomic import atomic_write, refuse_existing
from pyg_gnn.storage.tensors import checksum, save_tensors
from pyg_gnn.training import ranks

_CHECKPOINTS, _LOCK = "checkpoint-*.safetensors", ".lock"
_FROM_DATA_NOTE = "# These follow the data, and are chosen anew unless you change them above."
_LEFTOVERS = (".*.partial-*", ".tmp" + "[0-9A-Za-z]" * 6)  # of our writer, and of safetensors'


@dataclass
class RunFolder:
    """With no `path`, nothing is written."""

    path: Path | None
    task: Task
    resume: bool = False
    overwrite: bool = False
    _work: Path | None = field(default=None, init=False)  # `path`, or `NEXT` in it
    _manifest: dict[str, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        """Refuse at once what would be refused after the data is read."""
        if self.resume and (self.path is None or self.overwrite):
            raise InputError("--resume needs --out with the run's folder, and no --overwrite.")
        if self.path is None or ranks.rank() > 0:
            return
        if self.path.is_file():
            raise InputError(f"{self.path} is a file, expected a folder for the run.")
        # Hidden files alone are the lock or a partial file of a run that was killed as it began.
        if not self._resumed() and any(self.path.glob("[!.]*")):
            refuse_existing(self.path, overwrite=self.overwrite)

    def settings(self, config: str | Path | None) -> Settings:
        """Those of a preset or file; without one, those of the run that is being resumed."""
        if config is None and (resumed := self._resumed()):
            return as_asked(self._read_manifest(resumed)["settings"])
        return read_settings(self.task.name, config)

    def checkpoint(self, name: str) -> Path | None:
        return self._work and self._work / f"checkpoint-{name}.safetensors"

    @contextmanager
    def writing(self, settings: Settings, data: Mapping[str, str]) -> Iterator[bool]:
        """Hold the folder while training on `data` (fingerprints by name).

        Yields whether there is work to do: a resumed run may have finished already.
        """
        self._manifest = {"format": self.task.format, "task": self.task.name, "finished": False}
        self._manifest |= {"data": dict(data), "settings": settings}
        earlier = self._read_manifest(resumed) if (resumed := self._resumed()) else None
        ranks.gather(None)  # every rank has looked before the first one writes
        if self.path and earlier:
            # The data may move between a run's parts, and so may the work.
            movable = [*self.task.inputs, "device", FROM_DATA]
            _refuse_changes(self.path, earlier, self._manifest, movable)
        if earlier and earlier["finished"] and resumed == self.path:
            _tell(f"{self.path} has finished already.")
            yield False
        elif self.path is None or ranks.rank() > 0:
            self._work, due = ranks.gather((None, True))[0]
            yield due
        else:
            with locked(self.path):
                yield from self._write(self.path, earlier)

    @property
    def is_written(self) -> bool:
        """Whether this is the one rank that writes, and has somewhere to."""
        return self._work is not None and ranks.rank() == 0

    def save(self, model: TrainedModel) -> Path | None:
        """Write the trained model, if anything `is_written`. Returns the report's path."""
        if self._work is None or not self.is_written:
            return None
        weights, (vocabularies, meta) = model.network.state_dict(), model.pack()
        vocabularies |= model.seen.pack() if model.seen else {}
        meta |= {"config": model.config.model_dump(mode="json"), "profile": model.profile}
        # The same in each file, so that files of two runs are never taken for one.
        content = json.dumps([self._manifest, checksum(weights), checksum(vocabularies)])
        stamp = {"run_id": xxhash.xxh3_128_hexdigest(content.encode())}
        self._manifest |= stamp
        save_tensors(self._work / VOCABULARIES, vocabularies, stamp)
        save_tensors(self._work / MODEL, weights, meta | stamp)
        write_json(self._work / METRICS, model.metrics)
        if model.held_out is not None:
            write_table(model.held_out, self._work / PREDICTIONS)
        return self._work / REPORT

    def _write(self, path: Path, earlier: dict[str, Any] | None) -> Iterator[bool]:
        """The part of `writing` that only the first rank does, under the lock."""
        self.__post_init__()  # another run may have come while the data was read
        if is_finished(path / NEXT):  # It was killed as its files moved up.
            _publish(path)
        if earlier and earlier["finished"]:
            ranks.gather((None, False))
            yield False
            return
        self._work = work = self._resumed() or (path / NEXT if (path / MODEL).exists() else path)
        if earlier is None and self.resume:
            _tell(f"There is no run in {path} to resume, so a new one starts.")
        elif earlier and earlier["format"] < self.task.format:
            _tell(f"An earlier release began {path} with another split, so it starts again.")
        if earlier is None or earlier["format"] < self.task.format:
            _remove(work, _CHECKPOINTS)
            write_json(work / MANIFEST, self._manifest)
            _remove(work, MODEL, VOCABULARIES, PREDICTIONS, METRICS, REPORT)
        with atomic_write(work / CONFIG) as partial:
            text = yaml.safe_dump(self._manifest["settings"], sort_keys=False)
            text = text.replace(f"\n{FROM_DATA}:", f"\n{_FROM_DATA_NOTE}\n{FROM_DATA}:")
            partial.write_text(text, encoding="utf-8")
        ranks.gather((work, True))  # old checkpoints are gone before any rank looks for one
        try:
            yield True
        except InputError:
            if work != path and not any(work.glob(_CHECKPOINTS)):  # It would only fail again.
                shutil.rmtree(work, ignore_errors=True)
            raise
        write_json(work / MANIFEST, self._manifest | {"finished": True})
        if work != path:
            _publish(path)
        _remove_seeds(path)  # Only now, so that no failure costs them.
        _remove(path, _CHECKPOINTS, *(_LEFTOVERS if earlier else ()))

    def _read_manifest(self, place: Path) -> dict[str, Any]:
        return read_manifest(place, self.task.name, self.task.format)

    def _resumed(self) -> Path | None:
        """Where the run is that `--resume` goes on with."""
        places = (self.path / NEXT, self.path) if self.resume and self.path else ()
        return next((place for place in places if (place / MANIFEST).exists()), None)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / _LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is training in {path}.") from None
    with lock:
        yield


def _publish(path: Path) -> None:
    """Move the finished run in `NEXT` up."""
    # The model moves first, so this is not repeated after a kill.
    if (path / NEXT / FILES[0]).exists():
        _remove(path, PREDICTIONS)  # The new run may have none to replace them.
    for name in FILES:
        if (path / NEXT / name).exists():
            (path / NEXT / name).replace(path / name)
    shutil.rmtree(path / NEXT, ignore_errors=True)


def publish_seeds(path: Path) -> None:
    """Move the runs in `NEXT_SEEDS` up, if all have finished. The caller holds the lock."""
    if not (seeds := summed_up_seeds(path / NEXT_SEEDS)):
        return
    for seed in seeds:
        new, place = seed_folder(path / NEXT_SEEDS, seed), seed_folder(path, seed)
        with locked(place):
            if new.exists():
                shutil.rmtree(place / NEXT, ignore_errors=True)
                shutil.move(new, place / NEXT)
            if is_finished(place / NEXT):
                _publish(place)
            _remove(place, _CHECKPOINTS)
    _remove_run(path)
    _remove_listed(path, summed_up_seeds(path), kept=seeds)
    (path / NEXT_SEEDS / SUMMARY).replace(path / SUMMARY)
    shutil.rmtree(path / NEXT_SEEDS, ignore_errors=True)


def _remove_seeds(path: Path) -> None:
    """The seeds' runs and their summary, as a single run has taken their place."""
    listed = summed_up_seeds(path)
    _remove_listed(path, listed + summed_up_seeds(path / NEXT_SEEDS), kept=[])
    if listed:
        _remove(path, SUMMARY)
    shutil.rmtree(path / NEXT_SEEDS, ignore_errors=True)


def _remove(folder: Path, *patterns: str) -> None:
    for pattern in patterns:
        for file in folder.glob(pattern):
            if file.is_file():
                file.unlink()


def _remove_listed(path: Path, listed: list[int], kept: list[int]) -> None:
    """Only runs that a summary has `listed`. Of any other seed's folder, the user is told."""
    places = set(path.glob("seed-*/")) - {seed_folder(path, seed) for seed in kept}
    for place in places & {seed_folder(path, seed) for seed in listed}:
        if not place.is_symlink() and (is_run(place) or is_run(place / NEXT)):
            with suppress(InputError, OSError):  # Another process trains in it, or it holds more.
                with locked(place):
                    _remove_run(place)
                _remove(place, _LOCK)
                place.rmdir()
    if left := sorted(place.name for place in places if place.exists()):
        logging.getLogger(__name__).warning(
            f"{path} also holds {', '.join(left)}, which this training did not write."
        )


def _remove_run(path: Path) -> None:
    if is_run(path):
        _remove(path, _CHECKPOINTS, *FILES)
    if is_run(path / NEXT):
        shutil.rmtree(path / NEXT, ignore_errors=True)


def _tell(message: str) -> None:
    if ranks.rank() == 0:
        logging.getLogger(__name__).warning(message)


def _refuse_changes(
    path: Path, earlier: dict[str, Any], now: dict[str, Any], movable: list[str]
) -> None:
    before, after = (
        {k: v for k, v in settings.items() if k != "read"}
        | {f"read.{k}": v for k, v in settings["read"].items()}
        for settings in (earlier["settings"], now["settings"])
    )
    changes = [  # Another format's reader may have made something else of the same files.
        f"the {name} data has changed"
        for name in now["data"]
        if now["data"][name] != earlier["data"].get(name) and now["format"] == earlier["format"]
    ] + [
        f"{key} was {before[key]} and is now {value}"
        for key, value in after.items()
        if key not in movable and value != before.get(key, value)  # a newer release has more keys
    ]
    if changes:
        raise InputError(
            f"Cannot resume {path}: {'; '.join(changes)}. Undo that, or start a new run."
        )
