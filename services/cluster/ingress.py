"""The HTTP deployment: over Kafka where there is one, else over an engine of its own."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle
from starlette.types import ASGIApp

from groundwire.services.cluster.late_transport import LateTransport, Made
from groundwire.services.cluster.pacing import Receipts
from groundwire.services.cluster.patience import create_topics, patiently
from groundwire.services.cluster.replica import Handles, check_device, warm_engine
from groundwire.services.cluster.telemetry import ClusterMetrics, ObservedReplica, running_replicas
from groundwire.services.http.app import create_app
from groundwire.services.settings import load_settings
from groundwire.services.telemetry.embedded import ObservedTransport
from groundwire.services.telemetry.stream_trace import Traces
from groundwire.streaming.client.errors import TransportError
from groundwire.streaming.client.kafka import KafkaTransport

_log = logging.getLogger(__name__)
_READY_SECONDS, _REVIEW_SECONDS = 2, 30
_FAILED_CALL = (TimeoutError, RayError, RayServeException)


class IngressReplica(ObservedReplica):
    _transport: LateTransport | None = None

    def __init__(self, overrides: Mapping[str, Any], handles: Handles, needed: Sequence[str]) -> None:
        """It is ready only while each of the `needed` deployments has a replica."""
        self._settings = settings = load_settings(overrides)
        self._start_telemetry(settings)
        self._analyzer, self._review, self._needed = handles.get("analyzer"), handles.get("review"), needed
        self._transport = LateTransport(lambda: self._connect(handles))
        self._app = create_app(
            self._transport, settings, self.ready, self._call_review if self._review else None
        )
        self._app.add_middleware(Receipts)
        self._app.add_api_route("/metrics", ClusterMetrics(self._analyzer).page)

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._app

    async def ready(self) -> bool:
        """Raises if it never will be."""
        made = self._transport and self._transport.made
        if not (made and (made.reaches_topics if isinstance(made, KafkaTransport) else made.alive)):
            return False
        running = await running_replicas()
        if not all(running.get(name) for name in self._needed):
            return False
        try:
            return not self._analyzer or bool(await _within(_READY_SECONDS, self._analyzer.ready))
        except _FAILED_CALL:
            return False

    async def drain(self) -> None:
        await self._app.state.drain(self._settings.shutdown_seconds)

    def check_health(self) -> None:
        if self._transport and (made := self._transport.made):
            if not made.alive:
                raise RuntimeError("the transport has stopped")
            if self._analyzer is None:
                check_device()

    async def __del__(self) -> None:
        if self._transport:
            await asyncio.to_thread(self._transport.close)
        await self._flush_telemetry()

    def _connect(self, handles: Handles) -> Made:
        settings, traces = self._settings, Traces()
        if not (connection := settings.connection):
            return ObservedTransport(warm_engine(settings, handles, traces), traces)
        patiently(lambda: create_topics(settings))
        return patiently(lambda: KafkaTransport(connection))

    async def _call_review(self, *arguments: object) -> Any:
        assert self._review
        try:
            return await _within(_REVIEW_SECONDS, self._review.call, *arguments)
        except _FAILED_CALL as error:
            _log.warning("the review database cannot be reached: %s", type(error).__name__)
            raise TransportError("the review database cannot be reached") from None


async def _within(seconds: float, method: DeploymentHandle[Any], *arguments: object) -> Any:
    response = method.remote(*arguments)
    try:
        return await asyncio.wait_for(response, seconds)
    except TimeoutError:
        response.cancel()  # type: ignore[no-untyped-call]
        raise
