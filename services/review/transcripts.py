"""Puts each stream's events together, and passes on the ended ones that are worth a review."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock

from msgspec import Struct
from msgspec.structs import replace

from groundwire.streaming.events import Delta, Done, Inbound, Outbound, Span, Start, Status, Verdict
from groundwire.streaming.files.records import Record
from groundwire.streaming.limits import Limits
from groundwire.streaming.offsets import prefix, whole_characters


class Kept(Struct, frozen=True, kw_only=True):
    """Its spans count in code points. `weight` is how many streams it stands for."""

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
    """Safe to call from any thread. A stream's input must come before its `done`."""

    def __init__(self, keep: Callable[[Kept], None], sample: float, limits: Limits) -> None:
        self._keep, self._sample, self._limits = keep, sample, limits
        self._open: dict[str, _Open] = {}
        self._lock = Lock()

    @property
    def oldest(self) -> float | None:
        """When the oldest open stream began."""
        return min((own.began for own in self._open.values()), default=None)

    def saw(self, event: Inbound | Outbound, at: float) -> None:
        with self._lock:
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

        def in_chars(offset: int) -> int:
            return len(prefix(answer, offset, start.offsets))

        context = {
            name: getattr(start, name) for name in ("question", "sources", "messages", "pasted_context")
        }
        if done.reason == "sources_too_large":
            context = {}
        spans = [span for verdict in own.verdicts for span in verdict.spans]
        self._keep(
            Kept(
                stream=start.stream,
                tenant=start.tenant_name,
                ended=at,
                status=done.status,
                reason=done.reason,
                score=done.score,
                weight=1 / self._sample if is_sampled else 1,
                record=Record(id=start.caller_id or start.stream, answer=answer, **context),
                spans=[replace(span, start=in_chars(span.start), end=in_chars(span.end)) for span in spans],
            )
        )


def _draw(stream: str) -> float:
    """From the id alone, so that reading a stream again does not give it a second chance."""
    return int.from_bytes(hashlib.blake2b(stream.encode(errors="replace"), digest_size=4).digest()) / 2**32
