"""The routes of the service, and its limits."""

import asyncio
import hmac
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, HTTPException, Request, Response
from prometheus_client.multiprocess import MultiProcessCollector
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from pyg_gnn.errors import InputError
from pyg_gnn.serving.batching import Batcher, Busy
from pyg_gnn.serving.reloading import WatchedRun

MAX_BODY_BYTES = 16 << 20
MAX_REQUESTS, MAX_HELD_BYTES = 1024, 128 << 20  # that a worker has begun and not yet answered
BODY_SECONDS = 30
_ERRORS = {
    401: "The token is wrong",
    413: "The body is too large",
    422: "The rows are refused",
    503: "The queue is full",
}


class Service:
    def __init__(self, run: WatchedRun, token: str | None) -> None:
        self.run, self.token, self.requests, self.held_bytes = run, token, 0, 0
        self.registry = registry = prometheus.CollectorRegistry()
        options: dict[str, Any] = {"namespace": "pyg_gnn", "registry": registry}
        self.answered = prometheus.Counter("requests", "Calls of /predict", ["status"], **options)
        self.reloads = prometheus.Counter("reloads", "Changes of the run", ["outcome"], **options)
        buckets = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1, 10]
        self.seconds = prometheus.Histogram(
            "request_seconds", "Of /predict", buckets=buckets, **options
        )
        sizes = prometheus.Histogram(
            "batch_requests", "Of a batch", buckets=[1, 2, 4, 8, 16, 32, 64], **options
        )
        self.batcher = Batcher(sizes.observe)

    async def health(self) -> dict[str, Any]:
        """It answers only once the model is warm. `version` counts the models that it has had."""
        return {"status": "ok", "task": self.run.task, "version": self.run.version}

    async def metrics(self, request: Request) -> Response:
        """For Prometheus, over all workers."""
        self._authorise(request)
        registry = self.registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry := prometheus.CollectorRegistry())
        return Response(
            prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST
        )

    async def predict(self, request: Request) -> Response:
        """The rows are as in a file, and the answers are those of the command `predict`."""
        started, status = time.perf_counter(), 500
        try:
            self._authorise(request)
            answer, status = await self._answer(request), 200
            return Response(to_json(answer, inf_nan_mode="null"), media_type="application/json")
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            self.answered.labels(status).inc()
            self.seconds.observe(time.perf_counter() - started)

    def _authorise(self, request: Request) -> None:
        if self.token is not None:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.encode("latin-1"), self.token.encode()
            ):
                raise HTTPException(
                    401,
                    "Send the header 'Authorization: Bearer TOKEN'.",
                    {"WWW-Authenticate": "Bearer"},
                )

    async def _answer(self, request: Request) -> Any:
        body = bytearray()
        self.requests += 1
        try:
            await self._read(request, body)
            asked = self.run.endpoint.request.model_validate_json(body)
            asked.check_sizes()
            return await self.batcher.answer(self.run.endpoint, asked)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            place = ".".join(str(part)[:40] for part in first["loc"]) or "The body"
            raise HTTPException(422, f"{place}: {first['msg']}.") from None
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        except Busy:
            raise HTTPException(
                503, "Too many requests are waiting.", {"Retry-After": "1"}
            ) from None
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, f"The body did not come within {BODY_SECONDS} s.") from None
        finally:
            self.requests, self.held_bytes = self.requests - 1, self.held_bytes - len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        def check(size: int) -> None:
            if size > MAX_BODY_BYTES:
                raise HTTPException(
                    413, f"The body is over {MAX_BODY_BYTES >> 20} MB. Send it in parts."
                )
            if self.requests > MAX_REQUESTS or self.held_bytes > MAX_HELD_BYTES:
                raise Busy

        check(int(request.headers.get("content-length", 0)))
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                self.held_bytes += len(chunk)
                check(len(body))


def create_app(run: WatchedRun, token: str | None = None) -> FastAPI:
    service = Service(run, token)

    @asynccontextmanager
    async def watching(_: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(
            run.watch(lambda outcome: service.reloads.labels(outcome).inc())
        )
        yield
        watcher.cancel()

    app = FastAPI(title="pyg-gnn", version=version("pyg-gnn"), lifespan=watching, redoc_url=None)
    # The route reads its own body, so as to stop at the limit.
    content = {"application/json": {"schema": run.endpoint.request.model_json_schema()}}
    app.post(
        "/predict",
        responses={status: {"description": text} for status, text in _ERRORS.items()},
        openapi_extra={"requestBody": {"required": True, "content": content}},
    )(service.predict)
    app.get("/health")(service.health)
    app.get("/metrics")(service.metrics)
    return app
