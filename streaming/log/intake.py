"""Takes the records of a replica's partitions into its engine, and keeps the bad ones out."""

from collections import deque

from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import End, Inbound, MalformedEvent, Reason, Start, decode_inbound
from groundwire.streaming.log.interface import Cause, Log, LogRecord
from groundwire.streaming.log.ledger import Ledger
from groundwire.streaming.log.trace_headers import TraceHeaders
from groundwire.streaming.progress import UNTOLD


class Intake:
    def __init__(self, engine: Engine, log: Log, trace: TraceHeaders) -> None:
        self._engine, self._log, self._trace = engine, log, trace
        self.ledgers: dict[str, Ledger] = {}  # of each stream whose `done` is not yet published

    def take(self, ledger: Ledger, backlog: deque[LogRecord], now: float) -> None:
        """Stops at a new stream that there is no room for, unless an open one needs the records behind it."""
        while backlog:
            record = backlog[0]
            ledger.position = record.offset
            ledger.advance_clock(record.timestamp, now)
            if not self._take(ledger, record, now):
                return
            ledger.position = backlog.popleft().offset + 1

    def _take(self, ledger: Ledger, record: LogRecord, now: float) -> bool:
        key = (record.key or b"").decode(errors="replace")
        try:
            event = decode_inbound(record.value or b"")
        except MalformedEvent as error:
            self._reject(ledger, "malformed_event", str(error) if record.value else "empty or unreadable")
            if key in ledger.open:
                self._engine.fail(key, Reason.MALFORMED_EVENT)
            return True
        if event.stream != key:
            self._reject(ledger, "wrong_key", "the record's key is not its `stream`")
        elif event.stream in ledger.open:
            self._trace.receive(event, record)
            self._engine.submit(event, ledger.clock)
        elif event.stream in ledger.history.finished:
            if isinstance(event, Start) and not ledger.replaying:
                self._reject(ledger, "reused_id", "a stream with this id has ended")
        elif event.stream in self.ledgers:
            self._reject(ledger, "wrong_partition", "this stream is open on another partition")
        elif isinstance(event, Start):
            return self._start(ledger, record, event, now)
        elif not (isinstance(event, End) and event.abandoned):
            self._orphan(ledger, record, event, now)
        return True

    def _start(self, ledger: Ledger, record: LogRecord, start: Start, now: float) -> bool:
        engine = self._engine
        # Time without an owner does not count, or a failover would shed the streams that it is there to save.
        waiting_since = max(ledger.clock, ledger.adopted)
        overdue = engine.full and now - waiting_since > engine.limits.overload_seconds
        if engine.full and not overdue and not any(map(engine.is_live, ledger.open)):
            return False
        self._begin(ledger, record, start.stream)
        self._trace.receive(start, record)
        progress = ledger.history.unfinished.pop(start.stream, UNTOLD)
        if overdue:
            engine.refuse(start.stream, Reason.OVERLOADED, progress)
        else:
            engine.open(start, ledger.clock, waiting_since, progress)
        return True

    def _orphan(self, ledger: Ledger, record: LogRecord, event: Inbound, now: float) -> None:
        self._reject(ledger, "missing_start", "no `start` is known for this stream")
        # With a shorter memory this could be the tail of a stream that has its `done`.
        if ledger.history.since < ledger.clock - self._engine.limits.lifetime_seconds:
            self._begin(ledger, record, event.stream)
            progress = ledger.history.unfinished.pop(event.stream, UNTOLD)
            self._engine.refuse(event.stream, Reason.MISSING_START, progress)
        else:
            ledger.finish(event.stream, now)

    def _begin(self, ledger: Ledger, record: LogRecord, stream: str) -> None:
        ledger.begin(stream)
        self.ledgers[stream] = ledger
        self._trace.begin(stream, ledger.partition, record)

    def _reject(self, ledger: Ledger, cause: Cause, detail: str) -> None:
        self._trace.reject(ledger.partition, ledger.position, cause)
        self._log.reject(ledger.partition, ledger.position, cause, detail)
