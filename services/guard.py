"""The public client: an engine in this process, or a service behind Kafka."""

from pathlib import Path
from typing import Any

from groundwire.services.settings import Settings, load_settings
from groundwire.streaming.client.client import Client
from groundwire.streaming.transport import Transport

_KAFKA_TIMEOUT_SECONDS = Settings().verdict_seconds


class Guard(Client):
    """`Guard()` runs the models in this process. `Guard(kafka="host:9092")` uses `groundwire serve`.

    Other keywords are settings, such as `kafka_tls` or `verdicts_topic`; those not given are read from
    GROUNDWIRE_* variables. `timeout` is 90 s over Kafka unless given, and unlimited in this process.
    """

    def __init__(
        self,
        kafka: str | None = None,
        *,
        bundle: str | Path | None = None,
        timeout: float | None = None,
        fail_open: bool = False,
        **settings: Any,
    ) -> None:
        if timeout is not None and not 0 < timeout <= 86_400:
            raise ValueError("`timeout` is in seconds: above 0, and a day at most")
        if kafka == "":
            raise ValueError("`kafka` is HOST:PORT, or None to run the models in this process")
        loaded = load_settings({"kafka": kafka, "bundle": bundle and str(bundle), **settings})
        if kafka and loaded.connection:
            from groundwire.streaming.client.kafka import KafkaTransport

            transport: Transport = KafkaTransport(loaded.connection)
            timeout = timeout or _KAFKA_TIMEOUT_SECONDS
        else:
            transport = _load_embedded(loaded)
        super().__init__(transport, timeout=timeout, fail_open=fail_open)


def _load_embedded(settings: Settings) -> Transport:
    # Here, so that a Kafka client never loads torch.
    from groundwire.detectors.bundle.bundle import Bundle
    from groundwire.detectors.detector import load_detector
    from groundwire.detectors.nn.processor import choose_processor
    from groundwire.detectors.sentence.loading import local_dispatchers
    from groundwire.services.telemetry.calls import observed_calls
    from groundwire.services.telemetry.detector import ObservedDetector
    from groundwire.services.telemetry.embedded import ObservedTransport
    from groundwire.services.telemetry.stream_trace import Traces
    from groundwire.streaming.engine.engine import Engine

    traces: Traces = {}
    bundle, processor = Bundle.open(settings.bundle), choose_processor(settings.precision)
    dispatchers = observed_calls(local_dispatchers(bundle, processor), traces)
    detector = load_detector(bundle, processor, dispatchers, settings.cache_bytes)
    return ObservedTransport(Engine(ObservedDetector(detector, traces), settings.limits), traces, sheds=False)
