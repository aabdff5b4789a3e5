"""The HTTP deployment: over Kafka where there is one, else over an engine of its own."""

import asyncio
from collections.abc import Mapping
from typing import Any

from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle
from starlette.types import ASGIApp

from groundwire.services.cluster.replica import Detectors, check_device, warm_engine
from groundwire.services.cluster.telemetry import ClusterMetrics, ObservedReplica
from groundwire.services.http.app import create_app
from groundwire.services.settings import load_settings
from groundwire.services.telemetry.embedded import ObservedTransport
from groundwire.services.telemetry.stream_trace import Traces
from groundwire.streaming.client.kafka import KafkaTransport
from groundwire.streaming.log.topics import create_topics

_READY_SECONDS = 2


class IngressReplica(ObservedReplica):
    _transport: KafkaTransport | ObservedTransport | None = None

    def __init__(
        self, overrides: Mapping[str, Any], detectors: Detectors, analyzer: DeploymentHandle[Any] | None
    ) -> None:
        settings = load_settings(overrides)
        self._start_telemetry(settings)
        self._analyzer = analyzer
        if settings.connection:
            create_topics(settings.connection, settings.partitions)
            self._transport = KafkaTransport(settings.connection)
        else:
            traces: Traces = {}
            self._transport = ObservedTransport(warm_engine(settings, detectors, traces), traces)
        self._app = create_app(self._transport, settings, self._ready)
        self._app.add_api_route("/metrics", ClusterMetrics(analyzer).page)

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._app

    async def _ready(self) -> bool:
        if not (self._transport and self._transport.alive):
            return False
        if self._analyzer is None:
            return True
        response = self._analyzer.ready.remote()
        try:
            return bool(await asyncio.wait_for(response, _READY_SECONDS))
        except (TimeoutError, RayError, RayServeException):
            response.cancel()  # type: ignore[no-untyped-call]
            return False

    def check_health(self) -> None:
        if not (self._transport and self._transport.alive):
            raise RuntimeError("the transport has stopped")
        if self._analyzer is None:
            check_device()

    async def __del__(self) -> None:
        if self._transport:
            await asyncio.to_thread(self._transport.close)
        await self._flush_telemetry()
