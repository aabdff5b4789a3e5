"""The Analyzer deployment: one engine, fed by its own Kafka consumer."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from threading import Event, Thread
from typing import Any

from groundwire.services.cluster.patience import create_topics, patiently
from groundwire.services.cluster.replica import Handles, check_device, warm_engine
from groundwire.services.cluster.telemetry import ObservedReplica
from groundwire.services.settings import load_settings
from groundwire.services.telemetry.kafka import KafkaObserver
from groundwire.services.telemetry.metrics import observe_worker
from groundwire.services.telemetry.stream_trace import Traces
from groundwire.streaming.log.kafka import KafkaLog
from groundwire.streaming.log.worker import Worker

_DRAIN_SECONDS = 5
_HUNG_SECONDS = 120


class AnalyzerReplica(ObservedReplica):
    _thread: Thread | None = None  # Serve calls `__del__` after a failed start too

    def __init__(self, overrides: Mapping[str, Any], handles: Handles) -> None:
        settings = load_settings(overrides)
        assert settings.connection
        self._start_telemetry(settings)
        traces: Traces = {}
        self._partition_count = patiently(lambda: create_topics(settings))
        # Before joining the group, so that no partition waits for a model to load.
        engine = warm_engine(settings, handles, traces)
        self._log = patiently(
            partial(KafkaLog, settings.connection, settings.group, settings.session_seconds)
        )
        observer = KafkaObserver(traces, settings.connection, settings.group)
        self._worker = Worker(engine, self._log, settings.session_seconds, observer)
        observe_worker(self._worker)
        self._stopping = Event()
        self._turned_at = time.monotonic()
        self._thread = Thread(target=self._run, name="groundwire-analyzer", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with closing(self._log):  # leaving the group hands the partitions over at once
            while not self._stopping.is_set():
                self._worker.turn()
                self._turned_at = time.monotonic()
            self._worker.drain(_DRAIN_SECONDS)

    async def ready(self) -> bool:
        return bool(self._thread and self._thread.is_alive() and self._worker.available)

    async def record_autoscaling_stats(self) -> dict[str, float]:
        return {**self._worker.load._asdict(), "partition_count": self._partition_count}

    def check_health(self) -> None:
        """A broker that is down is not this replica's fault, and a new one would fare no better."""
        if not (self._thread and self._thread.is_alive()):
            raise RuntimeError("the Kafka loop has stopped")
        if time.monotonic() - self._turned_at > _HUNG_SECONDS:
            raise RuntimeError("the Kafka loop has hung")
        check_device()

    async def __del__(self) -> None:
        if self._thread:
            self._stopping.set()
            await asyncio.to_thread(self._thread.join)
        await self._flush_telemetry()
