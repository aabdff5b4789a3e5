"""A whole answer as one record, its events, and its result."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from groundwire.streaming.events import (
    Citation,
    Delta,
    Done,
    End,
    Inbound,
    Offsets,
    Outbound,
    Policy,
    Source,
    Span,
    Start,
    Status,
    Verdict,
)


class Record(Struct, frozen=True, kw_only=True):
    id: str | int | None = None
    question: str | None = None
    sources: list[str | Source]
    answer: str


class Result(Struct, frozen=True):
    id: str | int | None
    status: Status
    score: float
    release: int
    reason: str | None
    spans: list[Span]
    citations: list[Citation]


def record_events(
    record: Record,
    stream: str,
    *,
    chunk: int | None = None,
    policy: Policy = "flag",
    offsets: Offsets = "chars",
    threshold: float | None = None,
) -> Iterator[Inbound]:
    """The record as a stream, `chunk` characters to a delta."""
    yield Start(
        stream=stream,
        seq=0,
        question=record.question,
        sources=record.sources,
        policy=policy,
        offsets=offsets,
        threshold=threshold,
    )
    size = chunk or len(record.answer) or 1
    starts = range(0, len(record.answer), size)
    for seq, start in enumerate(starts, 1):
        yield Delta(stream, seq, record.answer[start : start + size])
    yield End(stream, len(starts) + 1)


def summarize(record_id: str | int | None, events: Iterable[Outbound]) -> Result:
    """One stream's events, through its `done`, as a result."""
    spans: list[Span] = []
    citations: list[Citation] = []
    for event in events:
        if isinstance(event, Verdict):
            spans += event.spans
            citations += event.citations
        elif isinstance(event, Done):
            return Result(record_id, event.status, event.score, event.release, event.reason, spans, citations)
    raise ValueError("the stream has no `done` event")
