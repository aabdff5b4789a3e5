"""The engine: every stream's state, advanced one packed step at a time. One thread owns it."""

from collections import OrderedDict
from collections.abc import Iterator

from groundwire.streaming.events import Done, Inbound, Outbound, Reason, Start
from groundwire.streaming.limits import Limits
from groundwire.streaming.scheduler import plan
from groundwire.streaming.scoring import Closed, Detector, Finding, Reading
from groundwire.streaming.stream import Stream

_REMEMBERED_STREAMS = 20_000
_WAIT_SECONDS = 0.05


class Engine:
    def __init__(self, detector: Detector, limits: Limits | None = None, step_tokens: int = 1024) -> None:
        self.detector = detector
        self._limits = limits or Limits()
        self._step_tokens = step_tokens
        self._streams: dict[str, Stream] = {}
        self._readings: dict[str, Reading] = {}
        self._changed: dict[str, None] = {}  # streams with input that their reading has not seen
        self._finished: OrderedDict[str, None] = OrderedDict()  # so that a tail gets no second `done`
        self._outbox: list[Outbound] = []

    @property
    def open_streams(self) -> int:
        return len(self._streams)

    @property
    def busy(self) -> bool:
        """Whether steps would produce more without more input."""
        if self._changed or self._outbox or self.detector.has_work:
            return True
        return any(any(reading.demand()) for reading in self._readings.values())

    def submit(self, event: Inbound) -> None:
        if stream := self._streams.get(event.stream):
            if stream.accepting:
                stream.receive(event)
                self._changed[event.stream] = None
        elif event.stream in self._finished:
            return
        elif isinstance(event, Start):
            self._open(event)
        else:
            self._outbox.append(Done(event.stream, 0, "unverified", 0.0, 0, Reason.MISSING_START.value))
            self._remember(event.stream)

    def fail(self, stream: str, reason: Reason) -> None:
        """Ends a stream as `unverified`, after the verdicts of its complete sentences."""
        if stream in self._streams and self._streams[stream].accepting:
            self._streams[stream].fail(reason)
            self._changed[stream] = None

    def drop(self, stream: str) -> None:
        """Forgets a stream and says nothing, as when another replica takes it over."""
        self._streams.pop(stream, None)
        self._changed.pop(stream, None)
        self._finished.pop(stream, None)
        if reading := self._readings.pop(stream, None):
            reading.close()

    def step(self) -> list[Outbound]:
        grants = self._plan()
        findings = self.detector.run(grants)
        return self._apply(findings)

    def drain(self) -> Iterator[Outbound]:
        """Steps until all the input so far is judged."""
        while self.busy:
            events = self.step()
            yield from events
            if not events and not any(any(reading.demand()) for reading in self._readings.values()):
                self.detector.wait(_WAIT_SECONDS)

    def _open(self, start: Start) -> None:
        stream = self._streams[start.stream] = Stream(start, self.detector.name, self._limits)
        if stream.fault:
            self._conclude(start.stream, Closed())
        else:
            reading = self.detector.open(start.stream, stream.question, stream.sources, start.threshold)
            self._readings[start.stream] = reading

    def _plan(self) -> list[tuple[Reading, int]]:
        for name in self._changed:
            stream, reading = self._streams[name], self._readings[name]
            reading.add(stream.take_text())
            if not stream.accepting:
                reading.finish()
        self._changed.clear()
        demands = {reading: reading.demand() for reading in self._readings.values()}
        return plan(demands, self._step_tokens, self._step_tokens // 4)

    def _apply(self, findings: list[tuple[str, Finding]]) -> list[Outbound]:
        for name, finding in findings:
            if name in self._streams:
                self._conclude(name, finding)
        events, self._outbox = self._outbox, []
        return events

    def _conclude(self, name: str, finding: Finding) -> None:
        stream = self._streams[name]
        self._outbox += stream.apply(finding)
        if stream.done:
            self.drop(name)
            self._remember(name)

    def _remember(self, name: str) -> None:
        self._finished[name] = None
        if len(self._finished) > _REMEMBERED_STREAMS:
            self._finished.popitem(last=False)
