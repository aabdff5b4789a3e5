"""The engine: every stream's state, advanced one packed step at a time. One thread owns it."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from groundwire.streaming.engine.interface import Detector, Grants
from groundwire.streaming.engine.recovery import RecoverableAnswers
from groundwire.streaming.engine.scheduler import plan
from groundwire.streaming.events import End, Inbound, Outbound, Reason, Start
from groundwire.streaming.faults import log_fault
from groundwire.streaming.findings import Closed, Finding, Findings
from groundwire.streaming.limits import Limits
from groundwire.streaming.progress import UNTOLD, Progress
from groundwire.streaming.stream import Stream

_REMEMBERED_STREAMS = 10_000
_LONG_QUEUE = 64  # streams that wait for admission
_WAIT_SECONDS = 0.05


@dataclass(slots=True)
class _Open:
    stream: Stream
    began: float
    heard: float


class Engine:
    """It has no clock. A shell that wants the time limits says when each event came, and calls `expire`."""

    def __init__(
        self,
        detector: Detector,
        limits: Limits | None = None,
        step_tokens: int | None = None,
        threshold: float | None = None,
    ) -> None:
        """`threshold` is that of a stream that names none. Without it, that is the detector's own."""
        self.detector = detector
        self.limits = limits or Limits()
        self._step_tokens = step_tokens
        self._answers = RecoverableAnswers(detector, threshold)
        self._open: dict[str, _Open] = {}
        self._waiting: dict[str, float] = {}  # for admission, and since when
        self._source_chars = 0
        self._finished: OrderedDict[str, None] = OrderedDict()  # so that a tail gets no second `done`
        self._outbox: list[Outbound] = []

    @property
    def open_streams(self) -> int:
        return len(self._open)

    @property
    def waiting_streams(self) -> int:
        return len(self._waiting)

    @property
    def full(self) -> bool:
        """Whether a shell that can hold new streams back should."""
        return len(self._waiting) >= _LONG_QUEUE or self._at_limit

    @property
    def _at_limit(self) -> bool:
        limits = self.limits
        return len(self._open) >= limits.open_streams or self._source_chars >= limits.open_source_chars

    @property
    def busy(self) -> bool:
        """Whether steps would produce more without more input."""
        return bool(self._outbox) or self._answers.busy

    def is_live(self, stream: str) -> bool:
        """Whether it holds cache memory, and needs more input to finish."""
        return stream in self._open and stream not in self._waiting and self._open[stream].stream.accepting

    def submit(self, event: Inbound, at: float = 0.0) -> None:
        """An id names one stream for good: events for one that has ended are dropped, even a `start`."""
        if isinstance(event, End) and event.abandoned:
            self.abandon(event.stream)
        elif held := self._open.get(event.stream):
            self._check_time(held, at)
            if held.stream.accepting:
                held.heard = at
                held.stream.receive(event)
                self._answers.touch(held.stream)
        elif event.stream in self._finished:
            return
        elif isinstance(event, Start):
            self.open(event, at, at)
        else:
            self.refuse(event.stream, Reason.MISSING_START)

    def open(self, start: Start, at: float, waiting_since: float, progress: Progress = UNTOLD) -> None:
        """`progress` is what an earlier owner of the stream has sent."""
        stream = Stream(start, self.detector.name, self.limits, progress)
        if stream.fault or progress.blocked or self._at_limit:
            self.refuse(start.stream, stream.fault or Reason.OVERLOADED, progress)
            return
        self._open[start.stream] = _Open(stream, at, at)
        self._waiting[start.stream] = waiting_since
        self._source_chars += stream.source_chars
        self._answers.touch(stream)

    def refuse(self, stream: str, reason: Reason, progress: Progress = UNTOLD) -> None:
        """Ends a stream that was never opened."""
        self._outbox.append(progress.done(stream, reason))
        self._remember(stream)

    def fail(self, stream: str, reason: Reason) -> None:
        """Ends a stream as `unverified`, after the verdicts of its complete sentences."""
        if (held := self._open.get(stream)) and held.stream.accepting:
            held.stream.fail(reason)
            self._answers.touch(held.stream)

    def abandon(self, stream: str) -> None:
        """Ends a stream at once, however much of it is still to be judged."""
        if held := self._open.get(stream):
            self._conclude(stream, Closed(held.stream.fault or Reason.ABORTED))

    def expire(self, now: float, streams: Iterable[str] | None = None) -> None:
        """Ends those of `streams`, or of all, that are idle or too old. Submit input up to `now` first."""
        for name in self._open if streams is None else streams:
            if held := self._open.get(name):
                self._check_time(held, now)

    def shed(self, now: float) -> None:
        """Ends the streams that have waited too long for admission."""
        for name, since in list(self._waiting.items()):
            if now - since > self.limits.overload_seconds:
                self._conclude(name, Closed(Reason.OVERLOADED))

    def drop(self, *streams: str) -> None:
        """Forgets streams and says nothing more about them, as when another replica takes them over."""
        dropped = set(streams)
        self._outbox = [event for event in self._outbox if event.stream not in dropped]
        for name in streams:
            self._finished.pop(name, None)
            self._close(name)

    def step(self) -> list[Outbound]:
        try:
            grants = self._plan()
            findings = self.detector.run(grants)
        except Exception as error:
            log_fault(error)
            findings = self._answers.recover()
        return self._apply(findings)

    def wait(self, seconds: float) -> None:
        """Sleeps only while a step could do nothing but wait for a sentence detector."""
        if not self._answers.has_tokens:
            self.detector.wait(seconds)

    def drain(self) -> Iterator[Outbound]:
        """Steps until all the input so far is judged."""
        while self.busy:
            events = self.step()
            yield from events
            if not events:
                self.wait(_WAIT_SECONDS)

    def _plan(self) -> Grants:
        for stream in self._answers.feed():
            self._conclude(stream.start.stream, Closed(Reason.INTERNAL_ERROR))
        self.detector.prepare()
        tokens = self._step_tokens or self.detector.step_tokens
        return plan(self._answers.demands, tokens, tokens // 4)

    def _apply(self, findings: Findings) -> list[Outbound]:
        for name, finding in findings:
            if name in self._open:
                self._conclude(name, finding)
        for name in [name for name in self._waiting if self._answers.admitted(self._open[name].stream)]:
            del self._waiting[name]
        events, self._outbox = self._outbox, []
        return events

    def _check_time(self, held: _Open, now: float) -> None:
        if now - held.heard > self.limits.idle_seconds:
            self.fail(held.stream.start.stream, Reason.IDLE)
        elif now - held.began > self.limits.lifetime_seconds:
            self.fail(held.stream.start.stream, Reason.LIFETIME_EXCEEDED)

    def _conclude(self, name: str, finding: Finding) -> None:
        stream = self._open[name].stream
        try:
            self._outbox += stream.apply(finding)
        except Exception as error:
            log_fault(error)
            self._outbox += stream.apply(Closed(Reason.INTERNAL_ERROR))
        if stream.done:
            self._close(name)
            self._remember(name)

    def _close(self, name: str) -> None:
        self._waiting.pop(name, None)
        if held := self._open.pop(name, None):
            self._source_chars -= held.stream.source_chars
            self._answers.close(held.stream)

    def _remember(self, name: str) -> None:
        self._finished[name] = None
        if len(self._finished) > _REMEMBERED_STREAMS:
            self._finished.popitem(last=False)
