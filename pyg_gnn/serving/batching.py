"""Requests on their way to the model. Those that arrive together share a batch."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pyg_gnn.serving.endpoints import Answer, Endpoint, Request

MAX_BATCH, MAX_SLOW = 64, 16  # requests; the slow ones wait for one thread


class Busy(Exception):
    """The queue is full."""


class Batcher:
    """Nothing waits for a batch to fill: while one is scored, the next gathers in the sockets."""

    def __init__(self, on_batch: Callable[[int], None]) -> None:
        self._waiting: list[tuple[Endpoint, Request, asyncio.Future[Answer]]] = []
        self._thread, self._slow, self._on_batch = ThreadPoolExecutor(1), 0, on_batch

    async def answer(self, endpoint: Endpoint, request: Request) -> Answer:
        loop = asyncio.get_running_loop()
        if endpoint.is_quick(request):
            if not self._waiting:
                loop.call_soon(self._flush)
            self._waiting.append((endpoint, request, future := loop.create_future()))
            return await future
        if self._slow >= MAX_SLOW:
            raise Busy
        self._slow += 1
        try:
            return await loop.run_in_executor(self._thread, endpoint.answer, request)
        finally:
            self._slow -= 1

    def _flush(self) -> None:
        batch, self._waiting = self._waiting[:MAX_BATCH], self._waiting[MAX_BATCH:]
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._flush)
        endpoint, answers = batch[-1][0], {}  # After a reload, the newer model answers all.
        if len(batch) > 1:
            with suppress(Exception):  # Alone, the request that is at fault raises it again.
                answers = endpoint.answer_together([request for _, request, _ in batch])
        self._on_batch(max(len(answers), 1))
        for place, (_, request, future) in enumerate(batch):
            if not future.cancelled():
                try:
                    future.set_result(answers.get(place) or endpoint.answer(request))
                except Exception as error:
                    future.set_exception(error)
