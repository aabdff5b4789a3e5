"""Spans for Kafka records, by OpenTelemetry's messaging conventions. Without an SDK they record nothing."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, get_tracer, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from groundwire.streaming.log.interface import Headers
from groundwire.streaming.log.trace_headers import Send

TRACER = get_tracer("groundwire")
W3C = TraceContextTextMapPropagator()  # not the global one, whose baggage could hold anything


def parent_in(headers: Headers) -> Context:
    return W3C.extract({name: value.decode("latin-1") for name, value in headers if value})


def messaging_attributes(
    operation: str, topic: str, stream: str, partition: int | None = None, offset: int = 0
) -> dict[str, str | int]:
    return {
        "messaging.system": "kafka",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": topic,
        "messaging.kafka.message.key": stream,
        **({} if partition is None else _place(partition, offset)),
    }


def send_in_span(topic: str, stream: str, parent: Context | None, send: Send) -> Any:
    """The span ends with the broker's acknowledgement. `send` returns kafka-python's future for that."""
    attributes = messaging_attributes("send", topic, stream)
    span = TRACER.start_span(f"send {topic}", parent, SpanKind.PRODUCER, attributes)
    carrier: dict[str, str] = {}
    W3C.inject(carrier, set_span_in_context(span))
    try:
        sent = send([(name, value.encode()) for name, value in carrier.items()])
    except Exception as error:
        _refused(span, error)
        raise
    sent.add_callback(partial(_acknowledged, span))
    sent.add_errback(partial(_refused, span))
    return sent


def processing(record: Any, stream: str) -> AbstractContextManager[Span]:
    """The span of a consumer's work on one of kafka-python's records."""
    attributes = messaging_attributes("process", record.topic, stream, record.partition, record.offset)
    return TRACER.start_as_current_span(
        f"process {record.topic}",
        parent_in(record.headers),
        SpanKind.CONSUMER,
        attributes,
        record_exception=False,
    )


def mark_failed(span: Span, kind: str) -> None:
    """Never with an exception's message, which could quote a user's text."""
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _place(partition: int, offset: int) -> dict[str, str | int]:
    return {"messaging.destination.partition.id": str(partition), "messaging.kafka.offset": offset}


def _acknowledged(span: Span, stored: Any) -> None:
    span.set_attributes(_place(stored.partition, stored.offset))
    span.end()


def _refused(span: Span, error: Exception) -> None:
    mark_failed(span, type(error).__name__)
    span.end()
