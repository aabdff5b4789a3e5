"""Sets up OpenTelemetry in a replica, from the standard OTEL_* variables."""

import os
from collections.abc import Iterator
from importlib.metadata import entry_points, version
from threading import Thread
from typing import Any

from opentelemetry import logs, metrics, trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from groundwire.services.settings import SettingsError

_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_FLUSH_SECONDS = 2


class Sdk:
    """One for each process. It exports from threads of its own, through queues that drop when full."""

    def __init__(self, deployment: str, replica: str, local_reader: MetricReader) -> None:
        resource = Resource.create({"service.instance.id": replica, "service.version": version("groundwire")})
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": f"groundwire-{deployment.lower()}"}))
        readers = [local_reader, *(PeriodicExportingMetricReader(kind()) for kind in exporters("metrics"))]
        meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        metrics.set_meter_provider(meters)
        self._providers: list[MeterProvider | TracerProvider | LoggerProvider] = [meters]
        if span_exporters := list(exporters("traces")):
            tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
            for kind in span_exporters:
                tracers.add_span_processor(BatchSpanProcessor(kind()))
            trace.set_tracer_provider(tracers)
            self._providers.append(tracers)
        if event_exporters := list(exporters("logs")):
            loggers = LoggerProvider(resource=resource, shutdown_on_exit=False)
            for kind in event_exporters:
                loggers.add_log_record_processor(BatchLogRecordProcessor(kind()))
            logs.set_logger_provider(loggers)
            self._providers.append(loggers)

    def flush(self) -> None:
        """The exporters retry past any time limit given to them, so a dead collector is not waited for."""
        threads = [Thread(target=provider.force_flush, daemon=True) for provider in self._providers]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(_FLUSH_SECONDS)


def check_variables() -> None:
    for signal in ("traces", "metrics", "logs"):
        list(exporters(signal))


def exporters(signal: str) -> Iterator[type[Any]]:
    """None unless an endpoint or an exporter is named: the standard's default would call localhost."""
    variable = f"OTEL_{signal.upper()}_EXPORTER"
    names = os.environ.get(variable) or ("otlp" if _otlp_option(signal, "ENDPOINT") else "none")
    for name in {name.strip().lower() for name in names.split(",")} - {"none"}:
        if name == "otlp":
            protocol = _otlp_option(signal, "PROTOCOL") or "http/protobuf"
            if protocol not in _OTLP:
                raise SettingsError(f"the OTLP protocol is {' or '.join(_OTLP)}, not {protocol}")
            name = _OTLP[protocol]
        if (signal, name) == ("metrics", "prometheus"):
            continue  # /metrics is always there
        if not (found := entry_points(group=f"opentelemetry_{signal}_exporter", name=name)):
            raise SettingsError(f"{variable} names {name}, which is not installed")
        yield found[name].load()


def _otlp_option(signal: str, option: str) -> str | None:
    own, shared = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{option}", f"OTEL_EXPORTER_OTLP_{option}"
    return os.environ.get(own) or os.environ.get(shared)
