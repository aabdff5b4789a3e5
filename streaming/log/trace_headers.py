"""Carries each stream's W3C trace context from its first record to its verdicts."""

from collections.abc import Callable
from typing import Any

from groundwire.streaming.events import Done, Inbound, Outbound
from groundwire.streaming.log.interface import Cause, Headers, LogRecord

Send = Callable[[Headers], Any]  # sends one record with these headers
_NAMES = ("traceparent", "tracestate")
_MOST_BYTES = 512


class TraceHeaders:
    """Sees every stream begin, and every event as it is published. A subclass can record telemetry."""

    def __init__(self) -> None:
        self._headers: dict[str, Headers] = {}

    def begin(self, stream: str, partition: int, record: LogRecord) -> None:
        found = {name: value for name, value in record.headers if name in _NAMES}
        self._headers[stream] = [
            (n, value) for n, value in found.items() if value and len(value) <= _MOST_BYTES
        ]

    def receive(self, event: Inbound, record: LogRecord) -> None:
        """An event of an open stream."""

    def reject(self, partition: int, offset: int, cause: Cause) -> None:
        """A record that no stream could take."""

    def publish(self, event: Outbound, send: Send) -> None:
        send(self._headers.pop(event.stream) if isinstance(event, Done) else self._headers[event.stream])

    def drop(self, stream: str) -> None:
        """The stream has gone to another replica."""
        del self._headers[stream]
