"""The public client: an engine in this process, or a service."""

from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from groundwire.services.settings import Settings, load_settings
from groundwire.streaming.client.client import Client
from groundwire.streaming.transport import Transport

_SERVICE_TIMEOUT_SECONDS = Settings().verdict_seconds


class Guard(Client):
    """`Guard()` runs the models in this process. With `url` or `kafka` it uses `groundwire serve`.

    Other keywords are settings, such as `api_key` or `kafka_tls`; those not given are read from GROUNDWIRE_*
    variables. `timeout` is 90 s with a service unless given, and unlimited in this process.
    """

    def __init__(
        self,
        kafka: str | None = None,
        *,
        url: str | None = None,
        bundle: str | Path | None = None,
        timeout: float | None = None,
        fail_open: bool = False,
        **settings: Any,
    ) -> None:
        if timeout is not None and not 0 < timeout <= 86_400:
            raise ValueError("`timeout` is in seconds: above 0, and a day at most")
        if kafka == "":
            raise ValueError("`kafka` is HOST:PORT, or None to run the models in this process")
        if kafka and url is not None:
            raise ValueError("give `kafka` or `url`, not both")
        loaded = load_settings({"kafka": kafka, "bundle": bundle and str(bundle), **settings})
        if (kafka or url is not None) and settings.get("judge"):
            raise ValueError("a service has its own judge: give it to `groundwire serve --judge`")
        self._parts = ExitStack()
        transport: Transport
        if url is not None:
            from groundwire.streaming.client.websocket import WebSocketTransport

            transport, timeout = WebSocketTransport(url, loaded.api_key), timeout or _SERVICE_TIMEOUT_SECONDS
        elif kafka and loaded.connection:
            from groundwire.streaming.client.kafka import KafkaTransport

            transport, timeout = KafkaTransport(loaded.connection), timeout or _SERVICE_TIMEOUT_SECONDS
        else:
            transport = _load_embedded(loaded, self._parts)
        super().__init__(transport, timeout=timeout, fail_open=fail_open, threshold=loaded.threshold)

    def close(self) -> None:
        with self._parts:
            super().close()


def _load_embedded(settings: Settings, closing_with: ExitStack) -> Transport:
    if not find_spec("groundwire.detectors"):
        raise ModuleNotFoundError(
            "groundwire-client has no models. Give a `url` or `kafka`, or install `groundwire` in its place."
        )
    # Here, so that a service's client never loads torch.
    from groundwire.detectors.bundle.bundle import Bundle
    from groundwire.detectors.detector import load_detector
    from groundwire.detectors.nn.processor import choose_processor, share_cores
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
    share_cores()
    if settings.judge:
        from groundwire.services.judge.calls import JudgeCalls

        detector.use_judge(closing_with.enter_context(closing(JudgeCalls(settings, traces))))
    return ObservedTransport(Engine(ObservedDetector(detector, traces), settings.limits), traces, sheds=False)
