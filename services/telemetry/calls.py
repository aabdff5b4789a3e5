"""A call to a sentence detector, from both ends. A batch holds the sentences of many traces."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from time import perf_counter

from opentelemetry.trace import INVALID_SPAN, Link, Span, SpanKind, set_span_in_context, use_span

from groundwire.detectors.sentence.interface import Dispatcher, Origin, Query, Reply, Role
from groundwire.services.telemetry import metrics
from groundwire.services.telemetry.stream_trace import Traces
from groundwire.streaming.log.spans import TRACER, W3C, mark_failed


class ObservedDispatcher:
    def __init__(self, inner: Dispatcher, role: Role, traces: Traces) -> None:
        self._inner, self._role, self._traces = inner, role, traces

    @property
    def batch_size(self) -> int:
        return self._inner.batch_size

    def submit(self, queries: Sequence[Query], origins: Sequence[Origin]) -> Future[list[Reply]]:
        began, spans = perf_counter(), [self._start(origin) for origin in origins]
        traced = [o._replace(traceparent=_traceparent(span)) for o, span in zip(origins, spans, strict=True)]
        future = self._inner.submit(queries, traced)
        future.add_done_callback(partial(self._finish, spans, began))
        return future

    def _start(self, origin: Origin) -> Span:
        trace = self._traces.get(origin.stream)
        if not (trace and trace.sampled and origin.end):  # reading ahead belongs to no sentence
            return INVALID_SPAN
        parent = set_span_in_context(trace.sentence_span(origin.end))
        return TRACER.start_span(f"call {self._role}", parent, SpanKind.CLIENT)

    def _finish(self, spans: Sequence[Span], began: float, future: Future[list[Reply]]) -> None:
        metrics.BATCH_DURATION.record(perf_counter() - began, {"detector": self._role})
        metrics.BATCH_SIZE.record(len(spans), {"detector": self._role})
        _end(spans, future.exception())


def observed_calls(dispatchers: Mapping[Role, Dispatcher], traces: Traces) -> dict[Role, Dispatcher]:
    return {role: ObservedDispatcher(inner, role, traces) for role, inner in dispatchers.items()}


@contextmanager
def scoring_batch(role: Role, traceparents: Sequence[str]) -> Iterator[None]:
    """Each sentence gets a span in its own trace. The batch's lies in the first, and links to them all."""
    size = {"groundwire.batch.size": len(traceparents)}
    spans = [
        TRACER.start_span(f"score {role}", W3C.extract({"traceparent": parent}), SpanKind.SERVER, size)
        for parent in traceparents
        if parent
    ]
    if not spans:
        yield
        return
    links = [Link(span.get_span_context()) for span in spans]
    batch = TRACER.start_span(f"batch {role}", set_span_in_context(spans[0]), attributes=size, links=links)
    for span in spans[1:]:
        span.add_link(batch.get_span_context())
    fault = None
    try:
        with use_span(batch, record_exception=False, set_status_on_exception=False):
            yield
    except Exception as error:
        fault = error
        raise
    finally:
        _end([batch, *spans], fault)


def _traceparent(span: Span) -> str:
    carrier: dict[str, str] = {}
    W3C.inject(carrier, set_span_in_context(span))
    return carrier.get("traceparent", "")


def _end(spans: Sequence[Span], fault: BaseException | None) -> None:
    for span in spans:
        if fault:
            mark_failed(span, type(fault).__name__)
        span.end()
