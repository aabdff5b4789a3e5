"""A whole record on its way through the engine."""

import asyncio
import logging
from collections.abc import Iterable
from concurrent.futures import Future, wait
from threading import Lock
from time import monotonic

from groundwire.streaming.client.errors import GuardError, VerdictTimeout
from groundwire.streaming.client.sending import send_events
from groundwire.streaming.client.sequencer import Sequencer
from groundwire.streaming.events import Inbound, Outbound
from groundwire.streaming.files.records import Result, summarize
from groundwire.streaming.transport import Transport

_log = logging.getLogger(__name__)


class PendingResult:
    def __init__(
        self,
        transport: Transport,
        stream: str,
        record_id: str | int | None,
        timeout: float | None,
        fail_open: bool,
    ) -> None:
        self._transport, self.stream, self._id = transport, stream, record_id
        self._timeout, self._fail_open = timeout, fail_open
        self._sequencer, self._lock = Sequencer(), Lock()
        self._events: list[Outbound] = []
        self._progress = monotonic()
        self._future: Future[Result] = Future()

    @property
    def ready(self) -> bool:
        return self._future.done()

    def send(self, events: Iterable[Inbound]) -> "PendingResult":
        try:
            self._transport.listen(self.stream, self._receive)
            send_events(self._transport, events, self._receive)
        except GuardError as error:
            self._receive(error)
        return self

    def result(self) -> Result:
        self._progress = monotonic()  # until now it may have been queued behind the caller's other records
        try:
            while not self.ready:
                wait([self._future], self._patience())
        finally:
            self.abandon()
        return self._future.result()

    async def aresult(self) -> Result:
        future = asyncio.wrap_future(self._future)
        try:
            while not future.done():
                await asyncio.wait([future], timeout=self._patience())
        finally:
            self.abandon()
        return future.result()

    def abandon(self) -> None:
        self._transport.forget(self.stream)

    def _patience(self) -> float | None:
        if self._timeout is None:
            return None
        left = self._progress + self._timeout - monotonic()
        if left > 0:
            return left
        self._receive(VerdictTimeout.after(self._timeout, self.stream))
        return None

    def _receive(self, event: Outbound | Exception) -> None:
        with self._lock:
            if self.ready:
                return
            if isinstance(event, Exception):
                if not (self._fail_open and isinstance(event, GuardError)):
                    self._future.set_exception(event)
                    return
                _log.warning("stream %s is unverified: %s", self.stream, event)
                event = self._sequencer.told.done(self.stream, event.reason)
            if fresh := self._sequencer.accept(event):
                self._events += fresh
                self._progress = monotonic()
            if self._sequencer.done:
                self._future.set_result(summarize(self._id, self._events))
