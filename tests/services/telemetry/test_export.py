"""The SDK is set up once in a process, so these start one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.rigs.otlp import Receiver
from benchmarks.rigs.service import PATIENCE
from groundwire.services.settings import SettingsError
from groundwire.services.telemetry.sdk import check_variables, exporters

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"


@pytest.fixture(autouse=True)
def no_otel_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


def ended_streams(count, **variables):
    ran = subprocess.run(
        [sys.executable, "-m", "benchmarks.telemetry_cost", str(count)],
        cwd=Path(__file__).parents[3],
        env=os.environ | variables,
        capture_output=True,
        timeout=PATIENCE,
        check=True,
    )
    return [line for line in map(json.loads, ran.stderr.splitlines()) if line["message"] == "stream ended"]


@pytest.mark.parametrize(
    ("variables", "exported"),
    [
        ({}, []),
        ({"OTEL_SERVICE_NAME": "guard", ENDPOINT: ""}, []),
        ({ENDPOINT: "http://127.0.0.1:9"}, ["traces", "metrics", "logs"]),
        ({ENDPOINT: "http://127.0.0.1:9", "OTEL_LOGS_EXPORTER": "none"}, ["traces", "metrics"]),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:9/v1/traces"}, ["traces"]),
        ({"OTEL_LOGS_EXPORTER": "console", "OTEL_METRICS_EXPORTER": "prometheus"}, ["logs"]),
    ],
)
def test_only_what_is_configured_is_exported(monkeypatch, variables, exported):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert [signal for signal in ("traces", "metrics", "logs") if list(exporters(signal))] == exported


@pytest.mark.parametrize("name", ["OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_PROTOCOL"])
def test_an_unknown_exporter_or_protocol_is_refused(monkeypatch, name):
    monkeypatch.setenv(ENDPOINT, "http://127.0.0.1:9")
    monkeypatch.setenv(name, "pigeon")
    with pytest.raises(SettingsError, match="pigeon"):
        check_variables()


def test_grpc_a_service_name_and_the_last_flush():
    with Receiver() as receiver:
        lines = ended_streams(
            2,
            OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=receiver.grpc_url,
            OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
            OTEL_SERVICE_NAME="guard",
            OTEL_BSP_SCHEDULE_DELAY="3600000",
        )
    streams = [span for span in receiver.spans() if span.item.name == "process answers"]
    assert [(span.service, span.item.trace_id.hex()) for span in streams] == [
        ("guard", line["trace_id"]) for line in lines
    ]
    assert len(lines) == 2


def test_streams_end_and_the_process_stops_while_the_collector_hangs():
    with Receiver(silent=True) as receiver:
        lines = ended_streams(
            20,
            OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{receiver.url}/v1/traces",
            OTEL_EXPORTER_OTLP_TIMEOUT="3600",
            OTEL_BSP_MAX_QUEUE_SIZE="64",
            OTEL_BSP_MAX_EXPORT_BATCH_SIZE="16",
        )
        assert len(lines) == 20
        assert len(receiver.requests) == 1  # which was never answered
