"""The model in a run folder, replaced whenever a whole new one is there."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyg_gnn import any_run
from pyg_gnn.errors import InputError
from pyg_gnn.runs.files import MANIFEST, METRICS, MODEL, VOCABULARIES, task_of
from pyg_gnn.serving.endpoints import ENDPOINTS, Endpoint

log = logging.getLogger("uvicorn.error")  # the server's own log

LOOK_SECONDS = 1.0


class WatchedRun:
    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self.path, self.settings, self.task = path, settings, task_of(path)
        self._state = self._look()
        self.endpoint, self.version = self._open(), 1

    async def watch(self, on_reload: Callable[[str], None]) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            if (state := self._look()) == self._state:
                continue
            self._state = state
            try:
                self.endpoint = await asyncio.to_thread(self._open)
            except Exception as error:  # It is tried again when its files next change.
                log.warning("The earlier model stays: %s", error)
                on_reload("failed")
            else:
                self.version += 1
                log.info("Took up the new model in %s", self.path)
                on_reload("done")

    def _open(self) -> Endpoint:
        if (task := task_of(self.path)) != self.task:
            raise InputError(f"{self.path} now holds a run of {task}, not of {self.task}.")
        model = any_run.load(self.path, **self.settings)
        endpoint = ENDPOINTS[task](model)
        endpoint.warm_up()
        return endpoint

    def _look(self) -> list[tuple[int, int, int]]:
        found = []
        for name in (MANIFEST, MODEL, VOCABULARIES, METRICS):
            with suppress(OSError):
                status = (self.path / name).stat()
                found.append((status.st_ino, status.st_size, status.st_mtime_ns))
        return found
