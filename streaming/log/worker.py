"""An Analyzer's loop: records from the log into the engine, events back to the log, and commits."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Done, Outbound, Reason, Verdict, encode
from groundwire.streaming.log.intake import Intake
from groundwire.streaming.log.interface import Log, LogRecord, LogUnavailable
from groundwire.streaming.log.lease import Lease
from groundwire.streaming.log.ledger import Ledger
from groundwire.streaming.log.trace_headers import TraceHeaders

_log = logging.getLogger(__name__)
_MEASURE_SECONDS = 1.0
_MEASURE_RETRY_SECONDS = 5.0
_IDLE_POLL_SECONDS, _LEASE_POLL_SECONDS = 0.25, 0.005
_DETECTOR_WAIT_SECONDS = 0.01
_MOST_VERDICT_BYTES = 900_000
_CUT_SPAN_CHARS = 1_000


class Load(NamedTuple):
    open_streams: int
    lag: int  # records written and not yet taken in
    partitions: int


class _Ends(NamedTuple):
    ledger: Ledger
    answers: int
    verdicts: int
    asked_at: float


class Worker:
    """It shares the model's thread, so it waits for no broker while it has the lease."""

    def __init__(
        self,
        engine: Engine,
        log: Log,
        session_seconds: float,
        trace: TraceHeaders | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._engine, self._log, self._clock = engine, log, clock
        self._trace = trace or TraceHeaders()
        self._intake = Intake(engine, log, self._trace)
        self._ledgers: dict[int, Ledger] = {}
        self._lease = Lease(log, self._ledgers, session_seconds, clock)
        self._backlogs: dict[int, deque[LogRecord]] = {}  # of every partition that it owns
        self._unpublished: list[Outbound] = []
        self._measure_at = -math.inf
        self._ends: Future[list[_Ends]] | None = None
        self._lag = 0
        self.available = True  # whether the last turn reached the log

    @property
    def load(self) -> Load:
        """Safe to read from any thread."""
        return Load(self._engine.open_streams, self._lag, len(self._ledgers))

    def turn(self) -> None:
        self._poll()
        try:
            self._adopt()
            self._lease.renew()
            if not self._lease.held:
                return
            self._measure()
            self._take_in()
            self._advance()
        except LogUnavailable as error:
            self._lease.end()
            if self.available:
                _log.warning("waiting for Kafka: %s", error)
            self.available = False
        else:
            self.available = True

    def drain(self, seconds: float) -> None:
        """Judges what has been read, for so long, and commits. Open streams are left to the next owner."""
        deadline = self._clock() + seconds
        try:
            while (self._engine.busy or self._unpublished) and self._clock() < deadline:
                self._wait_for_lease()
                self._advance(leaving=True)
            self._lease.end()
            self._wait_for_lease()
        except LogUnavailable as error:
            _log.warning("left without a last commit: %s", error)

    def _wait_for_lease(self) -> None:
        while not self._lease.held:
            self._poll()
            self._lease.renew()

    def _poll(self) -> None:
        held_back = [partition for partition, backlog in self._backlogs.items() if backlog]
        has_work = self._unpublished or self._engine.busy or (held_back and not self._engine.full)
        busy_seconds = 0 if self._lease.held else _LEASE_POLL_SECONDS
        polled = self._log.poll(
            busy_seconds if has_work and self.available else _IDLE_POLL_SECONDS, held_back
        )
        for partition in self._backlogs.keys() - (polled.owned - polled.lost):
            self._give_up(partition)
        for partition in polled.owned:
            self._backlogs.setdefault(partition, deque()).extend(polled.records.get(partition, ()))

    def _give_up(self, partition: int) -> None:
        del self._backlogs[partition]
        if ledger := self._ledgers.pop(partition, None):
            self._lease.end()
            self._unpublished = [event for event in self._unpublished if event.stream not in ledger.open]
            self._engine.drop(*ledger.open)
            for stream in ledger.open:
                self._trace.drop(stream)
                del self._intake.ledgers[stream]

    def _adopt(self) -> None:
        for partition in self._backlogs.keys() - self._ledgers.keys():
            self._ledgers[partition] = Ledger(self._log, partition, self._clock())
            self._lease.end()

    def _take_in(self) -> None:
        now = self._clock()
        # The longest wait first, so that no partition takes all the room.
        for ledger in sorted(self._ledgers.values(), key=lambda ledger: ledger.clock):
            self._intake.take(ledger, self._backlogs[ledger.partition], now)

    def _advance(self, leaving: bool = False) -> None:
        if not self._unpublished and self._engine.busy:
            self._unpublished = self._engine.step()
            if not self._unpublished:
                self._engine.wait(_DETECTOR_WAIT_SECONDS)
        if not self._lease.held:
            return
        for event in self._unpublished:
            # The detectors may be shutting down too. That is no fault of the stream's.
            if not (leaving and isinstance(event, Done) and event.reason == Reason.DETECTOR_DOWN):
                self._publish(event)
        self._unpublished = []

    def _publish(self, event: Outbound) -> None:
        ledger, value = self._intake.ledgers[event.stream], encode(event)
        if len(value) > _MOST_VERDICT_BYTES and isinstance(event, Verdict):
            # White space can be of any length, and a verdict that no record holds would
            # stop its partition.
            spans = [
                replace(span, text=span.text[:_CUT_SPAN_CHARS], label="unsupported", evidence=[])
                for span in event.spans
            ]
            value = encode(replace(event, spans=spans, citations=[]))
        send = partial(self._log.publish, ledger.verdict_partition, event.stream.encode(), value)
        self._trace.publish(event, send)
        if isinstance(event, Done):
            ledger.finish(event.stream, self._clock())
            del self._intake.ledgers[event.stream]
            self._engine.drop(event.stream)  # the ledger remembers it now, as long as the partition is here

    def _measure(self) -> None:
        """Finds the lag, and applies the time limits: by record time while behind, else by the wall clock."""
        now = self._clock()
        if self._ends is None and now >= self._measure_at:
            self._measure_at = now + _MEASURE_RETRY_SECONDS
            self._ends = self._log.in_background(partial(self._find_ends, list(self._ledgers.values()), now))
        if self._ends is None or not self._ends.done():
            return
        asked, self._ends = self._ends, None
        lag = 0
        for ledger, end, verdict_end, asked_at in asked.result():
            if self._ledgers.get(partition := ledger.partition) is not ledger:
                continue  # it has changed hands meanwhile
            ledger.verdict_end = verdict_end
            unread = max(0, end - self._log.position(partition)) + len(self._backlogs[partition])
            if not unread:
                ledger.clock = max(ledger.clock, asked_at)
            self._engine.expire(ledger.clock, ledger.open)
            lag += unread
        self._engine.shed(now)
        self._lag, self._measure_at = lag, now + _MEASURE_SECONDS

    def _find_ends(self, ledgers: list[Ledger], now: float) -> list[_Ends]:
        ends = self._log.ends([ledger.partition for ledger in ledgers])
        verdict_ends = self._log.verdict_ends({ledger.verdict_partition for ledger in ledgers})
        return [_Ends(own, ends[own.partition], verdict_ends[own.verdict_partition], now) for own in ledgers]
