"""The deployment of one sentence detector: Entailment, Aligner or Observer."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.sentence.interface import Query, Reply, Role
from groundwire.detectors.sentence.pooling import CallPool
from groundwire.services.cluster.patience import patiently
from groundwire.services.cluster.replica import WARM_UP, check_device, start_torch
from groundwire.services.cluster.telemetry import ObservedReplica
from groundwire.services.settings import load_settings
from groundwire.services.telemetry.calls import scoring_batch
from groundwire.streaming.faults import log_fault


class DetectorReplica(ObservedReplica):
    def __init__(self, overrides: Mapping[str, Any], role: Role) -> None:
        settings = load_settings(overrides)
        self._start_telemetry(settings)
        processor = start_torch(settings)
        from groundwire.detectors.sentence.loading import load_sentence_detector

        self._detector = patiently(
            lambda: load_sentence_detector(Bundle.open(settings.bundle), role, processor)
        )
        self._role = role
        self._hung_seconds = settings.detector_seconds * settings.detector_attempts
        self._busy_since: float | None = None
        # Calls wait here, where the autoscaler counts them.
        self._pool = CallPool(self._score, self._detector.batch_size)
        self._pool.submit([Query(WARM_UP.answer, WARM_UP.answer, ((0, 3),))], []).result()

    async def score(self, queries: list[Query], traceparents: list[str]) -> tuple[list[Reply], int]:
        """Also tells the caller how large a batch suits this replica's processor."""
        return await asyncio.wrap_future(self._pool.submit(queries, traceparents)), self._detector.batch_size

    def check_health(self) -> None:
        since = self._busy_since
        if since is not None and time.monotonic() - since > self._hung_seconds:
            raise RuntimeError("a batch has hung")
        check_device()

    async def __del__(self) -> None:
        await self._flush_telemetry()

    def _score(self, queries: list[Query], traceparents: list[str]) -> list[Reply]:
        self._busy_since = time.monotonic()
        try:
            with scoring_batch(self._role, traceparents):
                return self._detector.score(queries)
        except Exception as error:
            log_fault(error)
            fault = type(error).__name__
        finally:
            self._busy_since = None
        raise RuntimeError(fault)  # Serve logs it, so it must not carry the first one's message
