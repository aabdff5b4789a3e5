import logging
from collections import Counter

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from benchmarks.rigs.observed import ObservedWorker, tracing_with
from benchmarks.rigs.worker import ANSWER, SOURCES, answer_events, published
from groundwire import Guard
from groundwire.services.telemetry.calls import scoring_batch
from groundwire.streaming.events import Delta, End, Reason, Start, encode
from groundwire.streaming.log.interface import PlainRecord

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def traceparent(trace=TRACE, flags="01"):
    return [("traceparent", f"00-{trace}-00f067aa0ba902b7-{flags}".encode())]


@pytest.fixture
def spans():
    """A function that gives the spans that have ended: all, or those of one name."""
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with tracing_with(provider):
        yield lambda name=None: [span for span in exporter.get_finished_spans() if name in (None, span.name)]


@pytest.fixture
def worker():
    return ObservedWorker()


def test_spans_are_for_streams_and_sentences_and_never_for_tokens(spans, worker):
    counts = []
    for chunk in (1, None):
        before = Counter(span.name for span in spans())
        for event in answer_events(f"by {chunk}", chunk=chunk):
            worker.write([event])
            worker.run()
        counts.append(Counter(span.name for span in spans() if "batch" not in span.name) - before)
    assert counts[0] == counts[1]
    assert (counts[0]["process answers"], counts[0]["sentence"], counts[0]["send verdicts"]) == (1, 4, 5)
    assert worker.traces == {}


def test_a_sentence_s_time_runs_from_the_writing_of_the_record_that_closed_it(spans, worker):
    deltas = [Delta("a", seq, text) for seq, text in enumerate(["It is", " long.", " It is", " old."], 1)]
    events = [Start(stream="a", seq=0, sources=SOURCES), *deltas[:2], deltas[1], *deltas[2:], End("a", 5)]
    worker.broker.answers[0] += [
        PlainRecord(offset, 1000 + event.seq, b"a", encode(event)) for offset, event in enumerate(events)
    ]
    worker.run()
    assert [span.start_time // 10**6 for span in spans("sentence")] == [1003, 1005]
    assert [span.start_time // 10**6 for span in spans("wait in Kafka")] == [1000, 1003, 1005]


def test_a_batch_links_to_the_streams_in_it_and_they_to_the_batch(spans, worker):
    traces = [f"{number:032x}" for number in (1, 2, 3)]
    for trace, flags in zip(traces, ("00", "01", "01"), strict=True):
        worker.write(answer_events(trace, "It is long."), traceparent(trace, flags))
    worker.run()
    (batch,) = spans("batch entailment")
    assert batch.attributes["groundwire.batch.size"] == 3
    assert [link.context.trace_id for link in batch.links] == [2, 3]
    first, second = spans("score entailment")
    assert (batch.parent, second.links[0].context) == (first.context, batch.context)


def test_a_stream_that_is_not_sampled_has_no_spans_and_keeps_its_traceparent(spans, worker):
    worker.write(answer_events("a"), traceparent(flags="00"))
    worker.run()
    assert spans() == []
    assert {tuple(record.headers) for record in worker.broker.verdicts[0]} == {tuple(traceparent(flags="00"))}


def test_without_an_sdk_the_traceparent_is_passed_on_and_logged(worker, caplog):
    worker.write(answer_events("a"), traceparent())
    with caplog.at_level(logging.INFO, "groundwire"):
        worker.run()
    assert {tuple(record.headers) for record in worker.broker.verdicts[0]} == {tuple(traceparent())}
    assert [(record.stream, record.status) for record in caplog.records] == [("a", "flagged")]


@pytest.mark.parametrize("value", [None, b"", b"\xff\xfe", b"00-0-0-01", b"0" * 100_000])
def test_a_broken_traceparent_starts_a_new_trace(spans, worker, value):
    worker.write(answer_events("a"), [("traceparent", value), ("tracestate", value)])
    worker.run()
    assert published(worker.broker)["a"][-1].status == "flagged"
    assert [span.parent for span in spans("process answers")] == [None]


def test_a_stream_that_moves_stays_in_its_trace(spans, worker):
    events = answer_events("a")
    worker.write(events[:3], traceparent())
    worker.run()
    worker.log.revoke(0)
    worker.run()
    successor = ObservedWorker(worker.broker)
    successor.write(events[3:])
    successor.run()
    assert [span.attributes["groundwire.status"] for span in spans("process answers")] == ["moved", "flagged"]
    judged = [
        span.attributes["groundwire.seq"]
        for span in spans("sentence")
        if "groundwire.score" in span.attributes
    ]
    assert judged == [0, 1, 2, 3]
    assert any("groundwire.replayed" in span.attributes for span in spans("sentence"))
    assert {span.context.trace_id for span in spans()} == {int(TRACE, 16)}
    assert worker.traces == successor.traces == {}


@pytest.mark.parametrize(
    ("reason", "status"), [(Reason.ABORTED, StatusCode.UNSET), (Reason.DETECTOR_DOWN, StatusCode.ERROR)]
)
def test_an_unverified_stream_has_no_score_and_is_an_error_only_by_the_service_s_fault(
    spans, worker, reason, status
):
    worker.write(answer_events("a")[:2])
    worker.run()
    worker.engine.fail("a", reason)
    worker.run()
    (stream,) = spans("process answers")
    assert stream.status.status_code == status
    assert stream.events[0].attributes == {
        "gen_ai.evaluation.name": "hallucination",
        "gen_ai.evaluation.score.label": "unverified",
        "error.type": reason.value,
    }


def test_a_detector_s_exception_is_named_and_not_quoted(spans):
    with pytest.raises(ValueError), scoring_batch("aligner", [traceparent()[0][1].decode()]):
        raise ValueError("a user's words")
    assert [span.attributes["error.type"] for span in spans()] == ["ValueError"] * 2
    assert not any("words" in span.to_json() for span in spans())


def test_an_embedded_guard_traces_under_its_caller_s_span(spans, tiny):
    product = TracerProvider().get_tracer("product")
    with Guard(bundle=tiny.folder) as guard, product.start_as_current_span("chat") as chat:
        guard.check(ANSWER, SOURCES)
    assert [span.parent for span in spans("guard")] == [chat.context]
    names = {"guard", "wait for admission", "read sources", "sentence", "call entailment", "call aligner"}
    assert {span.name for span in spans()} == names
    admission, sources, sentence = (
        spans(name)[0] for name in ("wait for admission", "read sources", "sentence")
    )
    assert admission.end_time <= sources.start_time < sources.end_time <= sentence.end_time
