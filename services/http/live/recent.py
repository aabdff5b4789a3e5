"""The status and lag of recent streams, worked out from their events. It keeps none of their text."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from heapq import nlargest
from math import inf
from threading import Lock
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from groundwire.streaming.events import (
    Alert,
    Decider,
    Delta,
    Done,
    End,
    Inbound,
    Label,
    Offsets,
    Outbound,
    Span,
    Start,
    Status,
    Verdict,
)
from groundwire.streaming.offsets import measure, whole_characters

_KEPT, _SHOWN, _FLAGS_KEPT = 2_000, 200, 20
_SOURCE_ID_CHARS = 120


class Flag(Struct, frozen=True):
    """A span, without its text."""

    start: int
    end: int
    label: Label
    score: float
    sources: list[str]  # the ids in its evidence
    decided_by: Decider | None


class RecentStream(Struct):
    """`updated` is in Unix seconds. `lag_ms` is the longest that a sentence waited for its verdict."""

    stream: str
    updated: float
    status: Status | Literal["streaming"] = "streaming"
    reason: str | None = None
    sentences: int = 0
    spans: int = 0
    score: float = 0.0
    lag_ms: float | None = None
    id: str | None = None  # the caller's own
    tenant: str | None = None
    offsets: Offsets = "chars"  # what the flags count in
    flags: list[Flag] = []  # the first 20


class _Progress:
    def __init__(self, stream: str, at: float) -> None:
        self.row = RecentStream(stream, at)
        self.open_at = at  # the last time at which it surely had no `done`
        self._next_seq = self._written = 0
        self._arrivals: deque[tuple[float, float]] = deque()  # how much of the answer had come, and when

    def read(self, event: Inbound, at: float) -> None:
        if event.seq != self._next_seq:  # a repeat; or, past a gap, offsets that cannot be known
            return
        row, self._next_seq = self.row, self._next_seq + 1
        match event:
            case Start():
                row.offsets, row.id, row.tenant = event.offsets, event.caller_id, event.tenant_name
            case Delta():
                self._written += measure(whole_characters(event.text), row.offsets)
                self._arrivals.append((self._written, at))
            case End():
                self._arrivals.append((inf, at))

    def judge(self, verdict: Verdict, at: float) -> None:
        row, self.open_at = self.row, at
        if verdict.seq < row.sentences:
            return
        row.sentences, row.score = verdict.seq + 1, max(row.score, verdict.score)
        row.spans += len(verdict.spans)
        row.flags = [*row.flags, *(_flag(span, verdict) for span in verdict.spans)][:_FLAGS_KEPT]
        # A sentence is known to be over when what follows it arrives.
        while self._arrivals and self._arrivals[0][0] <= verdict.end:
            self._arrivals.popleft()
        if self._arrivals:
            row.lag_ms = self._lag(self._arrivals[0][1], at)

    def finish(self, done: Done) -> None:
        row = self.row
        row.status, row.reason, row.sentences = done.status, done.reason, max(row.sentences, done.seq)
        row.score = max(row.score, done.score)
        self._arrivals.clear()

    def as_of(self, now: float) -> RecentStream:
        """A whole answer that is still waiting shows how long it has, so a stuck engine is seen."""
        waiting = self._arrivals and self._arrivals[-1][0] == inf
        return replace(self.row, lag_ms=self._lag(self._arrivals[-1][1], now) if waiting else self.row.lag_ms)

    def _lag(self, since: float, until: float) -> float:
        return max(self.row.lag_ms or 0.0, round(1000 * (until - since), 1))


def _flag(span: Span, verdict: Verdict) -> Flag:
    sources = list(dict.fromkeys(found.source[:_SOURCE_ID_CHARS] for found in span.evidence))
    return Flag(span.start, span.end, span.label, span.score, sources, verdict.decided_by)


class RecentStreams:
    """Safe to call from any thread."""

    def __init__(self) -> None:
        self._streams: dict[str, _Progress] = {}
        self._lock = Lock()
        self._is_catching_up = False
        self._skipped_until = -inf

    def saw(self, event: Inbound | Outbound, at: float) -> None:
        with self._lock:
            if not (known := self._streams.get(event.stream)):
                if isinstance(event, Delta | End | Alert):
                    return  # the tail of a stream whose `done` may have gone by
                known = self._streams[event.stream] = _Progress(event.stream, at)
                self._trim()
            if known.row.status != "streaming":
                return
            known.row.updated = max(known.row.updated, at)
            if isinstance(event, Inbound):
                known.read(event, at)
            elif isinstance(event, Verdict):
                known.judge(event, at)
            elif isinstance(event, Done):
                known.finish(event)

    @contextmanager
    def catching_up(self) -> Iterator[None]:
        """Forgets nothing meanwhile, so that many starts may come before any of their verdicts."""
        self._is_catching_up = True
        try:
            yield
        finally:
            with self._lock:
                self._is_catching_up = False
                self._trim()

    def skipped_verdicts(self, until: float) -> None:
        """A stream that was open then may have ended unseen. It is left out until its next verdict."""
        self._skipped_until = max(self._skipped_until, until)

    def rows(self, now: float, tenant: str = "", find: str = "") -> list[RecentStream]:
        """The newest first. Without a tenant, those of all. `find` is a part of either id."""
        find = find.casefold()
        with self._lock:
            listed = (
                known
                for known in self._streams.values()
                if (not tenant or known.row.tenant == tenant)
                and (known.row.status != "streaming" or known.open_at > self._skipped_until)
                and any(find in name.casefold() for name in (known.row.stream, known.row.id or ""))
            )
            return [known.as_of(now) for known in nlargest(_SHOWN, listed, key=_updated)]

    def _trim(self) -> None:
        if len(self._streams) > 2 * _KEPT and not self._is_catching_up:
            newest = nlargest(_KEPT, self._streams.values(), key=_updated)
            self._streams = {known.row.stream: known for known in newest}


def _updated(known: _Progress) -> float:
    return known.row.updated
