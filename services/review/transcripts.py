"""Puts each stream's events together, and passes on the ended ones that are worth a review."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from groundwire.streaming.events import (
    Delta,
    Done,
    Evidence,
    Inbound,
    Offsets,
    Outbound,
    Span,
    Start,
    Status,
    Verdict,
)
from groundwire.streaming.files.records import Record
from groundwire.streaming.limits import Limits
from groundwire.streaming.offsets import prefix, whole_characters


class Kept(Struct, frozen=True, kw_only=True):
    """Its spans and their evidence count in code points. `weight` is how many streams it stands for."""

    stream: str
    tenant: str | None
    ended: float
    status: Status
    reason: str | None
    score: float
    weight: float
    record: Record
    spans: list[Span]


@dataclass
class _Open:
    start: Start
    began: float
    deltas: list[str] = field(default_factory=list)
    chars: int = 0
    verdicts: list[Verdict] = field(default_factory=list)


class Transcripts:
    """One thread at a time may use it. A stream's input must come before its `done`."""

    def __init__(self, keep: Callable[[Kept], None], sample: float, limits: Limits) -> None:
        self._keep, self._sample, self._limits = keep, sample, limits
        self._open: dict[str, _Open] = {}

    @property
    def oldest(self) -> float | None:
        """When the oldest open stream began."""
        return min((own.began for own in self._open.values()), default=None)

    def saw(self, event: Inbound | Outbound, at: float) -> None:
        if isinstance(event, Start):
            self._open.setdefault(event.stream, _Open(event, at))
        elif not (own := self._open.get(event.stream)):
            return
        elif isinstance(event, Delta) and event.seq == len(own.deltas) + 1:
            own.deltas.append(event.text[: self._limits.answer_chars - own.chars])
            own.chars += len(own.deltas[-1])
        elif isinstance(event, Verdict) and event.seq == len(own.verdicts):
            own.verdicts.append(event)
        elif isinstance(event, Done):
            self._finish(self._open.pop(event.stream), event, at)

    def expire(self, now: float) -> None:
        """Forgets the streams that can have no `done` any more, as when an id was used again."""
        since = now - 2 * self._limits.lifetime_seconds
        self._open = {name: own for name, own in self._open.items() if own.began > since}

    def _finish(self, own: _Open, done: Done, at: float) -> None:
        start, is_sampled = own.start, done.status == "grounded"
        if is_sampled and _draw(start.stream) >= self._sample:
            return
        answer = whole_characters("".join(own.deltas))
        if done.status == "blocked" and own.verdicts:  # what came after was never judged
            answer = prefix(answer, own.verdicts[-1].end, start.offsets)
        if is_sampled and not answer.strip():  # tool calls alone
            return
        names = ("question", "sources", "messages", "pasted_context")
        context = {name: getattr(start, name) for name in names if done.reason != "sources_too_large"}
        record = Record(id=start.caller_id or start.stream, answer=answer, **context)
        spans = [span for verdict in own.verdicts for span in verdict.spans]
        self._keep(
            Kept(
                stream=start.stream,
                tenant=start.tenant_name,
                ended=at,
                status=done.status,
                reason=done.reason,
                score=max([done.score, *(verdict.score for verdict in own.verdicts)]),
                weight=1 / self._sample if is_sampled else 1,
                record=record,
                spans=_in_code_points(spans, record, start.offsets),
            )
        )


def _in_code_points(spans: list[Span], record: Record, unit: Offsets) -> list[Span]:
    if unit == "chars" or not spans:
        return spans
    texts: dict[str, list[str]] = {}  # several sources may share an id
    for source in record.conversation.sources:
        texts.setdefault(source.id, []).append(source.text)

    def placed(found: Evidence) -> Evidence:
        for text in texts.get(found.source, ()):
            if text.startswith(found.text, start := len(prefix(text, found.start, unit))):
                return replace(found, start=start, end=start + len(found.text))
        return found

    def in_answer(offset: int) -> int:
        return len(prefix(record.answer, offset, unit))

    return [
        replace(s, start=in_answer(s.start), end=in_answer(s.end), evidence=list(map(placed, s.evidence)))
        for s in spans
    ]


def _draw(stream: str) -> float:
    """From the id alone, so that reading a stream again does not give it a second chance."""
    return int.from_bytes(hashlib.blake2b(stream.encode(errors="replace"), digest_size=4).digest()) / 2**32
