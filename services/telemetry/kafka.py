"""The streams of an Analyzer that reads Kafka."""

import logging
from time import time_ns

from opentelemetry.trace import SpanKind

from groundwire.services.telemetry import metrics
from groundwire.services.telemetry.stream_trace import StreamTrace, Traces
from groundwire.streaming.events import Alert, Done, Inbound, Outbound
from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.interface import Cause, LogRecord
from groundwire.streaming.log.spans import TRACER, messaging_attributes, parent_in, send_in_span
from groundwire.streaming.log.trace_headers import Send, TraceHeaders

_log = logging.getLogger(__name__)


class KafkaObserver(TraceHeaders):
    def __init__(self, traces: Traces, connection: Connection, group: str) -> None:
        super().__init__()
        self._traces, self._connection, self._group = traces, connection, group

    def begin(self, stream: str, partition: int, record: LogRecord) -> None:
        super().begin(stream, partition, record)
        topic, written = self._connection.answers_topic, _written(record)
        attributes = messaging_attributes("process", topic, stream, partition, record.offset)
        attributes |= {"messaging.consumer.group.name": self._group, "groundwire.stream": stream}
        parent = parent_in(self._headers[stream])
        span = TRACER.start_span(
            f"process {topic}", parent, SpanKind.CONSUMER, attributes, start_time=written
        )
        self._traces[stream] = StreamTrace(stream, span, written)

    def receive(self, event: Inbound, record: LogRecord) -> None:
        self._traces[event.stream].receive(event, _written(record))

    def reject(self, partition: int, offset: int, cause: Cause) -> None:
        metrics.REJECTED.add(1, {"cause": cause})
        _log.debug("record rejected", extra={"partition": partition, "offset": offset, "cause": cause})

    def publish(self, event: Outbound, send: Send) -> None:
        trace = self._traces.pop(event.stream) if isinstance(event, Done) else self._traces[event.stream]
        parent, topic = trace.conclude(event), self._connection.verdicts_topic
        if trace.sampled and not isinstance(event, Alert):
            super().publish(event, lambda _: send_in_span(topic, event.stream, parent, send))
        else:
            super().publish(event, send)

    def drop(self, stream: str) -> None:
        super().drop(stream)
        trace = self._traces.pop(stream)
        trace.span.set_attribute("groundwire.status", "moved")
        trace.end()


def _written(record: LogRecord) -> int:
    """A producer may give no time, or one from the future."""
    now = time_ns()
    return min(record.timestamp * 1_000_000, now) if record.timestamp > 0 else now
