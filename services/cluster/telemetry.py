"""A replica's telemetry, and the page that gathers the metrics of all of them."""

import asyncio
from collections.abc import Iterable
from itertools import chain
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric
from prometheus_client.core import GaugeMetricFamily
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle
from starlette.requests import Request
from starlette.responses import Response

from groundwire.services.settings import Settings
from groundwire.services.telemetry.exposition import LocalMetrics, MetricsPage
from groundwire.services.telemetry.json_logs import log_as_json
from groundwire.services.telemetry.sdk import Sdk
from groundwire.services.tenants import TENANT

_ANSWER_SECONDS = 4  # within Prometheus's usual 10


class ObservedReplica:
    """A deployment's base class."""

    _sdk: Sdk | None = None

    def _start_telemetry(self, settings: Settings) -> None:
        context = serve.get_replica_context()
        names = context.deployment, context.replica_id.unique_id
        log_as_json(settings.log_level, *names)
        self._metrics = LocalMetrics(*names)
        self._sdk = Sdk(*names, self._metrics.reader)

    async def _flush_telemetry(self) -> None:
        """Ray ends a replica without running its exit handlers."""
        if self._sdk:
            await asyncio.to_thread(self._sdk.flush)

    async def metrics(self) -> list[Metric]:
        return self._metrics.collect()


class ClusterMetrics:
    """The sentence detectors are measured by their callers, so a scrape never waits behind a batch."""

    def __init__(self, analyzer: DeploymentHandle[Any] | None) -> None:
        context = serve.get_replica_context()
        own = serve.get_deployment_handle(context.deployment, context.app_name)
        self._handles = [own, analyzer] if analyzer else [own]

    async def page(self, request: Request) -> Response:
        """What does not answer is left out: an outage is when the rest is wanted most."""
        parts = await asyncio.gather(self._count_replicas(), *map(self._ask_all, self._handles))
        page = MetricsPage(chain.from_iterable(parts), request.scope[TENANT].name)
        return Response(page.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _ask_all(self, handle: DeploymentHandle[Any]) -> Iterable[Metric]:
        try:
            asked = handle.broadcast("metrics")
            replies = await asked.results_async(timeout_s=_ANSWER_SECONDS, return_exceptions=True)
        except (TimeoutError, RayError, RayServeException):
            return []
        return chain.from_iterable(reply for reply in replies if isinstance(reply, list))

    async def _count_replicas(self) -> Iterable[Metric]:
        running = GaugeMetricFamily("groundwire_replicas", "Running replicas.", labels=["deployment"])
        for name, count in (await running_replicas()).items():
            running.add_metric([name], count)
        return [running]


async def running_replicas() -> dict[str, int]:
    """By deployment. It is empty if Serve's controller does not answer."""
    try:
        status = await asyncio.wait_for(asyncio.to_thread(serve.status), _ANSWER_SECONDS)
    except (TimeoutError, RayError, RayServeException):
        return {}
    application = status.applications.get(serve.get_replica_context().app_name)
    states: dict[str, dict[str, int]] = {
        name: dict(own.replica_states.items())
        for name, own in (application.deployments if application else {}).items()
    }
    return {name: own.get("RUNNING", 0) for name, own in states.items()}
