"""The processes of `pyg-gnn serve`."""

import gc
import json
import logging
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import uvicorn

from pyg_gnn import any_run, data_check
from pyg_gnn.serving.reloading import WatchedRun

_ARGUMENTS = "PYG_GNN_SERVE"  # A worker is a new process, and finds them in its environment.


def serve(
    run: Path, host: str, port: int, workers: int, token: str | None, settings: dict[str, Any]
) -> None:
    """Until SIGTERM or Ctrl-C, after which the requests that have begun are answered."""
    os.environ[_ARGUMENTS] = json.dumps([str(run.absolute()), token, settings])
    # uvicorn raises the signal again once it has drained.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory() as folder:
        if workers > 1:
            any_run.load(run, **settings)  # A worker would fail again and again.
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        uvicorn.run(
            f"{__name__}:worker_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            access_log=False,
            timeout_graceful_shutdown=30,
            timeout_worker_healthcheck=10,
        )


def worker_app() -> Any:
    from pyg_gnn.serving.app import create_app  # Prometheus reads the environment at its import.

    path, token, settings = json.loads(os.environ[_ARGUMENTS])
    torch.set_num_threads(1)  # A request is too small to share, and spinning threads take a core.
    data_check.log.setLevel(logging.ERROR)  # Each answer carries its own.
    gc.freeze()
    return create_app(WatchedRun(Path(path), settings), token)
