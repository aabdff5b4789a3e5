"""One stream's spans, its verdict lag and its result."""

import logging
import math
from collections import deque
from time import time_ns
from typing import NamedTuple

from opentelemetry.context import Context
from opentelemetry.logs import get_logger
from opentelemetry.trace import INVALID_SPAN, Span, set_span_in_context, use_span

from groundwire.services.telemetry import metrics
from groundwire.streaming.events import Delta, Done, Inbound, Outbound, Reason, Start, Verdict
from groundwire.streaming.log.spans import TRACER, mark_failed

_log = logging.getLogger(__name__)
_events = get_logger("groundwire")
_EVALUATION = "gen_ai.evaluation.result"
_REMEMBERED_DELTAS = 4096
_SERVICE_FAULTS = (Reason.OVERLOADED, Reason.DETECTOR_DOWN, Reason.INTERNAL_ERROR)


class _Arrival(NamedTuple):
    chars: float  # of the answer, once this event is in
    written: int  # times are nanoseconds of the wall clock
    taken: int


class _Sentence(NamedTuple):
    seq: int
    closed: int
    span: Span


class StreamTrace:
    """A stream that is not sampled makes no spans, and is still measured and logged."""

    def __init__(self, stream: str, span: Span, written: int | None = None) -> None:
        """`written`, here and below, is when Kafka took the event. Without Kafka it is None."""
        self._stream, self.span, self.sampled = stream, span, span.is_recording()
        self._through_kafka = written is not None
        self._next_seq, self._tenant = 1, metrics.tenant_labels(None)
        self._arrivals = deque([self._arrival(0, written)], _REMEMBERED_DELTAS)
        self._sentences: dict[int, _Sentence] = {}  # without a verdict, by their end in the answer
        self._closed_sentences = 0
        self._phase: Span = INVALID_SPAN
        self._note_wait(self._arrivals[0], span)

    def receive(self, event: Inbound, written: int | None = None) -> None:
        if isinstance(event, Start):
            self._tenant = metrics.tenant_labels(event.tenant_name)
            self.span.set_attributes({f"groundwire.{name}": own for name, own in self._tenant.items()})
        elif event.seq == self._next_seq:
            self._next_seq += 1
            if chars := len(event.text) if isinstance(event, Delta) else math.inf:
                self._arrivals.append(self._arrival(self._arrivals[-1].chars + chars, written))

    def enter_phase(self, name: str | None, attributes: dict[str, int] | None = None) -> None:
        """What the whole stream now waits for, if anything."""
        self._phase.end()
        self._phase = self.child(name, self.span, attributes=attributes) if name else INVALID_SPAN

    def close_sentence(self, seq: int, end: int, words: int) -> None:
        """Its time runs from the first event after its text, as only that shows it to be over."""
        if seq < self._closed_sentences:  # the stream is being read again
            return
        self._closed_sentences += 1
        while len(self._arrivals) > 1 and self._arrivals[0].chars <= end:
            self._arrivals.popleft()
        closing = self._arrivals[0]
        attributes = {"groundwire.seq": seq, "groundwire.sentence.words": words}
        span = self.child("sentence", self.span, closing.written, attributes)
        self._sentences[end] = _Sentence(seq, closing.written, span)
        self._note_wait(closing, span)

    def sentence_span(self, end: int) -> Span:
        return sentence.span if (sentence := self._sentences.get(end)) else self.span

    def child(
        self, name: str, parent: Span, start: int | None = None, attributes: dict[str, int] | None = None
    ) -> Span:
        if not self.sampled:
            return INVALID_SPAN
        return TRACER.start_span(name, set_span_in_context(parent), attributes=attributes, start_time=start)

    def conclude(self, event: Outbound) -> Context:
        """Ends what the event concludes, and returns the context to send it in."""
        span = self.span
        if isinstance(event, Verdict):
            span = self._conclude_sentence(event)
        elif isinstance(event, Done):
            self._report(event)
            self.end()
        return set_span_in_context(span)

    def end(self) -> None:
        self.enter_phase(None)
        for sentence in self._sentences.values():
            sentence.span.end()
        self.span.end()

    def _conclude_sentence(self, verdict: Verdict) -> Span:
        while self._sentences:
            seq, closed, span = self._sentences.pop(next(iter(self._sentences)))
            if seq == verdict.seq:
                metrics.VERDICT_LAG.record(max(0, time_ns() - closed) / 1e9, self._tenant)
                span.set_attributes(
                    {
                        "groundwire.score": verdict.score,
                        "groundwire.spans": len(verdict.spans),
                        "groundwire.decided_by": str(verdict.decided_by),
                    }
                )
                span.end()
                return span
            span.set_attribute("groundwire.replayed", True)  # an earlier owner sent its verdict
            span.end()
        return self.span

    def _report(self, done: Done) -> None:
        metrics.RESULTS.add(1, metrics.result_labels(done.status, done.reason) | self._tenant)
        evaluation: dict[str, str | float] = {
            "gen_ai.evaluation.name": "hallucination",
            "gen_ai.evaluation.score.label": done.status,
            **({"error.type": done.reason} if done.reason else {"gen_ai.evaluation.score.value": done.score}),
        }
        self.span.set_attribute("groundwire.status", done.status)
        if done.reason in _SERVICE_FAULTS:
            mark_failed(self.span, str(done.reason))
        # The convention makes it a log record. Jaeger takes none, and shows the span's event.
        self.span.add_event(_EVALUATION, evaluation)
        with use_span(self.span):
            _events.emit(event_name=_EVALUATION, attributes=evaluation | {"groundwire.stream": self._stream})
            result = {"status": done.status, "reason": done.reason, "score": done.score, "verdicts": done.seq}
            _log.info("stream ended", extra={"stream": self._stream, **result})

    def _arrival(self, chars: float, written: int | None) -> _Arrival:
        now = time_ns()
        return _Arrival(chars, written or now, now)

    def _note_wait(self, arrival: _Arrival, parent: Span) -> None:
        if self._through_kafka:
            self.child("wait in Kafka", parent, arrival.written).end(arrival.taken)


Traces = dict[str, StreamTrace]  # of one engine's open streams
