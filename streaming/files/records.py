"""A whole answer as one record, its events, and its result."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from groundwire.streaming.conversation import Conversation, read_conversation
from groundwire.streaming.events import (
    MOST_CALLER_ID_CHARS,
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
    convert,
)
from groundwire.streaming.files.entries import BadEntry, Row, parse_each
from groundwire.streaming.files.fields import Columns, Fields
from groundwire.streaming.files.formats import read_rows
from groundwire.streaming.limits import MOST_SOURCES
from groundwire.streaming.messages import Message
from groundwire.streaming.sources import plain_sources

# After each field's own name come those that Ragas uses. A file's columns may have many more: see `fields`.
_FIELD_NAMES = {
    "id": ("id",),
    "question": ("question", "user_input"),
    "sources": ("sources", "retrieved_contexts", "contexts"),
    "messages": ("messages",),
    "pasted_context": ("pasted_context",),
    "answer": ("answer", "response"),
}


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str | int | None = None
    question: str | None = None
    sources: list[str | Source] = []
    messages: list[Message] | None = None
    pasted_context: bool = True
    answer: str

    @property
    def conversation(self) -> Conversation:
        return read_conversation(self.sources, self.question, self.messages, self.pasted_context)

    def start_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("question", "sources", "messages", "pasted_context")}


class Judged(Struct, frozen=True):
    """A sentence that the judge decided."""

    start: int
    end: int


class Result(Struct, frozen=True, omit_defaults=True):
    id: str | int | None
    status: Status
    score: float
    release: int
    reason: str | None
    spans: list[Span]
    citations: list[Citation]
    judged: list[Judged] = []


class MalformedRecord(ValueError):
    """Its message names the field and quotes none of the user's text."""


def require_few(name: str, held: object) -> None:
    """Before anything is done for each of them."""
    if isinstance(held, list | tuple) and len(held) > MOST_SOURCES:
        raise MalformedRecord(f"`{name}` holds more than {MOST_SOURCES:,} items")


def parse_record(value: Mapping[str, Any]) -> Record:
    """Also takes Ragas's field names, one source without its list, and other libraries' sources."""
    found = {
        field: next((name for name in names if value.get(name) is not None), None)
        for field, names in _FIELD_NAMES.items()
    }
    for field in ("answer",) if found["messages"] else ("sources", "answer"):
        if not found[field]:
            others = " or ".join(f"`{name}`" for name in _FIELD_NAMES[field][1:])
            raise MalformedRecord(f"`{field}` (or {others}) is missing or null")
    return _validated({field: value[name] for field, name in found.items() if name}, found)


def row_record(fields: Fields) -> Record:
    return _validated(
        {field: value for field, value in fields.values.items() if field in _FIELD_NAMES}, fields.names
    )


def _validated(fields: dict[str, Any], found: Mapping[str, str | None]) -> Record:
    """`found` has the user's name for each field."""
    for field in ("sources", "messages"):
        require_few(field, fields.get(field))
    if isinstance(messages := fields.get("messages"), list | tuple):
        fields["messages"] = [_plain(message) for message in messages]
    if "sources" in fields and not isinstance(fields["sources"], int | float):
        fields["sources"] = plain_sources(fields["sources"])
    try:
        return convert(fields, Record)
    except msgspec.ValidationError as error:
        fault, _, place = str(error).rpartition(" - at `$.")
        field = next(field for field in fields if place.startswith(field))
        raise MalformedRecord(f"`{found[field]}{place.removeprefix(field)}: {fault}") from None


def _plain(message: Any) -> object:
    """Programs put the SDK's own reply into the list, beside their dictionaries."""
    return message.model_dump() if hasattr(message, "model_dump") else message


def read_records(
    path: str | Path, columns: Mapping[str, str] = {}
) -> Iterator[tuple[str, Record] | BadEntry]:
    """Each record of a file with its place, or what is wrong with it. Raises `UnreadableFile`.

    `columns` names the column of a field, where that is not one of the usual.
    """
    wanted = Columns(_FIELD_NAMES, columns)

    def parse(row: Row) -> tuple[str, Record]:
        return row.place, row_record(wanted.read(row))

    return parse_each(read_rows(path, wanted), parse)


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
        **record.start_fields(),
        policy=policy,
        offsets=offsets,
        threshold=threshold,
        caller_id=None if record.id is None else str(record.id)[:MOST_CALLER_ID_CHARS],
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
    judged: list[Judged] = []
    for event in events:
        if isinstance(event, Verdict):
            judged += [Judged(event.start, event.end)] * (event.decided_by == "judge")
            spans += event.spans
            citations += event.citations
        elif isinstance(event, Done):
            return Result(
                record_id, event.status, event.score, event.release, event.reason, spans, citations, judged
            )
    raise ValueError("the stream has no `done` event")
