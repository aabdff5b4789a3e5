"""Calls a sentence detector's deployment, with a time limit and retries."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ray.exceptions import RayError, RayTaskError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from groundwire.detectors.sentence.interface import Origin, Query, Reply

_CALLS = 16
_RETRY_SECONDS = 1.0
_COOL_OFF_SECONDS = 2.0


class DetectorDown(RuntimeError):
    pass


class RayDispatcher:
    """Once a detector is found down, calls fail at once for a moment, so that the queue behind empties."""

    def __init__(self, handle: DeploymentHandle[Any], seconds: float, attempts: int) -> None:
        self._handle, self._seconds, self._attempts = handle, seconds, attempts
        self._threads = ThreadPoolExecutor(_CALLS, f"groundwire-{handle.deployment_name}")
        self._down_until = 0.0
        self.batch_size = 1  # until a replica has told its own

    def submit(self, queries: Sequence[Query], origins: Sequence[Origin]) -> Future[list[Reply]]:
        return self._threads.submit(self._call, list(queries), [origin.traceparent for origin in origins])

    def wait_for_cool_off(self) -> None:
        time.sleep(max(0.0, self._down_until - time.monotonic()))

    def _call(self, queries: list[Query], traceparents: list[str]) -> list[Reply]:
        if time.monotonic() < self._down_until:
            raise DetectorDown
        for attempt in range(self._attempts):
            time.sleep(attempt * _RETRY_SECONDS)
            try:
                return self._attempt(queries, traceparents)
            except (TimeoutError, RayError, RayServeException) as error:
                answered = isinstance(error, RayTaskError)
        if not answered:  # one that raises on these sentences may be well for others
            self._down_until = time.monotonic() + _COOL_OFF_SECONDS
        raise DetectorDown

    def _attempt(self, queries: list[Query], traceparents: list[str]) -> list[Reply]:
        response = self._handle.score.remote(queries, traceparents)
        try:
            replies, self.batch_size = response.result(timeout_s=self._seconds)
        except TimeoutError:
            response.cancel()  # type: ignore[no-untyped-call]
            raise
        # Ray's arrays are read-only views that pin its object store.
        return [{name: array.copy() for name, array in reply.items()} for reply in replies]
