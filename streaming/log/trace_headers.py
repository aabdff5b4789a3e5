"""Carries each stream's W3C trace context from its first record to its verdicts."""

from groundwire.streaming.events import Done, Outbound
from groundwire.streaming.log.interface import Headers, LogRecord

_NAMES = ("traceparent", "tracestate")
_MOST_BYTES = 512


class TraceHeaders:
    """Sees every stream begin, and every event as it is published. A subclass can record spans and metrics."""

    def __init__(self) -> None:
        self._headers: dict[str, Headers] = {}

    def begin(self, stream: str, partition: int, record: LogRecord) -> None:
        found = {name: value for name, value in record.headers if name in _NAMES}
        self._headers[stream] = [
            (n, value) for n, value in found.items() if value and len(value) <= _MOST_BYTES
        ]

    def headers_for(self, event: Outbound) -> Headers:
        return self._headers.pop(event.stream) if isinstance(event, Done) else self._headers[event.stream]

    def drop(self, stream: str) -> None:
        """The stream has gone to another replica."""
        del self._headers[stream]
