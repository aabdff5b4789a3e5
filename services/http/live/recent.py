"""The status and lag of recent streams, worked out from their events. It keeps none of their text."""

from collections import deque
from math import inf
from threading import Lock
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from groundwire.streaming.events import Delta, Done, End, Inbound, Offsets, Outbound, Start, Status, Verdict
from groundwire.streaming.offsets import measure, whole_characters

_KEPT, _SHOWN = 2_000, 200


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


class _Progress:
    def __init__(self, stream: str, at: float) -> None:
        self.row = RecentStream(stream, at)
        self._unit: Offsets = "chars"
        self._next_seq = self._written = 0
        self._arrivals: deque[tuple[float, float]] = deque()  # how much of the answer had come, and when

    def read(self, event: Inbound, at: float) -> None:
        if event.seq != self._next_seq:  # a repeat; or, past a gap, offsets that cannot be known
            return
        self._next_seq += 1
        match event:
            case Start():
                self._unit = event.offsets
            case Delta():
                self._written += measure(whole_characters(event.text), self._unit)
                self._arrivals.append((self._written, at))
            case End():
                self._arrivals.append((inf, at))

    def judge(self, verdict: Verdict, at: float) -> None:
        row = self.row
        if verdict.seq < row.sentences:
            return
        row.sentences, row.score = verdict.seq + 1, max(row.score, verdict.score)
        row.spans += len(verdict.spans)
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


class RecentStreams:
    """Safe to call from any thread."""

    def __init__(self) -> None:
        self._streams: dict[str, _Progress] = {}  # the least recently heard of first
        self._lock = Lock()

    def saw(self, event: Inbound | Outbound, at: float) -> None:
        with self._lock:
            known = self._streams.pop(event.stream, None) or _Progress(event.stream, at)
            self._streams[event.stream] = known
            if len(self._streams) > _KEPT:
                del self._streams[next(iter(self._streams))]
            if known.row.status != "streaming":
                return
            known.row.updated = max(known.row.updated, at)
            if isinstance(event, Inbound):
                known.read(event, at)
            elif isinstance(event, Verdict):
                known.judge(event, at)
            elif isinstance(event, Done):
                known.finish(event)

    def rows(self, now: float) -> list[RecentStream]:
        """The newest first."""
        with self._lock:
            newest = sorted(self._streams.values(), key=lambda known: -known.row.updated)
            return [known.as_of(now) for known in newest[:_SHOWN]]
